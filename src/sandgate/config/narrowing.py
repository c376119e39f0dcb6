"""What is in force while a project's file is not as the user approved it. Pure.

Each setting has a value under the approved version and one under the present version. The result
grants what both grant, and restricts what either restricts. A file that was never approved counts
as a change from an empty one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from sandgate.config import layers
from sandgate.config.addresses import Rule
from sandgate.config.defaults import CPUS, MEMORY
from sandgate.config.layers import DENY, HIDE, PRESETS, START_IN, TOOLS, Key, Layer, Setting
from sandgate.config.schema import Mount, Secret

# These limits apply even when they are not set. The values are the most that an engine gives by
# default.
DEFAULT_LIMITS: dict[Key, int] = {("limits", "memory"): MEMORY, ("limits", "cpus"): CPUS}
SEPARATE_KERNELS = ("runsc", "gvisor", "kata")
_NARROWEST: dict[Key, Any] = {
    ("workspace",): "mirrored",  # The setting has no effect, so it needs no trust.
    ("clipboard",): "none",
    ("containers", "enabled"): False,
    ("image", "devcontainer"): False,
    TOOLS: (),
}
_GRANTING_LISTS = {
    *(("network", name) for name in ("read_only", "forward", "publish")),
    *(("image", name) for name in ("apt", "npm", "ca_certs")),
    *(("env_file",), ("copy",), ("show",), ("with",)),
    *(("containers", "images"), ("databases", "extensions")),
}
# These settings keep their approved value when the file changes them. Falling back to the default
# could grant more, such as the logins of the default profile. The second group does so only where
# the approved value overrides one of the user's own.
_KEEP_APPROVED = (
    *(("profile",), ("engine",), ("image", "registries")),
    *(("provider",), ("model",), ("prices",)),
)
_KEEP_APPROVED_OVERRIDES = (("env",), ("services",), ("agents",), ("mcp",))
_DATABASE_LOGINS = (("databases", "admin_url"), ("databases", "sources"))
# No repository has this name. It keeps `repos` from becoming empty, because only with an entry
# there is git kept to the hosts that a rule allows.
NO_REPOSITORY = "-/-"
# Variables from these files count as the user's own, since an approved `env` entry may be there to
# override one of them.
_ENV_FILE = ("env_file",)


def _is_under(key: Key, starts: Sequence[Key]) -> bool:
    return any(key[: len(start)] == start for start in starts)


def _both(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(item for item in first if item in second)


def _rules(approved: Sequence[Rule], present: Sequence[Rule]) -> tuple[Rule, ...]:
    """The approved rules that the present rules still cover.

    A present rule is never taken, even if an approved wildcard covers it. An exact name grants more
    than a wildcard: it lifts the host's read-only default.
    """

    def is_within(rule: Rule, wide: Sequence[Rule]) -> bool:
        return any(
            other == rule
            or (
                other.port == rule.port
                and other.host[0] == "*"
                and rule.host.endswith(other.host[1:])
            )
            for other in wide
        )

    return tuple(rule for rule in approved if is_within(rule, present))


def _presets(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    every = dict.fromkeys([*first, *second])
    return tuple(name for name in every if all({name, "open"} & set(s) for s in (first, second)))


def _mounts(first: Sequence[Mount], second: Sequence[Mount]) -> tuple[Mount, ...]:
    writable = {(mount.source, mount.target): mount.writable for mount in second}
    return tuple(
        structs.replace(mount, writable=mount.writable and writable[mount.source, mount.target])
        for mount in first
        if (mount.source, mount.target) in writable
    )


def common_patterns(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """Those of the patterns that match nothing but what both lists match."""

    def is_within(pattern: str, wide: Sequence[str]) -> bool:
        return any(p == pattern or (p.endswith("*") and pattern.startswith(p[:-1])) for p in wide)

    every = dict.fromkeys([*first, *second])
    return tuple(p for p in every if is_within(p, first) and is_within(p, second))


def common_branches(
    first: Sequence[str] | bool, second: Sequence[str] | bool
) -> tuple[str, ...] | bool:
    if isinstance(first, bool) or isinstance(second, bool):
        narrower = second if first is True or second is False else first
        return narrower if isinstance(narrower, bool) else tuple(narrower)

    return common_patterns(first, second) or False


def _secret(approved: Secret, present: Secret) -> Secret:
    """The key with what both versions permit. Its source and destination stay as approved."""
    repos = _both(approved.repos, present.repos)
    return structs.replace(
        approved,
        hosts=_both(approved.hosts, present.hosts) or approved.hosts,
        meter=approved.meter or (None if approved.hosts else present.meter),
        push=common_branches(approved.push, present.push),
        api=approved.api if present.api in (approved.api, "full") else "none",
        repos=repos or ((NO_REPOSITORY,) if approved.repos or present.repos else ()),
    )


def _origin_of(secret: Secret) -> tuple[object, ...]:
    source = secret.from_env, secret.from_command, secret.from_keyring
    return *source, secret.upstream, secret.region, secret.aws_profile, secret.project


def _value(key: Key, approved: Any, present: Any, fallback: Any, *, is_users: bool) -> Any:
    """The value in force for a setting whose approved and present values differ.

    `fallback` is the user's own value if `is_users`, or else the default.
    """
    if key in _NARROWEST and _NARROWEST[key] in (approved, present):
        return _NARROWEST[key]
    if key == PRESETS:
        return _presets(approved, present)
    if key == ("mounts",):
        return _mounts(approved, present)
    if key == layers.ALLOW:
        return _rules(approved, present)
    if key in _GRANTING_LISTS:
        return _both(approved, present)
    if key == TOOLS:
        return _both(approved, present) or approved
    if key[0] in ("limits", "databases") and isinstance(approved or present, int | float):
        values = (
            DEFAULT_LIMITS.get(key) if value is None else value for value in (approved, present)
        )
        least = min(value for value in values if value is not None)
        return least if least in (approved, present) else None
    if key == ("runtime",):
        separate = (
            name for name in (approved, present) if (name or "").startswith(SEPARATE_KERNELS)
        )
        return next(separate, fallback)
    if key[0] == "secrets":
        if not approved or not present:
            return None
        is_same = _origin_of(approved) == _origin_of(present)
        is_same = is_same and bool(_both(approved.hosts, present.hosts) or not approved.hosts)
        return _secret(approved, present) if is_users or is_same else None
    if key[0] == "mcp" and approved and present and approved.is_on_host:
        is_same = structs.replace(present, tools=approved.tools) == approved
        narrower = structs.replace(approved, tools=common_patterns(approved.tools, present.tools))
        return narrower if is_users or is_same else None
    if _is_under(key, _DATABASE_LOGINS):
        if key[1] == "sources" and approved and present and approved.source == present.source:
            return structs.replace(approved, data=False)
        return fallback if approved == fallback else None
    if _is_under(key, _KEEP_APPROVED) or (is_users and _is_under(key, _KEEP_APPROVED_OVERRIDES)):
        return approved
    return present if key == START_IN else fallback


def in_force(user: Layer, approved: Layer, present: Layer) -> Layer:
    """The layer that grants only what both `approved` and `present` grant.

    Both must already be merged with `user`. For `hide` and `deny`, only the user's entries are
    returned, and the caller adds the project's.
    """
    defaults = {key: default for key, _, default in layers.leaves()}
    result: Layer = {key: user[key] for key in (HIDE, DENY) if key in user}
    for key in dict.fromkeys([*approved, *present]):
        if key in (HIDE, DENY):
            continue
        entries = [layer.get(key) for layer in (approved, present, user)]
        first, second, fallback = (entry.value if entry else defaults.get(key) for entry in entries)
        is_users = key in user or (key[0] == "env" and _ENV_FILE in approved)
        value = (
            first if first == second else _value(key, first, second, fallback, is_users=is_users)
        )
        same = [entry for entry in entries if entry and entry.value == value]
        if value is not None and (same or value != defaults.get(key)):
            origin = next(entry.origin for entry in (entries[1], entries[0]) if entry)
            result[key] = same[0] if same else Setting(value, origin)
    return result
