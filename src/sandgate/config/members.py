"""What the repositories under `with` change in the settings of the sandbox that holds them.

A member's restrictions all hold there. What it grants does not, apart from its `setup`.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from sandgate.base.errors import UsageError
from sandgate.config import layers, narrowing
from sandgate.config.layers import DENY, PRESETS, READ_ONLY, Layer, Setting
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import holding
from sandgate.config.schema import Ceiling, Network

MOST_MEMBERS = 12
_CAN_RESTRICT = (
    *(("limits",), PRESETS, ("runtime",), ("clipboard",), ("containers", "enabled")),
    *(("secrets",), ("mcp",), ("databases",)),
)
_SETUP = ("setup",)


def resolved(project: Path, named: Iterable[Path]) -> list[Path]:
    """The real folder of each repository that `with` names, apart from the project itself."""
    found = {Path(os.path.realpath(path)): path for path in named}
    found.pop(project, None)
    for real, path in found.items():
        # An agent's push can put a link anywhere in one of these repositories.
        for root in (project, *found):
            if path != root and path.is_relative_to(root) and real != path:
                raise UsageError(
                    f"`with` names {path}, which is a link or is behind one", f"name {real} itself"
                )
    if len(found) > MOST_MEMBERS:
        raise UsageError(f"`with` can name at most {MOST_MEMBERS} repositories", "name fewer")
    return list(found)


def _restricted_by(layer: Layer, member: Layer) -> Layer:
    """The layer with the restrictions of a member's own settings."""
    strict = {
        key: entry
        for key, entry in member.items()
        if any(key[: len(start)] == start for start in _CAN_RESTRICT)
    }
    narrowed = narrowing.in_force(layer, layer, layers.merge(layer, strict)) if strict else layer
    return layers.merge(narrowed, {DENY: member[DENY]} if DENY in member else {})


def _without_other_presets(layer: Layer, member: Network) -> tuple[Layer, list[str]]:
    """A preset under `read_only` allows hosts too. Returns the layer, and the presets taken out."""
    entry, permitted = layer.get(READ_ONLY), {*member.presets, *member.read_only}
    if not entry or "open" in permitted:
        return layer, []
    closed = [each for each in entry.value if isinstance(each, str) and each not in permitted]
    kept = tuple(each for each in entry.value if each not in closed)
    return layer | {READ_ONLY: Setting(kept, entry.origin)}, closed


def _with_setups(layer: Layer, setups: dict[Path, Setting]) -> Layer:
    """The members' `setup` commands go first, since the project's may install one of them."""
    if not setups:
        return layer
    steps = [
        f"(cd {shlex.quote(f'../{folder.name}')} && bash -c {shlex.quote(entry.value)}) || exit"
        for folder, entry in setups.items()
    ]
    own = [layer[_SETUP]] if _SETUP in layer else []
    script = "\n".join([*steps, *(entry.value for entry in own)])
    origin = ", ".join(entry.origin for entry in (*setups.values(), *own))
    return layer | {_SETUP: Setting(script, origin)}


def applied(
    loaded: LoadedSettings, found: dict[Path, LoadedSettings], policies: tuple[Ceiling, ...]
) -> LoadedSettings:
    """`found` has each member's own settings."""
    if not found:
        return loaded
    held = {folder: holding.held(member, policies).settings for folder, member in found.items()}
    layer, setups = loaded.layer, {}
    warnings, read_only = [*loaded.warnings], [*loaded.untrusted_read_only]
    for folder, member in found.items():
        of_its_file = {key: each for key, each in member.layer.items() if key in member.of_project}
        layer = _restricted_by(layer, of_its_file)
        if PRESETS in of_its_file:
            layer, closed = _without_other_presets(layer, member.settings.network)
            read_only += closed
        if ("provider",) not in of_its_file:  # So that only a member's own choice binds the lead.
            held[folder] = structs.replace(held[folder], provider=None)
        warnings += member.warnings
        read_only += [*member.settings.network.read_only, *member.untrusted_read_only]
        if held[folder].setup and _SETUP in of_its_file and not member.is_own(_SETUP):
            setups[folder] = of_its_file[_SETUP]
    layer = _with_setups(layer, setups)
    return structs.replace(
        loaded,
        settings=layers.build(layer),
        layer=layer,
        warnings=tuple(dict.fromkeys(warnings)),
        untrusted_read_only=tuple(dict.fromkeys(read_only)),
        members={str(folder): settings for folder, settings in held.items()},
    )
