"""requests: what agents were refused or have asked for."""

from __future__ import annotations

import os
import select
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer

from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.base.text import count, printable
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import say
from sandgate.operations.access import requests
from sandgate.operations.access.requests import Pending, PendingRequests
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace

_PAUSE = 0.2
_KEYS = "y allow, r allow read-only, n deny, s skip, q quit"
_ANSWER_BY_KEY: dict[bytes, requests.Answer] = {b"y": "allow", b"r": "read-only", b"n": "deny"}
_CONFIRMATION_BY_KEY = {
    b"y": "Allowed.",
    b"r": "Allowed, read-only.",
    b"n": "Denied.",
    b"s": "Skipped.",
}


def _as_json(each: Pending) -> Json:
    request = each.request
    return {
        "project": each.ws.original.name,
        "workspace": each.ws.name,
        "host": request.host,
        "port": request.port,
        "repository": request.repository,
        "count": request.count,
        "reason": request.reason,
        "caution": each.caution or None,
    }


def _show(found: PendingRequests) -> None:
    rows = [
        [
            each.ws.original.name,
            each.ws.name,
            each.target,
            each.request.count,
            each.request.reason,
        ]
        for each in found.pending
    ]
    if rows:
        output.table(("PROJECT", "WORKSPACE", "HOST", "COUNT", "THE AGENT'S REASON"), rows)
        say("These stay refused until you run `sandgate allow HOST` in that project.")
        say("`sandgate requests --watch` asks you about each.")
    else:
        say("No requests.")
    if found.dropped:
        say(
            f"{count(found.dropped, 'more name')} found no room; `sandgate net log --denied` has all."
        )


@contextmanager
def _reading_single_keys() -> Iterator[None]:
    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _read_key() -> bytes:
    """Read one key, or return b"" after a short wait. `q` or the end of input ends the command."""
    key = (os.read(0, 1) or b"q").lower() if select.select([0], [], [], _PAUSE)[0] else b""
    if key == b"q":
        raise typer.Exit
    return key


def _pause(*, asks: bool) -> None:
    if asks:
        _read_key()
    else:
        time.sleep(_PAUSE)


def _announce(each: Pending) -> None:
    say(each.summary, style="bold")
    if each.request.reason:
        say(printable(each.request.reason), "  The agent says: ")


def _ask(here: Context, each: Pending) -> None:
    """Ask about one request until it is answered or no longer open, even if others arrive."""
    time.sleep(requests.TIME_TO_READ)
    termios.tcflush(0, termios.TCIFLUSH)
    say(f"[{_KEYS}]", "  ")
    while (key := _read_key()) not in _CONFIRMATION_BY_KEY:
        if each.identity not in (
            other.identity for other in requests.listing(here, each.ws).pending
        ):
            say("It is no longer open.", "  ")
            return
    try:
        if key in _ANSWER_BY_KEY:
            requests.answer(here, each, _ANSWER_BY_KEY[key])
        say(_CONFIRMATION_BY_KEY[key], "  ")
    except SandgateError as error:
        output.error(error.cause, error.hint)


def _watch(here: Context, only: Workspace | None, *, as_json: bool) -> None:
    asks, shown = output.can_ask() and not as_json, set[tuple[str, str, int]]()
    with requests.watching(here, only), _reading_single_keys() if asks else nullcontext():
        say("Watching. Meanwhile, a refused connection waits up to 25 seconds for your answer.")
        while True:
            pending = requests.listing(here, only).pending
            shown &= {each.identity for each in pending}
            new = [each for each in pending if each.identity not in shown]
            if not new:
                _pause(asks=asks)
                continue
            # The newest comes first, since its connection may still be held open for an answer.
            latest = max(new, key=lambda each: each.request.time)
            shown.add(latest.identity)
            if as_json:
                output.show_json(_as_json(latest), line=True)
            else:
                _announce(latest)
            if asks:
                _ask(here, latest)


def requests_command(
    watch: Annotated[
        bool, typer.Option("--watch", help="Hold refused connections, and answer with one key.")
    ] = False,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """List the hosts that agents were refused or have asked for, in every project.

    Example: sandgate requests --watch
    """
    here = context()
    only = here.workspace(workspace) if workspace else None
    if watch:
        _watch(here, only, as_json=as_json)
    elif as_json:
        found = requests.listing(here, only)
        output.show_json({"requests": [*map(_as_json, found.pending)], "dropped": found.dropped})
    else:
        _show(requests.listing(here, only))
