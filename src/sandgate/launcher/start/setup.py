"""Runs the `setup` command, once for each workspace."""

from __future__ import annotations

import signal
from collections.abc import Callable

from msgspec import Struct

from sandgate import storage
from sandgate.git.commands import InsideGit
from sandgate.launcher.session import Session
from sandgate.protocol import control, frames
from sandgate.report import Reporter
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import kept_files

_KEPT_OUTPUT = 2000


class _SetupDone(Struct):
    command: str = ""


def _run(session: Session, command: str, show: Callable[[str], None]) -> tuple[int, str]:
    """Returns its exit code and the end of its output. It ends if the session does."""
    request = control.Run(["bash", "-c", f"exec >&2\n{command}"], session=session.info.session)
    said = ""
    with session.control.open(request) as sock:
        frames.feed(sock, b"")
        for kind, body in frames.read(sock):
            if kind == frames.EXIT:
                return frames.exit_code(body), said.strip()
            said = (said + body.decode(errors="replace"))[-_KEPT_OUTPUT:]
            show(said.strip().rpartition("\n")[2])
    raise frames.sandbox_ended()


def is_due(ws: Workspace, command: str) -> bool:
    done = storage.read_if_sound(ws.paths.setup_done, _SetupDone)
    return bool(command) and done != _SetupDone(command)


def run(session: Session, command: str, reporter: Reporter, *, skippable: bool) -> None:
    """If it is `skippable`, Ctrl-C ends only the setup, and not the command that waits for it."""
    try:
        with (
            reporter.progress("Running the setup command") as show,
            kept_files.made_by_setup(session.ws, InsideGit(session.control, session.ws.flag)),
        ):
            code, said = _run(session, command, show)
    except KeyboardInterrupt:
        session.tell(control.SendSignal(signal.SIGKILL.value))
        reporter.warn("`setup` was interrupted, and will run again at the next start")
        if skippable:
            return
        raise
    if code:
        reporter.warn(f"`setup` exited with {code}, and will run again next time:\n{said}")
    else:
        storage.write(session.ws.paths.setup_done, _SetupDone(command))
