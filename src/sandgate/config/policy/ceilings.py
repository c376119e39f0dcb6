"""Whether a policy permits one thing: a host, a port, a key, a provider or a model. Pure.

The settings and the commands are both held to these answers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct, structs

from sandgate.base.errors import PolicyRefusal
from sandgate.config import narrowing
from sandgate.config.addresses import Forward, Publish, Rule, rule_for_url
from sandgate.config.schema import Ceiling, CustomAgent, McpServer, Secret, Settings

Entry = TypeVar("Entry", bound=Struct)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_API_LEVELS = ("none", "read", "full")
_HINT = "`sandgate config` shows what it permits; only its owner can change that"


def refusal(ceiling: Ceiling, what: str) -> PolicyRefusal:
    return PolicyRefusal(f"the policy {ceiling.path} does not permit {what}", _HINT)


def forbidding(ceilings: Iterable[Ceiling], permits: Callable[[Ceiling], object]) -> Ceiling | None:
    return next((ceiling for ceiling in ceilings if not permits(ceiling)), None)


def require(settings: Settings, permits: Callable[[Ceiling], object], what: str) -> None:
    if ceiling := forbidding(settings.ceilings, permits):
        raise refusal(ceiling, what)


def permits_host(ceiling: Ceiling, rule: Rule, *, read_only: bool = False) -> bool:
    network = ceiling.values.network
    named = [*network.allow, *(network.read_only if read_only else ())]
    return "network.allow" not in ceiling.written or any(
        isinstance(each, Rule) and each.includes(rule) for each in named
    )


def denies(ceiling: Ceiling, rule: Rule) -> bool:
    """A `deny` with no port covers every port."""
    denied = ceiling.values.network.deny
    return any(Rule(each.host, each.port or rule.port).includes(rule) for each in denied)


def permits_url(ceiling: Ceiling, url: str, *, is_mirror: bool = False) -> bool:
    """A mirror whose URL has no port is allowed on both usual ones. Any other server gets one."""
    rule = rule_for_url(url)
    usual_port = 443 if url.lower().startswith("https") else 80
    if not rule:
        return True
    if rule.host in _THIS_MACHINE:  # The sandbox reaches a mirror there through a forward.
        port = rule.port or usual_port
        return not is_mirror or permits_port(ceiling, Forward(port, "localhost", port))
    return permits_host(ceiling, rule if is_mirror else Rule(rule.host, rule.port or usual_port))


def permits_port(ceiling: Ceiling, port: Forward | Publish) -> bool:
    network = ceiling.values.network
    if isinstance(port, Publish):
        return "network.publish" not in ceiling.written or any(
            each.inside == port.inside and each.outside in (None, port.outside)
            for each in network.publish
        )
    if denies(ceiling, Rule(port.host, port.port)):
        return False
    if "network.forward" in ceiling.written:
        return any((each.host, each.port) == (port.host, port.port) for each in network.forward)
    return port.host in _THIS_MACHINE or permits_host(ceiling, Rule(port.host, port.port))


def permits_repository(ceiling: Ceiling, name: str) -> bool:
    """Whether the GitHub key may serve OWNER/NAME, besides the project's own repositories."""
    if "secrets.github.repos" not in ceiling.written:
        return True
    return name.lower() in map(str.lower, ceiling.values.secrets["github"].repos)


def permits_choice(ceiling: Ceiling, provider: str, model: str) -> bool:
    """For `--provider` and `--model`. An empty one leaves the choice to the settings."""
    values = ceiling.values
    pairs = ((provider, values.provider), (model, values.model))
    return all(not chosen or only in (None, chosen) for chosen, only in pairs)


def _field_within(name: str, value: Any, most: Any) -> Any:
    """One field of an entry, cut down to the policy's. Raises ValueError if it cannot be."""
    match name:
        case "tools":
            return narrowing.common_patterns(value, most)
        case "push":
            return narrowing.common_branches(value, most)
        case "api":
            return value if _API_LEVELS.index(value) <= _API_LEVELS.index(most) else "none"
        case "hosts" | "allow":
            return tuple(rule for rule in value if any(each.includes(rule) for each in most))
        case "repos":
            kept = tuple(each for each in value if each in most)
            return kept or ((narrowing.NO_REPOSITORY,) if value else ())
        case "host_env" | "keys":
            return tuple(each for each in value if each in most)
        case "data":
            return value and most
        case "memory" | "timeout" | "refresh":
            return min(value or most, most)
    if value != most:
        raise ValueError
    return value


def _with_permitted_hosts(ceiling: Ceiling, key: str, entry: Entry) -> Entry | None:
    """An entry must not lead to a host that `network.allow` could not, unless the policy has it."""

    def permitted(field: str, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        is_named = f"{key}.{field}" in ceiling.written
        return tuple(rule for rule in rules if is_named or permits_host(ceiling, rule))

    def may_call(field: str, url: str | None) -> bool:
        return not url or f"{key}.{field}" in ceiling.written or permits_url(ceiling, url)

    if isinstance(entry, CustomAgent):
        return structs.replace(entry, allow=permitted("allow", entry.allow))
    if isinstance(entry, Secret):
        is_permitted = may_call("upstream", entry.upstream)
        return (
            structs.replace(entry, hosts=permitted("hosts", entry.hosts)) if is_permitted else None
        )
    if isinstance(entry, McpServer) and entry.is_on_host:
        return entry if entry.tools and may_call("url", entry.url) else None
    return entry


def entry_within(ceiling: Ceiling, key: str, entry: Entry, most: Entry | None) -> Entry | None:
    """What the policy leaves of an entry, such as `secrets.github`. `most` is its own entry."""
    named = (name for name in entry.__struct_fields__ if f"{key}.{name}" in ceiling.written)
    try:
        cut = {n: _field_within(n, getattr(entry, n), getattr(most, n)) for n in named if most}
    except ValueError:
        return None
    left = _with_permitted_hosts(ceiling, key, structs.replace(entry, **cut))
    if isinstance(entry, Secret) and isinstance(left, Secret) and entry.hosts and not left.hosts:
        return None
    return left


def key_within(ceiling: Ceiling, name: str, secret: Secret) -> Secret | None:
    if "secrets" in ceiling.written and name not in ceiling.values.secrets:
        return None
    return entry_within(ceiling, f"secrets.{name}", secret, ceiling.values.secrets.get(name))
