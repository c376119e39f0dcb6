"""Holds the settings to a policy: cuts down each one that asks for more than it permits. Pure."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from sandgate.config import layers, narrowing
from sandgate.config.addresses import Rule, rule_for_url
from sandgate.config.layers import ALLOW, DENY, HIDE, PRESETS, READ_ONLY, WITH, Key, Layer, Setting
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import ceilings
from sandgate.config.schema import Ceiling, Mount, Settings
from sandgate.config.shapes import Field, plain, shape_of

# The policy's value takes the place of any other, since a default would restrict less.
_IMPOSED = (("runtime",), ("provider",), ("model",))
# Neither the policy's value nor the default is narrower than another, so a start is refused.
_MUST_MATCH = (("image", "base"), ("image", "registries"), ("engine",), ("work_dir",))
# For these, one value grants nothing, and a policy with any other sets no ceiling.
_SWITCHES: dict[Key, Any] = {
    ("clipboard",): "none",
    ("containers", "enabled"): False,
    ("image", "devcontainer"): False,
}
_PORTS = (("network", "forward"), ("network", "publish"))
_WITHOUT_EFFECT = (("workspace",), ("start_in",))


def value_of(settings: Settings, key: Key) -> Any:
    return functools.reduce(getattr, ("with_",) if key == WITH else key, settings)


def _must_match(key: Key) -> bool:
    return any(key[: len(start)] == start for start in _MUST_MATCH)


def _is_in(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def permits_member(ceiling: Ceiling, folder: Path) -> bool:
    return "with" not in ceiling.written or any(
        _is_in(folder, each) for each in ceiling.values.with_
    )


def _mounts(ceiling: Ceiling, mounts: tuple[Mount, ...]) -> Iterator[Mount]:
    for mount in mounts:
        around = [each for each in ceiling.values.mounts if _is_in(mount.source, each.source)]
        if around:
            may_write = any(each.writable for each in around)
            yield structs.replace(mount, writable=mount.writable and may_write)


def _permits_preset(ceiling: Ceiling, name: str) -> bool:
    if "network.presets" in ceiling.written:
        return bool({name, "open"} & {*ceiling.values.network.presets})
    return name != "open" or "network.allow" not in ceiling.written  # `open` allows every host.


def _network_list(ceiling: Ceiling, key: Key, items: tuple[Any, ...]) -> tuple[Any, ...]:
    """These lists open hosts in different ways, so each answers to `network.allow` too."""

    def is_permitted(item: Any) -> bool:
        if key in _PORTS:
            return ceilings.permits_port(ceiling, item)
        if isinstance(item, Rule):
            return ceilings.permits_host(ceiling, item, read_only=key == READ_ONLY)
        is_named = key == READ_ONLY and item in ceiling.values.network.read_only
        return is_named or _permits_preset(ceiling, item)

    return tuple(filter(is_permitted, items))


def _list(ceiling: Ceiling, key: Key, items: tuple[Any, ...], most: Any) -> tuple[Any, ...]:
    if key == DENY:
        return tuple(dict.fromkeys([*items, *most]))
    if key == HIDE:  # The last pattern that matches a path decides, so no exception can lift these.
        return items if items[len(items) - len(most) :] == most else (*items, *most)
    if key == ("mounts",):
        return tuple(_mounts(ceiling, items))
    if key == WITH:
        return tuple(path for path in items if permits_member(ceiling, path))
    return tuple(item for item in items if item in most)


def _single(key: Key, value: Any, most: Any, default: Any) -> Any:
    if key[0] in ("limits", "databases") and isinstance(most, int | float):
        usual = narrowing.DEFAULT_LIMITS.get(key) if value is None else value
        return most if usual is None or usual > most else value
    if key in _SWITCHES:
        return most if most == _SWITCHES[key] else value
    if key == ("runtime",) and (value or "").startswith(narrowing.SEPARATE_KERNELS):
        return most if most.startswith(narrowing.SEPARATE_KERNELS) else value
    if key in _IMPOSED:
        return most
    return value if value == most or _must_match(key) or key in _WITHOUT_EFFECT else default


def _value(ceiling: Ceiling, key: Key, field: Field, value: Any) -> Any:
    name = ".".join(key)
    if key in (ALLOW, READ_ONLY, PRESETS, *_PORTS):
        return _network_list(ceiling, key, value)
    if name in ceiling.written:
        most = value_of(ceiling.values, key)
        if shape_of(field.type).kind == "list":
            return _list(ceiling, key, value, most)
        return _single(key, value, most, field.default)
    if key[:2] == ("image", "registries"):  # A mirror joins the `packages` preset.
        return value if not value or ceilings.permits_url(ceiling, value, is_mirror=True) else None
    if key == ("image", "devcontainer") and "image.base" in ceiling.written:
        return False  # A dev container brings an image of its own.
    return value


def _entry(ceiling: Ceiling, key: Key, entry: Any) -> Any:
    """What is left of one entry of a map, such as `secrets`. None if nothing is."""
    section, named = ".".join(key[:-1]), value_of(ceiling.values, key[:-1])
    if section == "prices" and {"prices", "limits.spend"} & ceiling.written.keys():
        return named.get(key[-1])  # A low price would get round the limit on spending.
    if section in ceiling.written and key[-1] not in named:
        return None
    if isinstance(entry, Struct):
        return ceilings.entry_within(ceiling, ".".join(key), entry, named.get(key[-1]))
    return entry


def _warning(ceiling: Ceiling, key: Key, annotation: Any, asked: Any, left: Any) -> str:
    what = ".".join(key)
    if shape_of(annotation).kind == "list":
        cut = plain(tuple(item for item in asked if item not in left), annotation)
        what += f": {', '.join(str(e['source'] if isinstance(e, dict) else e) for e in cut)}"
    outcome = "cut down to what it permits" if left and key[0] != "network" else "left out"
    return f"the policy {ceiling.path} does not permit {what}, so that is {outcome}"


def _hold(layer: Layer, ceiling: Ceiling) -> tuple[Layer, list[str]]:
    """The layer within the policy, and a warning for each setting of a file's that was cut down."""
    within, warnings = dict(layer), []

    def put(key: Key, annotation: Any, asked: Any, left: Any) -> None:
        if left == asked:
            return
        if key in layer and key not in (DENY, HIDE):
            warnings.append(_warning(ceiling, key, annotation, asked, left))
        source = ceiling.written.get(".".join(key), ceiling.path)
        within[key] = Setting(left, f"the policy {source}")
        if left is None:
            del within[key]

    for key, field, default in layers.leaves():
        shape = shape_of(field.type)
        if shape.kind == "map":
            for inner in (each for each in layer if each[:-1] == key):
                asked = layer[inner].value
                put(inner, shape.detail[1], asked, _entry(ceiling, inner, asked))
        else:
            asked = layer[key].value if key in layer else default
            put(key, field.type, asked, _value(ceiling, key, field, asked))
    return within, warnings


def _left_read_only(asked: Settings, within: Settings) -> Iterator[Rule | str]:
    """What the policy has taken out, and what had made hosts read-only as well as allowing them.

    Those hosts must not become writable under another rule.
    """
    yield from (each for each in asked.network.read_only if each not in within.network.read_only)
    mirrors = (structs.astuple(each.image.registries) for each in (asked, within))
    for url, kept in zip(*mirrors, strict=True):
        if url != kept and (rule := rule_for_url(url or "")):
            yield rule


def held(loaded: LoadedSettings, policies: tuple[Ceiling, ...]) -> LoadedSettings:
    if not policies:
        return loaded
    layer, warnings, read_only = loaded.layer, [*loaded.warnings], [*loaded.untrusted_read_only]
    for ceiling in policies:
        layer, cut = _hold(layer, ceiling)
        warnings += cut
        read_only += ceiling.values.network.read_only
    settings = structs.replace(layers.build(layer), ceilings=policies)
    read_only += _left_read_only(loaded.settings, settings)
    return structs.replace(
        loaded,
        settings=settings,
        layer=layer,
        warnings=tuple(dict.fromkeys(warnings)),
        untrusted_read_only=tuple(dict.fromkeys(read_only)),
    )


def require_matching(settings: Settings) -> None:
    """Raises for a setting that is not the only one which a policy permits."""
    for ceiling in settings.ceilings:
        for key, field, default in layers.leaves():
            name = ".".join(key)
            if name not in ceiling.written or not (_must_match(key) or key in _IMPOSED):
                continue
            value, only = value_of(settings, key), value_of(ceiling.values, key)
            # An imposed value is wrong only where two policies disagree.
            if value != (_single(key, value, only, default) if key in _IMPOSED else only):
                error = ceilings.refusal(ceiling, f"any other {name} than its own")
                error.hint = f"set {name} to {plain(only, field.type)}"
                raise error
