"""The steps that apply the settings, rules and keys: at the start, and after each change."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec import Struct

from sandgate.agents import environment, instructions
from sandgate.backends.capabilities import engine_ports, refuse_engine_port
from sandgate.base import logs
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.config import certificates
from sandgate.config.addresses import DATABASE_PORT, MCP_PORT, Publish
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import sources
from sandgate.gateway.credentials.cache import CachedCredential
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.policy.gatekeeper import Gatekeeper
from sandgate.gateway.policy.rules import NetworkRules
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.gateway.transport.opened import Inspector
from sandgate.gateway.transport.ports import Publisher
from sandgate.gateway.transport.router import Router
from sandgate.git.commands import Runner
from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.databases import DatabaseAccess
from sandgate.sandbox.supervisor.mcp_access import McpAccess
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.services import throwaway
from sandgate.workspace import hidden
from sandgate.workspace.history import TransferHistory


class Config(Struct, frozen=True):
    loaded: LoadedSettings
    network: NetworkRules
    keys: Mapping[str, Key]
    key_values: Mapping[str, str]  # The values of the keys that a client has just read.

    @property
    def settings(self) -> Settings:
        return self.loaded.settings

    @property
    def opens_tls(self) -> bool:
        return self.network.policy.has_guarded_hosts or any(key.hosts for key in self.keys.values())


class ReloadStep(Protocol):
    async def apply(self, config: Config) -> None:
        """Apply as much of `config` as possible, and only then raise for a part that failed."""


def _origin_of(key: Key) -> tuple[object, ...]:
    return key.source, key.refresh, key.built_in, key.aws_profile, key.region


class KeysStep:
    """Gives the broker its keys, and the budget its limits.

    A key keeps its cached value for as long as its source stays the same.
    """

    def __init__(self, home: Home, live_keys: LiveKeys, budget: Budget) -> None:
        self._home = home
        self._budget = budget
        self._live_keys = live_keys

    def _source_for(self, key: Key, config: Config) -> CachedCredential:
        value, before = config.key_values.get(key.name), self._live_keys.keys.get(key.name)
        is_same = before and _origin_of(before) == _origin_of(key)
        if value is None and before and not before.revoked and is_same:
            return self._live_keys.sources[key.name]
        read = functools.partial(sources.read_key, key, self._home, config.settings)
        first = provider_of(key).credential_from(value) if value else None
        return CachedCredential(read, first, key.refresh)

    async def apply(self, config: Config) -> None:
        logs.protect(*config.key_values.values())
        limits = config.settings.limits
        self._budget.most_tokens, self._budget.most_usd = limits.tokens, limits.spend
        self._budget.own_prices = config.settings.prices
        usable = [key for key in config.keys.values() if not key.revoked]
        self._live_keys.update(
            config.keys, {key.name: self._source_for(key, config) for key in usable}
        )
        self._live_keys.certificates = tuple(
            map(str, certificates.extra(self._home, config.settings))
        )


class RulesStep:
    """Gives the gatekeeper its policy and the router its forwards, but never an engine's port."""

    def __init__(self, api_ports: tuple[int, ...], gatekeeper: Gatekeeper, router: Router) -> None:
        self._engine_ports = engine_ports(api_ports)
        self._gatekeeper = gatekeeper
        self._router = router

    async def apply(self, config: Config) -> None:
        policy, forwards = config.network.policy, config.network.forwards
        opened = {forward.port for forward in forwards.values()}
        opened |= {e.rule.port for e in policy.entries if e.action == "allow" and e.rule.port}
        closed = opened & self._engine_ports

        self._gatekeeper.policy = policy.closed_to(self._engine_ports)
        self._gatekeeper.egress_limit = config.settings.limits.egress
        self._router.outbound.enforce()
        self._router.set_forwards(
            {inside: forward for inside, forward in forwards.items() if forward.port not in closed}
        )
        for port in closed:
            refuse_engine_port(port, self._engine_ports)


class OwnServersStep:
    """Opens the ports of the database gateway and of the MCP servers on the host, or closes them."""

    def __init__(self, databases: DatabaseAccess, mcp: McpAccess, router: Router) -> None:
        self._databases = databases
        self._mcp = mcp
        self._router = router

    async def apply(self, config: Config) -> None:
        settings = self._databases.settings = self._mcp.settings = config.settings
        for port in (DATABASE_PORT, MCP_PORT):
            self._router.services.pop(port, None)
        if settings.databases.admin_url:
            self._router.services[DATABASE_PORT] = self._databases.serve_postgres
        if settings.databases.admin_url or any(each.is_on_host for each in settings.mcp.values()):
            self._router.services[MCP_PORT] = self._mcp.serve
        await self._mcp.end_servers()


class SandboxStep:
    """Sends the sandbox its files and the ports to listen on, and works out commands' variables."""

    def __init__(
        self, plan: StartPlan, relay: Relay, router: Router, warn: Callable[[str], None]
    ) -> None:
        self._plan = plan
        self._warn = warn
        self._relay = relay
        self._router = router
        self.variables: dict[str, str] = {}

    async def apply(self, config: Config) -> None:
        plan, settings, keys = self._plan, config.settings, config.keys
        service_ports = {service.name: service.port for service in plan.services}
        ws = plan.ws.reread()  # The workspace's base may have changed.
        history = TransferHistory.load(ws)
        text = instructions.write(
            ws,
            settings,
            config.network,
            keys,
            service_ports,
            plan.toolbox.instructions,
            [
                each.prefix + path
                for each in ws.repositories()
                for path in hidden.paths(TransferHistory.load(each))
            ],
            is_sparse=history.is_sparse,
            has_engine=bool(plan.engine),
            members=ws.read_members(),
        )
        made = environment.for_sandbox(
            plan.ws,
            config.loaded,
            plan.agent,
            keys,
            inherited=plan.image.variables | throwaway.exported(plan.services),
            preferences=plan.preferences,
            host=os.environ,
            instructions=text,
            tools=plan.toolbox.contribution,
            opens_tls=config.opens_tls,
        )
        self.variables = made.variables
        for warning in made.warnings:
            self._warn(warning)
        ports = [*self._router.services, *self._router.forwards]
        addresses = config.network.policy.loopback_targets()
        request = messages.Configure(made.files, ports, addresses, [*service_ports.values()])
        answer = await self._relay.ask(request, messages.Configured)
        if answer.busy:
            raise SandgateError(
                f"cannot forward {answer.busy[:10]}: something inside already listens there",
                "stop it, or forward from another port with INSIDE:PORT",
            )


class AuthorityStep:
    """Makes the sandbox trust the gateway's certificate authority, once any TLS is to be opened."""

    def __init__(self, opener: Inspector, runner: Runner) -> None:
        self._opener = opener
        self._runner = runner
        self._is_done = False

    async def apply(self, config: Config) -> None:
        if self._is_done or not config.opens_tls:
            return
        argv = [PYTHON, "-EsS", f"{PROGRAMS}/trust.py"]
        certificate = self._opener.authority.certificate
        result = await asyncio.to_thread(self._runner.run, argv, stdin=certificate)
        if result.code:
            raise SandgateError(f"the sandbox cannot trust its gateway: {result.message[-300:]}")
        self._is_done = True


class PublishStep:
    """Listens on the host for the published ports, and for the callbacks of logins."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self.callbacks: set[int] = set()

    async def apply(self, config: Config) -> None:
        callbacks = {port: Publish(port, port) for port in self.callbacks}
        self._publisher.update(config.network.published | callbacks)
