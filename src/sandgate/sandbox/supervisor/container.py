"""The supervisor's view of the container: prepares it, checks on it, and finds why it ended."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import Future

from sandgate.agents.base import Agent
from sandgate.backends.base import OUT_OF_MEMORY, Instance
from sandgate.base import logs
from sandgate.base.container_paths import AGENT_VOLUME, ENGINE_SOCKETS, HOME, WORKSPACES
from sandgate.base.errors import SandboxError, SandgateError
from sandgate.base.report import Reporter
from sandgate.base.units import show_size
from sandgate.gateway.transport.tunnel import PING, SYN
from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.protocol.runs import Ending
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import TICK, Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.workspace.sync.agent_report import own_git_dir

_REMOTE_SILENCE = 20  # Seconds after which either end of a remote tunnel gives up.
_PING_TIMEOUT = (2, 6)
_LONG_TIMEOUT = 20
_ISOLATION_PAUSE = 30


def out_of_memory(limit: int | None) -> str:
    return f"a process ran out of memory and was killed (limit {show_size(limit or 0)})"


class Container:
    def __init__(
        self, plan: StartPlan, starting: Future[Instance], relay: Relay, events: Events
    ) -> None:
        self._plan = plan
        self._starting = starting
        self._relay = relay
        self._events = events
        self.has_files = False
        self._connected = asyncio.Event()

    def _preparation(self) -> messages.Prepare:
        plan, ws = self._plan, self._plan.ws
        agent = plan.agent or Agent()
        seed_links = {**agent.seed_links, **plan.toolbox.contribution.seed_links}
        targets = {found.target for found in plan.spec.volumes}
        return messages.Prepare(
            version=messages.VERSION,
            workspace=ws.inside,
            volumes=[path for path in (HOME, AGENT_VOLUME, WORKSPACES) if path in targets],
            disposable=[own_git_dir(each) for each in ws.repositories()],
            folder_links=plan.folder_links,
            file_links=plan.file_links,
            seeds={f"{HOME}/{path}": text for path, text in agent.seeds.items()},
            seed_links={f"{HOME}/{path}": target for path, target in seed_links.items()},
            watchdog=_REMOTE_SILENCE if plan.backend.endpoint.remote else 0,
            engine_sockets=ENGINE_SOCKETS if plan.engine else None,
        )

    def _require_writable(self, unwritable: list[str]) -> None:
        if unwritable:
            user = self._plan.spec.user[0]
            raise SandboxError(
                f"the sandbox's user, {user}, cannot write to its volume at {unwritable[0]}",
                "check the engine's disk; `sandgate doctor` may say more",
            )

    async def prepare(self, reporter: Reporter) -> messages.Prepared:
        instance = await asyncio.wrap_future(self._starting)
        await self._relay.connect(instance.attach())
        self._connected.set()
        answer = await self._relay.ask(self._preparation(), messages.Prepared)
        if answer.version != messages.VERSION:
            raise SandboxError(
                f"the image {self._plan.spec.image} is from another version of Sandgate",
                "run `sandgate build --update`",
            )
        if answer.unwritable:
            # The volumes may have been filled when the sandbox ran as another user.
            with reporter.progress(
                f"Giving the sandbox's volumes to user {self._plan.spec.user[0]}"
            ):
                await asyncio.to_thread(self._plan.chown_volumes)
            answer = await self._relay.ask(self._preparation(), messages.Prepared)
        self._require_writable(answer.unwritable)
        for problem in answer.problems:
            self._events.warn(f"part of the sandbox could not be set up: {problem}")
        if answer.no_names:
            self._events.warn(f"inside, names resolve only through the proxy: {answer.no_names}")
        return answer

    async def answers(self, *, patiently: bool = False) -> bool:
        """Whether the relay answers a ping, or has ended. False means that it hangs.

        An agent can suspend the relay, so a silent relay is woken and asked again. `patiently` adds
        a long last try, for when no user is waiting and the sandbox may only be slow.
        """
        extra = [_LONG_TIMEOUT] if patiently else []
        for timeout in (*_PING_TIMEOUT, *extra):
            try:
                async with asyncio.timeout(timeout):
                    await self._relay.tell(messages.Ping())
            except TimeoutError:
                with logs.ignoring(SandgateError):
                    await asyncio.to_thread(self._starting.result().resume_relay)
                continue
            except (OSError, SandgateError):  # The relay has ended, so it does not hang.
                pass
            return True
        return False

    async def keep_pinging(self) -> None:
        """Ping a relay on a remote engine, and close the tunnel if the relay stays silent.

        A connection to a remote engine can drop without either end being told.
        """
        await self._connected.wait()
        heard_at = time.monotonic()
        while self._plan.backend.endpoint.remote:
            await asyncio.sleep(TICK)
            if self._relay.heard or self._relay.is_starting:
                heard_at = time.monotonic()
            self._relay.heard = False
            self._relay.send(PING, SYN, 0, 0)
            if time.monotonic() - heard_at > _REMOTE_SILENCE:
                self._relay.close("")

    async def keep_isolated(self, lifetime: Lifetime) -> None:
        """On a cluster, end the sandbox if its network may no longer be closed.

        Other people can change the cluster's rules that close it. The sandbox is also ended if the
        check itself fails three times in a row.
        """
        failures = 0
        while self._plan.backend.endpoint.cluster:
            await asyncio.sleep(_ISOLATION_PAUSE)
            try:
                breach, failures = await asyncio.to_thread(self._starting.result().breach), 0
            except SandgateError as error:
                failures += 1
                breach = error.cause if failures > 2 else ""
            if breach:
                cause = (
                    f"the sandbox was stopped, since its network may no longer be closed: {breach}"
                )
                lifetime.end(Ending(cause, "its work is kept; see `sandgate doctor`"))

    def _out_of_memory(self) -> Ending:
        cause = out_of_memory(self._plan.spec.limits.memory)
        return Ending(cause, "its work is kept; raise limits.memory")

    def why_closed(self) -> Ending:
        """Find out why the tunnel has closed. This may block, since it may ask the engine."""
        endpoint, violation = self._plan.backend.endpoint, self._relay.closed.result()
        if violation:
            return Ending(violation, "it was stopped; its work is kept")
        ending = self._starting.result().ending()
        if ending == OUT_OF_MEMORY:
            return self._out_of_memory()
        if ending:
            return Ending(
                f"the sandbox stopped: {ending}", "its work is kept, and the next start finds it"
            )
        if endpoint.remote:
            cause = f"the connection to {endpoint.url} dropped, so the sandbox stopped"
            return Ending(cause, "its work is kept on the engine, and the next start finds it")
        with logs.ignoring(SandgateError):
            if self._starting.result().exit_reason() == "out of memory":
                return self._out_of_memory()
        stderr = self._relay.stderr_tail.decode(errors="replace").strip()
        cause = "the sandbox's container ended"
        hint = self._plan.backend.advice_about(stderr) or "its work is kept"
        return Ending(f"{cause}: {stderr}" if stderr else cause, hint)
