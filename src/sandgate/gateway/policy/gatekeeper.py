"""Decides on every connection out of the sandbox, and counts the bytes that are sent out."""

from __future__ import annotations

import time

import ifaddr
from msgspec import Struct

from sandgate.base.units import show_size
from sandgate.config.addresses import Address, as_address
from sandgate.gateway.policy.hosts import Policy
from sandgate.gateway.policy.verdicts import Allow, Deny, Reason, Verdict


class ConnectionRequest(Struct, eq=False):
    host: str
    port: int
    via: str
    # The key or forward that leads here, if the user named this exact destination in one. Such a
    # request needs no allow rule, though a deny rule still refuses it.
    named_by: str = ""
    address: Address | None = None  # Set once the host's name has been resolved.
    is_raw: bool = False  # The gateway passes the connection's bytes on without reading them.


def own_addresses() -> set[str]:
    found = set()
    for adapter in ifaddr.get_adapters():
        for entry in adapter.ips:
            text = entry.ip if isinstance(entry.ip, str) else entry.ip[0]
            found.add(str(as_address(text)))
    return found


class Gatekeeper:
    def __init__(self) -> None:
        self.policy = Policy(())
        self.egress_limit: int | None = None
        self._sent = 0
        self._own: set[str] = set()
        self._own_read_at = 0.0

    def _own_addresses(self, now: float) -> set[str]:
        if abs(now - self._own_read_at) > 1:
            try:
                self._own, self._own_read_at = own_addresses(), now
            except OSError:  # No file descriptor is free. Use the last known addresses, if any.
                if not self._own:
                    raise
        return self._own

    def _over_limit(self) -> Deny | None:
        if self.egress_limit is None or self._sent <= self.egress_limit:
            return None
        text = f"the egress limit of {show_size(self.egress_limit)} is reached"
        return Deny(Reason.EGRESS_LIMIT, text)

    def decide(self, request: ConnectionRequest) -> Verdict:
        over_limit = self._over_limit()
        if over_limit:
            return over_limit
        host, port, now = request.host, request.port, time.time()
        # The host became read-only while the connection was open, and unread bytes could be writes.
        if request.is_raw and self.read_only_rule(request):
            return Deny(Reason.READ_ONLY, self.read_only_rule(request))
        if request.named_by:
            denial = self.policy.denial(host, port, now)
            if not denial and request.address:
                denial = self.policy.denial(str(request.address), port, now)
            return denial or Allow(request.named_by)
        if not request.address:
            return self.policy.check_name(host, port, now)
        return self.policy.check_address(host, request.address, port, self._own_addresses(now), now)

    def read_only_rule(self, request: ConnectionRequest) -> str:
        """The rule that makes the destination read-only, or "" if there is none.

        A read-only `open` preset does not apply to a destination that the user has named.
        """
        target = (request.host, request.port, time.time())
        return self.policy.read_only_rule(*target, by_name_only=bool(request.named_by))

    def is_audit(self, request: ConnectionRequest, path: str) -> bool:
        return self.policy.is_audit(request.host, request.port, path, time.time())

    def charge(self, size: int) -> Deny | None:
        """Counts bytes that are about to be sent. Returns a denial if they exceed the limit."""
        self._sent += size
        return self._over_limit()
