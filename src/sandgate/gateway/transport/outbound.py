"""The only place where the gateway opens a connection: decide, resolve once, dial, log."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from sandgate.config.addresses import WEB_PORTS, Address, as_address, join_port
from sandgate.gateway.log import Event, Outcome
from sandgate.gateway.policy.hosts import OPEN, Policy, Verdict
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.parent_proxy import Chain, Parent
from sandgate.units import show_size

Resolver = Callable[[str], Awaitable[list[Address]]]
_LONG = 5


class Refusal(Exception):
    """Its text is for the agent."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


async def resolve(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = filter(None, (as_address(str(info[4][0]).partition("%")[0]) for info in found))
    return sorted(dict.fromkeys(addresses), key=lambda address: address.version)


def own_addresses() -> set[str]:
    import ifaddr

    found = (ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips)
    return {str(as_address(ip if isinstance(ip, str) else ip[0])) for ip in found}


@dataclass(eq=False)
class Connection:
    host: str
    port: int
    via: str
    # Set where the user named this very destination, so that only a deny rule can refuse it.
    named_by: str = ""
    plain_http: bool = False
    rule: str = ""
    address: Address | None = None
    parent: Parent | None = None
    started: float = field(default_factory=time.time)
    task: asyncio.Task[Any] | None = field(default_factory=asyncio.current_task)
    link: Link | None = None
    noted: bool = False


class Outbound:
    def __init__(
        self, record: Callable[[Event], None], chain: Chain, flag: str, resolver: Resolver = resolve
    ) -> None:
        self.policy = Policy(())
        self.egress_limit: int | None = None
        self.sent = 0
        self.live: set[Connection] = set()
        self._record, self._chain, self._flag, self._resolve = record, chain, flag, resolver
        self._own: set[str] = set()
        self._own_read = 0.0

    def log(self, found: Connection, outcome: Outcome, rule: str) -> None:
        sizes = (found.link.sent, found.link.received) if found.link else (0, 0)
        self._record(Event(found.started, found.host, found.port, outcome, rule, found.via, *sizes))

    def refuse(self, found: Connection, verdict: Verdict, advice: str = "") -> Refusal:
        self.log(found, "denied", verdict.rule)
        target = join_port(found.host, found.port)
        if verdict.denied_by_rule:
            advice = "The user has denied it; `sandgate net rules` shows where"
        elif not advice:
            host = str(found.address or found.host)
            rule = join_port(host, None if found.port in WEB_PORTS else found.port)
            rule = f"'{rule}'" if "[" in rule else rule
            advice = f"To allow it, the user runs on the host: sandgate allow{self._flag} {rule}"
        return Refusal(403, f"Sandgate refused {target}: {verdict.rule}. {advice}")

    def _verdict(self, found: Connection) -> Verdict:
        now, policy = time.time(), self.policy
        if self.egress_limit is not None and self.sent > self.egress_limit:
            return Verdict(False, f"the egress limit of {show_size(self.egress_limit)} is reached")
        if found.named_by:
            denials = (policy.denial(str(h), found.port, now) for h in (found.host, found.address))
            return next(filter(None, denials), Verdict(True, found.named_by))
        if not found.address:
            return policy.check_name(found.host, found.port, now)
        if abs(now - self._own_read) > 1:
            try:
                self._own, self._own_read = own_addresses(), now
            except OSError:  # Out of descriptors. What was last seen will do, if anything was.
                if not self._own:
                    raise
        return policy.check_address(found.host, found.address, found.port, self._own, now)

    def _require(self, found: Connection) -> None:
        verdict = self._verdict(found)
        if not verdict.allowed:
            over = verdict.rule.startswith("the egress")
            raise self.refuse(found, verdict, "The user can raise limits.egress" if over else "")
        found.rule = verdict.rule

    async def _candidates(self, found: Connection) -> list[Address]:
        literal = as_address(found.host)
        try:
            addresses = [literal] if literal else await self._resolve(found.host)
        except OSError:
            # Behind a company proxy, often only the proxy can resolve public names.
            if not found.parent or (found.rule == OPEN and "." not in found.host):
                raise OSError(f"the name {found.host} was not found") from None
            return []
        allowed = []
        for found.address in addresses:
            if self._verdict(found).allowed:
                allowed.append(found.address)
            elif found.parent:  # The proxy picks the address, so each must be acceptable.
                self._require(found)
        if not allowed:
            self._require(found)
        found.address = next(iter(allowed), None)
        return allowed

    async def _dial(self, found: Connection) -> Link:
        addresses, port = await self._candidates(found), found.port
        if parent := found.parent:
            addresses, port = await resolve(parent.host), parent.port
        failure = OSError("it has no address")
        for address in addresses[:4]:
            try:
                link = await Link.connect(str(address), port)
            except OSError as error:
                failure = error
            else:
                found.address = found.address if parent else address
                return link
        raise failure

    def _count(self, found: Connection, size: int) -> None:
        self.sent += size
        if self.egress_limit is not None and self.sent > self.egress_limit:
            self._require(found)

    @asynccontextmanager
    async def open(
        self, found: Connection, prepare: Callable[[Link], Awaitable[None]] | None = None
    ) -> AsyncIterator[Link]:
        """Raises Refusal: 403 for a denial, 502 for an upstream failure."""
        self._require(found)
        if found.via not in ("forward", "database"):
            found.parent = self._chain.parent_for(
                found.host, found.port, plain_http=found.plain_http
            )
        self.live.add(found)
        try:
            try:
                link = found.link = await self._dial(found)
                if found.parent and not found.plain_http:
                    await found.parent.tunnel(link, found.host, found.port)
                if prepare:
                    await prepare(link)
            except OSError as error:
                reason = str(error.strerror or error) or "no answer in time"
                self.log(found, "failed", reason)
                target = join_port(found.host, found.port)
                raise Refusal(502, f"Sandgate allows {target}, but it failed: {reason}") from None
            link.before_send = lambda size: self._count(found, size)
            try:
                yield link
            finally:
                self.log(found, "allowed", found.rule)
        finally:
            self.live.discard(found)
            if found.link:
                found.link.close()

    def cut(self, found: Connection, reason: str) -> None:
        self.live.discard(found)
        self.log(found, "denied", f"cut: {reason}")
        if found.task:
            found.task.cancel()

    def enforce(self) -> None:
        """End the connections that the rules no longer allow, and log those that last."""
        for found in list(self.live):
            if not (verdict := self._verdict(found)).allowed:
                self.cut(found, verdict.rule)
            elif not found.noted and time.time() - found.started > _LONG:
                found.noted = True
                self.log(found, "open", found.rule)
