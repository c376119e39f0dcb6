"""Applies the settings, exceptions and keys to a running sandbox, at the start and on each change."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sandgate.config import load
from sandgate.config.addresses import DATABASE_PORT, MCP_PORT, Publish
from sandgate.credentials import keys
from sandgate.errors import SandgateError
from sandgate.gateway.log import Event
from sandgate.gateway.policy import rules
from sandgate.gateway.policy.hosts import Policy
from sandgate.gateway.transport.outbound import Outbound
from sandgate.gateway.transport.parent_proxy import Chain
from sandgate.gateway.transport.ports import Publisher
from sandgate.gateway.transport.router import Router
from sandgate.gateway.transport.tunnel import Stream
from sandgate.sandbox import agent_files, environment, instructions
from sandgate.sandbox.capabilities import is_engine_port, refuse_engine_port
from sandgate.sandbox.plan import Plan
from sandgate.sandbox.relay import Relay

_FIXED = ("mounts", "runtime", "image", "services", "profile", "workspace")


class Wiring:
    def __init__(
        self, plan: Plan, record: Callable[[Event], None], notify: Callable[[str], None]
    ) -> None:
        self.plan, self.loaded, self._notify = plan, plan.loaded, notify
        self.outbound = Outbound(record, Chain(os.environ), plan.ws.flag)
        self.router = Router(self.outbound, notify)
        self.relay = Relay(self.router.serve)
        self.publisher = Publisher(self.relay.dial, self._count)
        self.env: dict[str, str] = {}
        self.temporary: set[Publish] = set()  # For a login's callback.
        self.problem: SandgateError | None = None  # Why the files' latest state is not in force.
        self._stamps: list[object] = []
        self._fetching: set[asyncio.Task[None]] = set()
        self._changing = asyncio.Lock()

    def _count(self, size: int) -> None:
        self.outbound.sent += size
        if (limit := self.outbound.egress_limit) and self.outbound.sent > limit:
            raise ConnectionResetError

    @functools.cached_property
    def databases(self) -> Any:
        """Loaded only where it is used: the database driver and the MCP SDK are large."""
        from sandgate.services.postgres.served import Served

        return Served(self.plan.ws, lambda: self.loaded.settings, self.outbound, self._notify)

    async def _database(self, stream: Stream) -> None:
        await self.databases.gate(stream)

    async def _mcp(self, stream: Stream) -> None:
        await self.databases.mcp(stream)

    def _stamp(self) -> list[object]:
        def stamp(file: Path) -> object:
            try:
                status = os.stat(file)
            except OSError:
                return None
            return status.st_ino, status.st_mtime_ns, status.st_size

        return [stamp(file) for file in self._watched]

    @functools.cached_property
    def _watched(self) -> list[Path]:
        ws = self.plan.ws
        files = [*load.watched_files(ws.home, ws.original), keys.store_file(ws.home)]
        return [*files, *rules.exception_files(ws).values()]

    @property
    def warnings(self) -> list[str]:
        now, then = self.loaded.settings, self.plan.loaded.settings
        changed = [name for name in _FIXED if getattr(now, name) != getattr(then, name)]
        changed += ["limits"] if now.limits[:3] != then.limits[:3] else []
        restart = (
            f"the change to {', '.join(changed)} applies after `sandgate stop{self.plan.ws.flag}`"
        )
        return [*self.loaded.warnings, *([restart] if changed else [])]

    async def _fetch(self, key: keys.Key) -> None:
        """Outside the lock: a command may wait on an unlock, and must not hold up a revocation."""
        from sandgate.credentials import sources

        broker, home = self.router.broker, self.plan.ws.home
        try:
            value = await asyncio.to_thread(sources.fetch, key.source, home, self.loaded.settings)
        except SandgateError as error:
            self._notify(f"cannot get the key '{key.name}': {error.cause}")
        else:
            if broker.keys.get(key.name) == key:
                broker.values[key.name] = value

    async def keys_fetched(self) -> None:
        if self._fetching:
            await asyncio.wait(self._fetching)

    async def _apply(self, values: dict[str, str], *, first: bool) -> None:
        plan, ws, router = self.plan, self.plan.ws, self.router
        # Settings that have been broken meanwhile must not hold up a `deny` or a revocation.
        try:
            if not first and not ws.scratch:
                loaded = load.load(ws.home, ws.original)
                keys.named(ws.home, loaded.settings)
                self.loaded = loaded
        except SandgateError as error:
            self.problem = error
        settings, hosts = self.loaded.settings, plan.agent.hosts if plan.agent else ()
        network = rules.gather(ws, self.loaded, hosts, plan.package_sources)
        named = keys.named(ws.home, settings, settings_only=ws.scratch)
        changed = [key for name, key in named.items() if router.broker.keys.get(name) != key]
        router.broker.update(named)
        router.broker.values |= {
            n: v for n, v in values.items() if n in named and not named[n].revoked
        }
        for key in changed:
            if not (first or key.revoked or key.name in router.broker.values):
                self._fetching.add(task := asyncio.create_task(self._fetch(key)))
                task.add_done_callback(self._fetching.discard)
        router.broker.certificates = tuple(map(str, settings.image.ca_certs))
        opened = [forward.port for forward in network.forwards.values()]
        opened += [
            e.rule.port for e in network.policy.entries if e.action == "allow" and e.rule.port
        ]
        closed = {port for port in opened if is_engine_port(port, plan.engine_ports)}
        entries = (
            e for e in network.policy.entries if e.action == "deny" or e.rule.port not in closed
        )
        self.outbound.policy = Policy(entries, is_open=network.policy.is_open)
        self.outbound.egress_limit = settings.limits.egress
        self.outbound.enforce()
        router.set_forwards({n: f for n, f in network.forwards.items() if f.port not in closed})
        for port, handler in ((DATABASE_PORT, self._database), (MCP_PORT, self._mcp)):
            router.services.pop(port, None)
            if settings.databases.admin_url:
                router.services[port] = handler
        inherited = plan.image_env | plan.service_env
        self.env = environment.for_commands(ws, settings, plan.agent, named, inherited)
        text = instructions.write(ws, settings, network, named, plan.services)
        files = agent_files.live(settings, named, plan.identity, ws.inside, text)
        answer = await self.relay.ask(
            "configure", files=files, ports=[*router.services, *router.forwards]
        )
        self.publisher.update(network.published | {port.inside: port for port in self.temporary})
        for port in closed:
            refuse_engine_port(port, plan.engine_ports)
        if busy := answer.get("busy"):
            raise SandgateError(
                f"cannot forward {str(busy)[:80]}: something inside already listens there",
                "stop it, or forward from another port with INSIDE:PORT",
            )

    async def refresh(self, values: dict[str, str] | None = None) -> None:
        """Does nothing unless a file has changed, or `values` is given."""
        async with self._changing:
            stamps, first = self._stamp(), not self._stamps
            if stamps == self._stamps and values is None:
                return
            self._stamps, self.problem = stamps, None
            try:
                await self._apply(values or {}, first=first)
            except SandgateError as error:
                self.problem = self.problem or error
            except OSError:
                self._stamps = [None]  # So that the next look tries again.
                raise
            if self.problem and not first:
                self._notify(f"a change is not in force: {self.problem.cause}")
