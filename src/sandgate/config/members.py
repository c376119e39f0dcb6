"""What the repositories under `with` change in the settings of the sandbox that holds them. Pure.

A member's restrictions all hold there. What it grants does not, apart from its `setup`.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from sandgate.base.errors import UsageError
from sandgate.config import layers, narrowing
from sandgate.config.layers import DENY, PRESETS, Layer, Setting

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


def restricted_by(layer: Layer, member: Layer) -> Layer:
    """The layer with the restrictions of a member's own settings."""
    strict = {
        key: entry
        for key, entry in member.items()
        if any(key[: len(start)] == start for start in _CAN_RESTRICT)
    }
    narrowed = narrowing.in_force(layer, layer, layers.merge(layer, strict)) if strict else layer
    return layers.merge(narrowed, {DENY: member[DENY]} if DENY in member else {})


def with_setups(layer: Layer, setups: dict[Path, Setting]) -> Layer:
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
