"""Types the agenda's prompts into an interactive agent's screen.

An agent's hooks say when its turn is over, but not when it shows a menu or a first-run dialog, or
when the user has begun a prompt of their own. So the typist first types a probe, a character that
answers no dialog, and goes on only if that appears alone in the agent's input box.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Callable
from enum import Enum, auto

from sandgate.base import logs
from sandgate.base.paths import WorkspacePaths
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.agenda import Prompt
from sandgate.sandbox.supervisor.clients.runs import RunRecorder
from sandgate.sandbox.supervisor.clients.screen import Screen
from sandgate.sandbox.supervisor.clients.sessions import ClientSession

_PROBES = "¤¶‡¦"
# Most menus and dialogs say in their last rows how to leave them. Those get no probe.
_WAY_OUT = re.compile(r"\besc\b.{0,12}\b(cancel|back|close|exit)\b", re.IGNORECASE)
_FOOTER_ROWS = 3
_BACKSPACE, _ENTER = b"\x7f", b"\r"
_PAUSE = 0.2
_ECHO_TIMEOUT = 3
_USERS_PAUSE = 2  # The user must have stopped typing for this many seconds.
_PROBE_AGAIN_AFTER = 10  # If the screen has not changed since a probe failed.
# An agent that is starting may show its input box for a moment, and then a dialog. So its screen
# must stand still first, unless it is still changing after the longest start.
_SETTLING, _LONGEST_START = 1.5, 20
_BEFORE_ENTER = 0.4  # Agents take an Enter that closely follows another key for part of a paste.
_MOST_LEFT_PROBES = _MOST_ENTERS = 3


class _Cursor(Enum):
    """Where the agent puts what is typed."""

    IN_EMPTY_BOX = auto()
    IN_OTHER_TEXT = auto()  # A draft, or a field of a menu.
    NOWHERE = auto()


def _shows_dialog(shown: str) -> bool:
    rows = [row for row in shown.split("\n") if row.strip()]
    return any(map(_WAY_OUT.search, rows[-_FOOTER_ROWS:]))


class _Typing:
    """The typing of one prompt."""

    def __init__(
        self,
        session: ClientSession,
        screen: Screen,
        recorder: RunRecorder,
        prompt: Prompt,
        input_box: str,
    ) -> None:
        from sandgate.sandbox.supervisor.clients.screen_text import LiveText  # It is slow to load.

        self.prompt = prompt
        self._session, self._screen, self._recorder = session, screen, recorder
        self._input_box = input_box
        self._text = LiveText(screen.replayed)
        screen.on_output = self._text.add
        self._probe = ""
        self._tried_on, self._tried_at = "", 0.0
        self._seen = ""
        self._began = self._changed_at = time.monotonic()
        self._is_pasted = self._is_entered = False

    async def _look(self) -> str:
        return await self._text.read(*self._session.size)

    async def _wait_for(self, is_wanted: Callable[[str], bool]) -> str:
        """The screen once it is as wanted, or as it is when the time is up."""
        deadline = time.monotonic() + _ECHO_TIMEOUT
        while not is_wanted(shown := await self._look()) and time.monotonic() < deadline:
            await asyncio.sleep(0.03)
        return shown

    async def _erase_probes(self) -> bool:
        """Returns whether none is left. A busy agent may show one long after it was typed."""
        for _ in range(_MOST_LEFT_PROBES):
            before = await self._look()
            if self._probe not in before:
                return True
            await self._screen.type(_BACKSPACE)
            await self._wait_for(lambda shown: self._probe not in shown)
        return False

    async def _find_cursor(self) -> _Cursor:
        """Type the probe, see where it appears, and erase it."""
        if await self._erase_probes():
            await self._screen.type(self._probe.encode())
            await self._wait_for(lambda now: self._probe in now)
            await asyncio.sleep(0.1)  # The rest of that frame may still be on its way.
            shown = await self._look()
            takes_text = self._probe in shown and not _shows_dialog(shown)
            if await self._erase_probes() and takes_text and self._is_agent_idle:
                empty_box = self._input_box.replace("PROBE", self._probe)
                is_alone = re.search(empty_box, shown, re.MULTILINE)
                return _Cursor.IN_EMPTY_BOX if is_alone else _Cursor.IN_OTHER_TEXT
        return _Cursor.NOWHERE

    @property
    def _is_agent_idle(self) -> bool:
        run = self._recorder.run
        return run.activity == "done" or run.active_at is None

    async def _is_worth_trying(self) -> bool:
        now = time.monotonic()
        if not self._is_agent_idle or now - self._screen.user_typed_at < _USERS_PAUSE:
            return False
        shown = await self._look()
        if shown != self._seen or not self._text.takes_pastes:
            self._seen, self._changed_at = shown, now
        is_new = self._recorder.run.active_at is None and now - self._began < _LONGEST_START
        if is_new and now - self._changed_at < _SETTLING:
            return False
        unused = (probe for probe in _PROBES if probe not in shown + self.prompt.text)
        self._probe = self._probe or next(unused, _PROBES[0])
        is_unchanged = shown == self._tried_on and now - self._tried_at < _PROBE_AGAIN_AFTER
        return self._text.takes_pastes and not is_unchanged and not _shows_dialog(shown)

    async def _paste(self) -> None:
        self._recorder.offer(self.prompt.id)
        # The space ends any `@file` that the agent would offer to complete.
        await self._screen.type(f"\x1b[200~{self.prompt.text} \x1b[201~".encode(errors="replace"))
        self._is_pasted = True
        await asyncio.sleep(_BEFORE_ENTER)

    async def _press_enter(self) -> None:
        """Press it again only if the agent has shown no sign of it at all."""
        for _ in range(_MOST_ENTERS):
            await asyncio.sleep(_BEFORE_ENTER)
            before = await self._look()
            if not self._is_agent_idle or _shows_dialog(before):
                return
            await self._screen.type(_ENTER)
            self._is_entered = True
            if await self._wait_for(before.__ne__) != before:
                return

    async def go_on(self) -> None:
        """Take the typing as far as the agent's screen allows now."""
        if self._is_entered or not await self._is_worth_trying():
            return
        async with self._screen.keyboard:
            cursor = await self._find_cursor()
            if cursor is _Cursor.IN_EMPTY_BOX:  # Even after a paste: a dialog may have dropped it.
                await self._paste()
                # A second probe shows that the paste has been read, and that no dialog has opened.
                cursor = await self._find_cursor()
            if cursor is _Cursor.IN_OTHER_TEXT and self._is_pasted:
                await self._press_enter()
        self._tried_on, self._tried_at = await self._look(), time.monotonic()


async def keep_typing(paths: WorkspacePaths, session: ClientSession, input_box: str) -> None:
    """Type each prompt in turn, until the session's agent has ended."""
    recorder, typing = session.recorder, None
    assert recorder
    while not recorder.run.finished:
        await asyncio.sleep(_PAUSE)
        screen = session.screen
        if not screen or not recorder.run.activity:
            continue
        prompt = agenda.read(paths).next_prompt
        if not prompt:
            typing = screen.on_output = None
            continue
        if not typing or typing.prompt != prompt:
            typing = _Typing(session, screen, recorder, prompt, input_box)
        with logs.ignoring(OSError):  # The agent has ended, and the prompt stays on the agenda.
            await typing.go_on()
