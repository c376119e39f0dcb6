"""Which hosts the sandbox may reach. Pure: nothing here looks a name up."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from sandgate.config.addresses import WEB_PORTS, Address, Rule, as_address, is_own_name
from sandgate.config.policy.ceilings import permits_host
from sandgate.config.schema import Ceiling
from sandgate.gateway.policy import connected_apps
from sandgate.gateway.policy.verdicts import Allow, Deny, Reason, Verdict

# `restrict` makes a host read-only wherever another rule allows it.
Action = Literal["allow", "deny", "restrict"]
OPEN = "preset open"
_FROM_THE_USER = ("settings", "workspace", "global")
# Cloud metadata services that lie outside the link-local ranges.
_METADATA = ("fd00:ec2::254", "100.100.100.200", "168.63.129.16")
_IPV4_EMBEDDING_NETWORKS = tuple(map(ipaddress.ip_network, ("64:ff9b::/96", "::/96")))


class HostRule(Struct, frozen=True):
    action: Action
    rule: Rule
    source: str
    # For an exception made with `allow` or `deny`:
    who: str | None = None
    when: float | None = None
    why: str | None = None
    until: float | None = None
    read_only: bool = False
    # Read-only by default: the user lifts that with an allow rule for this exact host.
    is_default: bool = False
    for_copilot: bool = False  # The rule allows only Copilot's login and model calls.

    def lifts_default_of(self, host: str) -> bool:
        return (self.action, self.rule.host) == ("allow", host) and self.source in _FROM_THE_USER

    def __str__(self) -> str:
        return (
            f"{self.action} {self.rule}{(' read-only' if self.read_only else '')} ({self.source})"
        )


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that a NAT64, 6to4 or similar address leads to, or else `address` itself."""
    if isinstance(address, ipaddress.IPv6Address) and int(address) > 1:
        if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
            return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        return address.sixtofour or address
    return address


def is_local(address: Address, own: Collection[str]) -> bool:
    """Whether the address leads to this machine, or to what only this machine should reach."""
    address = _unwrapped(address)
    return (
        address.is_loopback
        or address.is_link_local
        or address.is_multicast
        or int(address) < 1 << 24  # 0.0.0.0/8 and ::, which Linux treats as this host.
        or str(address) in own
        or str(address) in _METADATA
    )


def names_covering(host: str) -> list[str]:
    """Each host that a rule could name to match `host`: itself, and the wildcards above it."""
    labels = [] if as_address(host) else host.split(".")
    return [host, *("*." + ".".join(labels[start:]) for start in range(1, len(labels)))]


def covers(rule: Rule, host: str, port: int) -> bool:
    """Whether an allow rule with this pattern would match the host and port."""
    return rule.host in names_covering(host) and port in ([rule.port] if rule.port else WEB_PORTS)


class Policy:
    def __init__(
        self,
        entries: Iterable[HostRule],
        *,
        is_open: bool = False,
        open_is_read_only: bool = False,
        brokered: Collection[str] = (),
        engine_ports: Collection[int] = (),
        audits: Collection[tuple[Rule, str]] = (),
        ceilings: Collection[Ceiling] = (),
    ) -> None:
        """`brokered` are hosts that only an allow rule with their exact name opens.

        `audits` are the hosts and paths of package audits, which may take a POST although the
        registry is read-only by default. `ceilings` only explain a refusal: the entries must
        already be within them.
        """
        self._audits, self._ceilings = audits, ceilings
        self.entries, self.is_open = list(entries), is_open
        self.open_is_read_only, self.brokered = open_is_read_only, brokered
        self._engine_ports = engine_ports
        self._by_host: dict[str, list[HostRule]] = {}
        for entry in self.entries:
            self._by_host.setdefault(entry.rule.host, []).append(entry)

    def without(self, unwanted: Callable[[HostRule], bool]) -> Policy:
        return Policy(
            (entry for entry in self.entries if not unwanted(entry)),
            is_open=self.is_open,
            open_is_read_only=self.open_is_read_only,
            brokered=self.brokered,
            engine_ports=self._engine_ports,
            audits=self._audits,
            ceilings=self._ceilings,
        )

    def closed_to(self, engine_ports: Collection[int]) -> Policy:
        """A copy in which neither an allow rule nor the `open` preset reaches these ports."""
        kept = self.without(lambda e: e.action == "allow" and e.rule.port in engine_ports)
        kept._engine_ports = engine_ports
        return kept

    @property
    def has_guarded_hosts(self) -> bool:
        """Whether the gateway must read the requests to any host that this policy allows."""
        allowed = (entry.rule.host for entry in self.entries if entry.action == "allow")
        shares = self.is_open or any(map(connected_apps.shares_a_host, allowed))
        return shares or any(entry.read_only or entry.for_copilot for entry in self.entries)

    def _matches(self, host: str, port: int, now: float) -> Iterator[HostRule]:
        for name in names_covering(host):
            for entry in self._by_host.get(name, ()):
                any_port = entry.action == "deny" or port in WEB_PORTS
                if entry.action == "allow" and host in self.brokered and name != host:
                    continue
                covers = any_port if entry.rule.port is None else entry.rule.port == port
                if covers and (not entry.until or now < entry.until):
                    yield entry

    def _match(self, action: Action, host: str, port: int, now: float) -> HostRule | None:
        matches = self._matches(host, port, now)
        return next((entry for entry in matches if entry.action == action), None)

    def ports_named_for(self, host: str) -> set[int]:
        entries = (entry for name in names_covering(host) for entry in self._by_host.get(name, ()))
        return {entry.rule.port for entry in entries if entry.action == "allow" and entry.rule.port}

    def loopback_targets(self) -> list[tuple[str, int]]:
        """The allowed addresses that are loopback, and yet not what the sandbox calls localhost."""
        allowed = (entry.rule for entry in self.entries if entry.action == "allow")
        return [
            (rule.host, port)
            for rule in allowed
            if as_address(rule.host) and rule.host.startswith("127.") and rule.host != "127.0.0.1"
            for port in ([rule.port] if rule.port else WEB_PORTS)
        ]

    def is_named(self, host: str, port: int, now: float) -> bool:
        """Whether an allow rule covers the host and port. The `open` preset does not count."""
        return bool(self._match("allow", host, port, now))

    def read_only_rule(
        self, host: str, port: int, now: float, *, by_name_only: bool = False
    ) -> str:
        """The rule that makes the host and port read-only, or "" if there is none."""
        matches = list(self._matches(host, port, now))
        is_lifted = any(entry.lifts_default_of(host) for entry in matches)
        for entry in sorted(matches, key=lambda found: found.is_default):
            if entry.read_only and not (entry.is_default and is_lifted):
                return str(entry)
        by_open = self.open_is_read_only and not (by_name_only or self.is_named(host, port, now))
        return f"{OPEN}, read-only" if by_open else ""

    def is_only_for_copilot(self, host: str, port: int, now: float) -> bool:
        allows = [entry for entry in self._matches(host, port, now) if entry.action == "allow"]
        return bool(allows) and not self.is_open and all(entry.for_copilot for entry in allows)

    def is_audit(self, host: str, port: int, path: str, now: float) -> bool:
        """Whether a POST to this path is a package audit, and no explicit rule forbids it."""
        is_explicit = any(e.read_only and not e.is_default for e in self._matches(host, port, now))
        is_known = any(path == own and covers(rule, host, port) for rule, own in self._audits)
        return is_known and not is_explicit

    def denial(self, host: str, port: int, now: float) -> Deny | None:
        if connected_apps.is_app_host(host):
            return connected_apps.DENIAL
        entry = self._match("deny", host, port, now)
        return Deny(Reason.DENY_RULE, str(entry)) if entry else None

    def check_name(self, host: str, port: int, now: float) -> Verdict:
        denial = self.denial(host, port, now)
        if denial:
            return denial
        if is_own_name(host):
            return Deny(Reason.OWN_NAME, "that is a name of the sandbox itself")
        entry = self._match("allow", host, port, now)
        if entry:
            return Allow(str(entry))
        if host in self.brokered:
            return Deny(Reason.BROKERED, "its key is brokered, so no preset covers it")
        if self.is_open and port in self._engine_ports:
            return Deny(Reason.DENY_RULE, "the port is a container engine's")
        if self.is_open:
            return Allow(OPEN, by_open_preset=True)
        for ceiling in self._ceilings:
            if not permits_host(ceiling, Rule(host, port), read_only=True):
                return Deny(Reason.POLICY, f"the policy {ceiling.path} does not permit it")
        return Deny(Reason.NO_RULE, "no rule allows it")

    def check_address(
        self, host: str, address: Address, port: int, own: Collection[str], now: float
    ) -> Verdict:
        """Decides on a host once it is resolved. `own` holds this machine's addresses."""
        verdict = self.denial(str(address), port, now) or self.check_name(host, port, now)
        if isinstance(verdict, Deny):
            return verdict
        if is_own_name(str(address)):
            return Deny(Reason.OWN_NAME, f"it leads to {address}, which is no other machine")
        if self._match("allow", str(address), port, now):
            return verdict
        if is_local(address, own):
            return Deny(
                Reason.NOT_PUBLIC,
                f"it leads to {address}, which is local to the host",
                str(address),
            )
        if verdict.by_open_preset and not _unwrapped(address).is_global:
            text = f"it leads to {address}, which is not on the public internet"
            return Deny(Reason.NOT_PUBLIC, text, str(address))
        return verdict
