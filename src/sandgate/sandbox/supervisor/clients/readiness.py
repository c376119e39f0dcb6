"""The steps of a start that follow the container's: services, files, `setup` and `on_start`.

Each step runs when the first client needs it, and that client shows its progress.
"""

from __future__ import annotations

import asyncio
import shlex
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from sandgate.base import background
from sandgate.base.container_paths import ON_START_LOG, OWN
from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.git.commands import Runner
from sandgate.sandbox.protocol import control, frames
from sandgate.sandbox.protocol.control import Purpose
from sandgate.sandbox.protocol.relay import ControlCommand
from sandgate.sandbox.start import copies, services, setup
from sandgate.sandbox.start.installing import Installer
from sandgate.sandbox.start.plan import StartPlan
from sandgate.sandbox.supervisor.clients.commands import Commands, CommandsIn
from sandgate.sandbox.supervisor.clients.saved_system import SavedSystem
from sandgate.sandbox.supervisor.clients.sessions import ClientSession, Sessions
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.sandbox.supervisor.watchers.ports import PortWatch
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace

_KEPT_OUTPUT = 2000
# The output goes to a file, so that a server which is left in the background can go on writing.
_LOGGED = f"""
mkdir -p "$(dirname {ON_START_LOG})"; : >{ON_START_LOG}
bash -c {{script}} >>{ON_START_LOG} 2>&1 &
{OWN}/tail -f -c +1 -s 0.02 --pid $! {ON_START_LOG}
wait $!
"""


class Readiness:
    def __init__(
        self,
        plan: StartPlan,
        config: ConfigReloader,
        commands: Commands,
        sessions: Sessions,
        system: SavedSystem,
        ports: PortWatch,
    ) -> None:
        self._plan, self._ws = plan, plan.ws
        self._config = config
        self._commands = commands
        self._sessions = sessions
        self._system = system
        self._ports = ports
        self._one_at_a_time = asyncio.Lock()
        self._needs_services = bool(plan.services)
        self._needs_files = True
        self._needs_setup = True  # A `setup` that fails is not tried again for each command.
        self._is_untouched = False  # Whether `setup` will be the first command in this workspace.
        self._has_tried_on_start = self._has_run_on_start = False
        setup.forget_if_lost_with_services(plan.ws, plan.loaded.settings)

    @property
    def _setup(self) -> str:
        return self._plan.image_setup + self._config.settings.setup

    @property
    def _lacks_on_start(self) -> bool:
        is_possible = self._config.settings.on_start and not self._needs_services
        return bool(is_possible and not self._has_run_on_start)

    def _unfinished_step(self) -> str | None:
        if setup.is_due(self._ws, self._setup):
            return "setup"
        return "on_start" if self._lacks_on_start else None

    @contextmanager
    def _locked(self, ws: Workspace) -> Iterator[Runner]:
        with ws.lock():
            yield CommandsIn(self._commands, ws)

    def _apply_new_hide(self, ws: Workspace, purpose: Purpose, command: Reporter) -> None:
        """Apply changed `hide` rules.

        Rules that need a rebuild are refused: the sandbox is running.
        """
        # Imported late, since the rules seldom change.
        from sandgate.workspace.lifecycle import rebuild

        try:
            with self._locked(ws):
                hide = self._config.settings_of(ws).hide
                rebuild.apply_hide(ws.reread(), hide, command, running=True)
        except SandgateError as error:
            if not purpose.tolerates_failures:
                raise
            command.warn(error.cause)

    def _give_files(self, command: Reporter) -> None:
        from sandgate.workspace.transfer import pull  # It is slow to load.

        ws, settings = self._ws.reread(), self._config.settings
        setup.give_downloads(ws, self._commands)
        is_idle = len(self._sessions) == 1
        if is_idle and not ws.scratch and (settings.copy or setup.is_due(ws, self._setup)):
            for each in ws.repositories():
                pull.catch_up(each, self._locked(each), command)
        copies.give(ws, self._commands, settings, command)

    def _install_adapters(self, command: Reporter) -> None:
        """For an editor that joins a sandbox which was started for something else."""
        plan = self._plan
        if plan.backend.endpoint.cluster:  # A pod's add-ons are built into its image.
            raise SandgateError(
                "this pod lacks the adapter for an editor", f"run `sandgate stop{plan.ws.flag}`"
            )
        Installer(plan.ws.home, plan.backend, command).adapters(plan.recipe)

    async def get_ready(
        self, session: ClientSession, purpose: Purpose, command: Reporter
    ) -> control.Ready:
        async with self._one_at_a_time:
            ws, settings = self._ws, self._config.settings
            was_untouched = ws.paths.untouched.exists()
            # For the client that asked for the start, `preflight` has already applied `hide`.
            checks_hide = not session.is_first and purpose is not Purpose.LOOK
            for each in ws.repositories():
                each.paths.untouched.unlink(missing_ok=True)
                hide = self._config.settings_of(each).hide
                if checks_hide and not TransferHistory.load(each).follows(hide):
                    await background.run(partial(self._apply_new_hide, each, purpose, command))
            agent, is_new_purpose = self._plan.agent, purpose is not self._plan.purpose
            if purpose is Purpose.EDITOR and is_new_purpose and agent and agent.adapter:
                await background.run(partial(self._install_adapters, command))
            if purpose.needs_services and self._needs_services:
                await background.run(partial(services.start, self._plan, self._commands, command))
                self._needs_services = False
            if not purpose.needs_setup:
                return control.Ready(needs_setup=False)
            if self._system.needs_restoring:
                await background.run(partial(self._system.restore, command))
            if self._needs_files and (
                self._setup or settings.copy or setup.has_downloads_to_get(ws)
            ):
                await background.run(partial(self._give_files, command))
            self._needs_files = False
            self._needs_setup &= setup.is_due(ws, self._setup)
            self._is_untouched = was_untouched and self._needs_setup
            needs_on_start = self._lacks_on_start and not self._has_tried_on_start
            return control.Ready(self._needs_setup or needs_on_start, self._unfinished_step())

    def _execute(
        self, session: ClientSession, script: str, show: Callable[[str], None]
    ) -> tuple[int, str] | None:
        """Run a script as a command of the session, so that both end together."""
        request, output = (
            control.Run(["bash", "-c", f"exec >&2\n{script}"], session=session.name),
            "",
        )
        if session.skips_setup:
            return None
        with self._commands.open(request) as sock:
            frames.feed(sock, b"")
            for kind, body in frames.read(sock):
                if kind == frames.EXIT:
                    return None if session.skips_setup else (frames.exit_code(body), output.strip())
                output = (output + body.decode(errors="replace"))[-_KEPT_OUTPUT:]
                show(output.strip().rpartition("\n")[2])
        raise frames.sandbox_ended()

    async def _run_setup(self, session: ClientSession, script: str, command: Reporter) -> None:
        is_untouched, self._is_untouched = self._is_untouched, False
        loop, has_services = asyncio.get_running_loop(), bool(self._plan.services)
        before = await self._ports.connections_to_services() if has_services else None

        def has_used_services() -> bool | None:
            if before is None or self._needs_services:
                return None
            counting = self._ports.connections_to_services()
            return asyncio.run_coroutine_threadsafe(counting, loop).result() != before

        await background.run(
            lambda: setup.run(
                self._ws.reread(),
                self._commands,
                script,
                partial(self._execute, session, script),
                command,
                is_untouched=is_untouched,
                has_used_services=has_used_services,
            )
        )

    def _run_on_start(self, session: ClientSession, command: Reporter) -> None:
        script = _LOGGED.format(script=shlex.quote(self._config.settings.on_start))
        with command.progress("Running `on_start`") as show:
            ended = self._execute(session, script, show)
        if ended and ended[0]:
            command.warn(f"`on_start` exited with {ended[0]}:\n{ended[1]}")
        self._has_run_on_start = bool(ended and not ended[0])

    async def run_setup(self, session: ClientSession, command: Reporter) -> control.Ready:
        """Run `setup` if it is due, and then `on_start`, which may need what that installs."""
        async with self._one_at_a_time:
            script = self._setup
            if setup.is_due(self._ws, script):
                await self._run_setup(session, script, command)
            self._needs_setup = False
            if self._lacks_on_start and not setup.is_due(self._ws, script):
                await background.run(partial(self._run_on_start, session, command))
            self._has_tried_on_start = not self._needs_services
            return control.Ready(needs_setup=False, unfinished_step=self._unfinished_step())

    async def skip_setup(self, session: ClientSession) -> None:
        session.skips_setup = True
        await self._commands.send_control(ControlCommand.signal(session.name, signal.SIGKILL.value))
