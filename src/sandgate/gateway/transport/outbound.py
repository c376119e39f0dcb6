"""The only place where the gateway opens a connection: decide, resolve once, dial, log."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from msgspec import field

from sandgate.config.addresses import WEB_PORTS, Address, as_address, join_port
from sandgate.gateway.log import LogEntry, Outcome
from sandgate.gateway.policy import connected_apps
from sandgate.gateway.policy.gatekeeper import ConnectionRequest, Gatekeeper
from sandgate.gateway.policy.verdicts import Allow, Deny, Reason
from sandgate.gateway.transport.idle_links import IdleLinks
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.parent_proxy import Parent, ParentProxies

Resolver = Callable[[str], Awaitable[list[Address]]]
Recorder = Callable[[LogEntry, Deny | None], None]
_LOG_AS_OPEN_AFTER = 5
_SSH_PORT = 22


class Refusal(Exception):
    """A request was refused or has failed. The message is shown to the agent."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


async def resolve(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = filter(None, (as_address(str(info[4][0]).partition("%")[0]) for info in found))
    return sorted(dict.fromkeys(addresses), key=lambda address: address.version)


class Connection(ConnectionRequest, eq=False):
    plain_http: bool = False
    allowed_by: Allow | None = None
    parent: Parent | None = None
    started: float = field(default_factory=time.time)
    task: asyncio.Task[Any] | None = field(default_factory=asyncio.current_task)
    link: Link | None = None
    logged_as_open: bool = False
    key: str = ""  # The name of the key that the connection carries, if any.
    is_reused: bool = False  # Its link has carried an earlier request.
    is_reusable: bool = False  # Its link may carry another.

    @property
    def rule(self) -> str:
        return self.allowed_by.rule if self.allowed_by else ""


class Outbound:
    def __init__(
        self,
        gatekeeper: Gatekeeper,
        record: Recorder,
        proxies: ParentProxies,
        flag: str,
        resolver: Resolver = resolve,
    ) -> None:
        """`flag` is the option, such as " -w NAME", that selects the workspace in a hint."""
        self.live: set[Connection] = set()
        self._gatekeeper = gatekeeper
        self._record = record
        self._proxies = proxies
        self._flag = flag
        self._resolve = resolver
        # Called with a connection that no rule allows. It may wait for the user's answer.
        self.ask_user: Callable[[Connection], Awaitable[None]] | None = None

    def _log(
        self, connection: Connection, outcome: Outcome, rule: str, denial: Deny | None = None
    ) -> None:
        link = connection.link
        entry = LogEntry(
            time=connection.started,
            host=connection.host,
            port=connection.port,
            verdict=outcome,
            rule=rule,
            via=connection.via,
            sent=link.sent if link else 0,
            received=link.received if link else 0,
        )
        self._record(entry, denial)

    def _advice(self, connection: Connection, denial: Deny) -> str:
        if denial.reason is Reason.DENY_RULE:
            return "The user has denied it; `sandgate net rules` shows where"
        if denial.reason is Reason.POLICY:
            return "The user cannot allow it"
        if denial is connected_apps.BEYOND_COPILOT:
            return f"The user can open all of it with `sandgate allow {connection.host}`"
        if denial.reason is Reason.CONNECTED_APP:
            return "No rule opens those"
        if denial.reason is Reason.OWN_NAME:
            return f"For a server inside, use localhost:{connection.port}, with no proxy"
        if denial.reason is Reason.EGRESS_LIMIT:
            return "The user can raise limits.egress"
        if denial.reason is Reason.READ_ONLY:
            return "Only GET and HEAD pass, with no body; the user's `sandgate net rules` shows why"
        host = str(connection.address or connection.host)
        rule = join_port(host, None if connection.port in WEB_PORTS else connection.port)
        rule = f"'{rule}'" if "[" in rule else rule
        return f"To allow it, the user runs on the host: sandgate allow{self._flag} {rule}"

    def refuse(self, connection: Connection, denial: Deny, advice: str = "") -> Refusal:
        self._log(connection, "denied", denial.rule, denial)
        target = join_port(connection.host, connection.port)
        advice = advice or self._advice(connection, denial)
        return Refusal(403, f"Sandgate refused {target}: {denial.rule}. {advice}")

    def _require(self, connection: Connection) -> None:
        verdict = self._gatekeeper.decide(connection)
        if isinstance(verdict, Deny):
            raise self.refuse(connection, verdict)
        connection.allowed_by = verdict

    def is_allowed(self, request: ConnectionRequest) -> bool:
        return self._gatekeeper.decide(request).allowed

    def allowed_ports(self, host: str) -> list[int]:
        """The ports on which the host is allowed. Under the `open` preset, only the usual ones."""
        named = self._gatekeeper.policy.ports_named_for(host)
        usual = (*WEB_PORTS, _SSH_PORT) if self.is_open else WEB_PORTS
        ports = sorted({*usual, *named})
        return [port for port in ports if self.is_allowed(ConnectionRequest(host, port, "dns"))]

    def lacks_rule(self, request: ConnectionRequest) -> bool:
        """Whether the request is refused, and allowing its host would change that."""
        verdict = self._gatekeeper.decide(request)
        return isinstance(verdict, Deny) and verdict.reason in (Reason.NO_RULE, Reason.BROKERED)

    def read_only_rule(self, request: ConnectionRequest) -> str:
        return self._gatekeeper.read_only_rule(request)

    def is_audit(self, request: ConnectionRequest, path: bytes) -> bool:
        return self._gatekeeper.is_audit(request, path.decode("latin-1"))

    def is_guarded(self, request: ConnectionRequest) -> bool:
        """Whether only some requests may go to this host, so that the gateway must read them."""
        has_apps = connected_apps.shares_a_host(request.host) or self.is_only_for_copilot(request)
        return has_apps or bool(self.read_only_rule(request))

    def is_only_for_copilot(self, request: ConnectionRequest) -> bool:
        policy, is_named = self._gatekeeper.policy, bool(request.named_by)
        return not is_named and policy.is_only_for_copilot(request.host, request.port, time.time())

    @property
    def is_open(self) -> bool:
        return self._gatekeeper.policy.is_open

    async def admit_by_provider(self, host: str, port: int, *, writes: bool) -> None:
        """Judges and logs an address that a model's provider would contact. Raises Refusal."""
        connection = Connection(host, port, "provider", address=as_address(host))
        await self.admit(connection)
        rule = self.read_only_rule(connection)
        if writes and rule:
            raise self.refuse(connection, Deny(Reason.READ_ONLY, rule))
        if connected_apps.shares_a_host(host) or self.is_only_for_copilot(connection):
            raise self.refuse(connection, connected_apps.DENIAL)
        self._log(connection, "allowed", connection.rule)

    def has_other_rule(self, request: ConnectionRequest, source: str) -> bool:
        """Whether the request would be allowed even without the rules that come from `source`."""
        others = self._gatekeeper.policy.without(lambda entry: entry.source == source)
        return others.check_name(request.host, request.port, time.time()).allowed

    async def admit(self, connection: Connection) -> None:
        """Judges a connection by its host's name, before any lookup. Raises Refusal if denied."""
        if self.ask_user and self.lacks_rule(connection):
            await self.ask_user(connection)
        self._require(connection)

    async def _candidates(self, connection: Connection) -> list[Address]:
        literal = as_address(connection.host)
        try:
            addresses = [literal] if literal else await self._resolve(connection.host)
        except OSError:
            # Behind a company proxy, often only the proxy can resolve public names.
            unnamed = connection.allowed_by and connection.allowed_by.by_open_preset
            if not connection.parent or (unnamed and "." not in connection.host):
                raise OSError(f"the name {connection.host} was not found") from None
            return []
        allowed = []
        for address in addresses:
            connection.address = address
            if self._gatekeeper.decide(connection).allowed:
                allowed.append(address)
            elif connection.parent:  # The proxy picks the address, so each must be acceptable.
                self._require(connection)
        if not allowed:
            self._require(connection)
        connection.address = allowed[0] if allowed else None
        return allowed

    async def _dial(self, connection: Connection) -> Link:
        addresses, port = await self._candidates(connection), connection.port
        parent = connection.parent
        if parent:
            addresses, port = await resolve(parent.host), parent.port
        failure = OSError("it has no address")
        for address in addresses[:4]:
            try:
                link = await Link.connect(str(address), port)
            except OSError as error:
                failure = error
            else:
                if not parent:
                    connection.address = address
                return link
        raise failure

    def _charge(self, connection: Connection, size: int) -> None:
        denial = self._gatekeeper.charge(size)
        if denial:
            raise self.refuse(connection, denial)

    def _reuse(self, connection: Connection, idle: IdleLinks | None) -> Link | None:
        kept = idle.take(connection) if idle else None
        connection.is_reused = bool(kept)
        if kept:
            connection.link, connection.address = kept.link, kept.address
            self._require(connection)  # A rule against its address may have come since.
        return connection.link if kept else None

    async def _connect(
        self,
        connection: Connection,
        prepare: Callable[[Link], Awaitable[None]] | None,
        dial: Callable[[], Awaitable[Link]] | None,
    ) -> Link:
        link = connection.link = await (dial() if dial else self._dial(connection))
        if connection.parent and not connection.plain_http:
            await connection.parent.tunnel(link, connection.host, connection.port)
        if prepare:
            await prepare(link)
        return link

    @asynccontextmanager
    async def open(
        self,
        connection: Connection,
        prepare: Callable[[Link], Awaitable[None]] | None = None,
        dial: Callable[[], Awaitable[Link]] | None = None,
        idle: IdleLinks | None = None,
    ) -> AsyncIterator[Link]:
        """Judges, opens and logs a connection.

        Raises Refusal, with status 403 for a denial or 502 if the server cannot be reached.
        `prepare` runs on the new link, for example to start TLS. `dial` replaces the usual lookup,
        for a destination whose address only the host knows. With `idle`, a link is taken from there
        if it has one, and is put there afterwards if the block has set `connection.is_reusable`.
        """
        self._require(connection)
        connection.is_reusable = False
        if connection.via not in ("forward", "database"):
            connection.parent = self._proxies.parent_for(
                connection.host, connection.port, plain_http=connection.plain_http
            )
        self.live.add(connection)
        try:
            try:
                link = self._reuse(connection, idle) or await self._connect(
                    connection, prepare, dial
                )
            except OSError as error:
                reason = str(error.strerror or error) or "no answer in time"
                self._log(connection, "failed", reason)
                target = join_port(connection.host, connection.port)
                raise Refusal(502, f"Sandgate allows {target}, but it failed: {reason}") from None
            link.before_send = lambda size: self._charge(connection, size)
            try:
                yield link
            finally:
                self._log(connection, "allowed", connection.rule)
        finally:
            self.live.discard(connection)
            if connection.link and idle and connection.is_reusable:
                idle.put(connection, connection.link)
            elif connection.link:
                connection.link.close()
            connection.link = None

    @contextmanager
    def preparing(self, connection: Connection) -> Iterator[None]:
        """Counts a connection as live while its request is still being read, so it can be cut."""
        self.live.add(connection)
        try:
            yield
        finally:
            self.live.discard(connection)

    def cut(self, connection: Connection, denial: Deny) -> None:
        self.live.discard(connection)
        self._log(connection, "denied", f"cut: {denial.rule}", denial)
        if connection.task:
            connection.task.cancel()

    def enforce(self) -> None:
        """End the connections that the rules no longer allow, and log those that last."""
        for connection in list(self.live):
            verdict = self._gatekeeper.decide(connection)
            if isinstance(verdict, Deny):
                self.cut(connection, verdict)
            elif (
                connection.link
                and not connection.logged_as_open
                and time.time() - connection.started > _LOG_AS_OPEN_AFTER
            ):
                connection.logged_as_open = True
                self._log(connection, "open", connection.rule)
