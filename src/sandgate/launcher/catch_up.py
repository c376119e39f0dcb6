"""Gives an idle sandbox the original's new commits, where that takes no merge."""

from __future__ import annotations

from sandgate.errors import SandgateError
from sandgate.launcher import access
from sandgate.launcher.session import Session
from sandgate.report import Reporter
from sandgate.text import count
from sandgate.workspace.original import Original
from sandgate.workspace.transfer import pull


def catch_up(session: Session, reporter: Reporter) -> None:
    ws = session.ws
    try:
        if session.info.commands or not pull.is_behind(ws, Original.of(ws)):
            return
        with access.locked(ws) as running:
            pulled = pull.pull(ws, running, reporter, only_if_trivial=True)
    except SandgateError as error:
        reporter.note(f"the sandbox has not caught up with the original: {error.cause}")
        return
    if pulled.how == "skipped":
        reporter.note(f"the original has moved too; `agent-pull{ws.flag}` joins the two")
    elif pulled.commits:
        reporter.tell(f"Caught up with {ws.base}: {count(pulled.commits, 'commit')}.")
