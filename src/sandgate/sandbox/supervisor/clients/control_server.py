"""Listens on the control socket, through which clients reach the supervisor.

The socket is in the part of the workspace's state that no sandbox can see.
"""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable

from msgspec import Struct

from sandgate.base import logs, serialization
from sandgate.base.errors import SandboxError, SandgateError
from sandgate.gateway.transport.link import Link
from sandgate.sandbox.protocol import control
from sandgate.sandbox.protocol.runs import STOPPED
from sandgate.sandbox.supervisor.clients.commands import Commands
from sandgate.sandbox.supervisor.clients.session_host import SessionHost
from sandgate.sandbox.supervisor.clients.sessions import Client, Sessions
from sandgate.sandbox.supervisor.container import Container
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.reload.reloader import ConfigReloader
from sandgate.sandbox.supervisor.watchers.ports import PortWatch
from sandgate.workspace.model import Workspace, lock_all

_LOCK_TIMEOUT = 60


class ControlServer(Struct):
    ws: Workspace
    describe: Callable[[], control.SandboxInfo]
    ports: PortWatch
    after_users_command: Callable[[], None]
    container: Container
    sessions: Sessions
    session_host: SessionHost
    commands: Commands
    config: ConfigReloader
    lifetime: Lifetime
    _listener: socket.socket | None = None

    def open(self) -> None:
        path = self.ws.paths.control_socket
        path.unlink(missing_ok=True)
        listener = self._listener = socket.socket(socket.AF_UNIX)
        # Bind by the bare name, since the whole path may be too long for a socket. The socket's
        # folder is the supervisor's current folder.
        listener.bind(path.name)
        listener.listen(128)
        listener.setblocking(False)

        def accept() -> None:
            with logs.ignoring(OSError):
                self.admit(listener.accept()[0])

        asyncio.get_running_loop().add_reader(listener.fileno(), accept)

    def close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            self.ws.paths.control_socket.unlink(missing_ok=True)
            asyncio.get_running_loop().remove_reader(listener.fileno())
            listener.close()

    async def close_between_commands(self) -> None:
        """Close the socket under the workspace's lock.

        A command that holds the lock thus does not lose its sandbox halfway through its work.
        """
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while time.monotonic() < deadline:
            try:
                with lock_all(self.ws.repositories(), wait=False):
                    self.close()
                return
            except FileNotFoundError:  # The workspace has been removed.
                return
            except BlockingIOError:
                await asyncio.sleep(0.02)

    def admit(self, sock: socket.socket, first: control.Join | None = None) -> None:
        """Serve a connection.

        `first` is given for the client that asked for the start: its `Join` came inside `Start`.
        """
        self.lifetime.spawn(self._serve(Client(Link(sock)), first))

    async def _pong(self, request: control.Ping) -> control.Pong:
        has_files = self.container.has_files
        silent = request.inside and has_files and not await self.container.answers()
        return control.Pong(control.VERSION, starting=not has_files, silent=silent)

    async def _screen_text(self) -> str | None:
        for session in self.sessions:
            if session.recorder and session.screen:
                return await session.screen.text(*session.size)
        return None

    async def _answer(self, client: Client) -> None:
        try:
            request: control.FirstRequest = await client.receive(control.FirstRequest)
        except serialization.MALFORMED:
            raise SandboxError(
                "this sandbox was started by another version of Sandgate",
                f"run `sandgate stop{self.ws.flag}`; its work stays",
            ) from None
        match request:
            case control.Ping():
                await client.send(await self._pong(request))
            case control.Stop():
                self.lifetime.end(STOPPED)
            case control.Describe():
                if self.lifetime.ready.is_set():
                    await self.ports.look_briefly()
                await client.send(self.describe())
            case control.ReadScreen():
                await client.send(control.ScreenText(await self._screen_text()))
            case control.Reload(key_values):
                await self.config.reload(key_values)
                if self.config.problem:
                    raise self.config.problem
                await client.send(self.describe())
            case control.Run():
                await self.commands.serve(client.link, request)
                if request.as_user:
                    self.after_users_command()
            case control.Join():
                await self.session_host.serve(client, request, is_first=False)

    async def _serve(self, client: Client, first: control.Join | None) -> None:
        try:
            if first:
                await self.session_host.serve(client, first, is_first=True)
            else:
                await self._answer(client)
        except SandgateError as error:
            await client.send(control.Failure.of(error))
        except OSError:
            pass  # The client has gone.
        finally:
            client.link.close()
            if first:
                self.sessions.first_has_joined = True
            self.sessions.end_if_unused()
