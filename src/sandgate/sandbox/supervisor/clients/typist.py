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
from typing import TYPE_CHECKING

from sandgate.base import logs
from sandgate.base.paths import WorkspacePaths
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.agenda import Prompt
from sandgate.sandbox.supervisor.clients.runs import RunRecorder
from sandgate.sandbox.supervisor.clients.screen import Screen
from sandgate.sandbox.supervisor.clients.sessions import ClientSession

if TYPE_CHECKING:
    from sandgate.sandbox.supervisor.clients.screen_text import LiveText

_PROBES = "¤¶‡¦"
_BACKSPACE, _ENTER = b"\x7f", b"\r"
_PAUSE = 0.2
_ECHO_TIMEOUT = 3
_USERS_PAUSE = 2  # The user must have stopped typing for this many seconds.
_PROBE_AGAIN_AFTER = 10  # If the screen has not changed since a probe failed.
_BEFORE_ENTER = 0.4  # Agents take an Enter that closely follows another key for part of a paste.
_MOST_LEFT_PROBES = _MOST_ENTERS = 3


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
        self._text: LiveText = LiveText(screen.replayed)
        screen.on_output = self._text.add
        self._probe = ""
        self._failed_on, self._failed_at = "", 0.0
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

    async def _probe_shows_in(self, pattern: str) -> bool:
        """Whether the screen matches `pattern` while the probe is typed. It is then erased."""
        wanted = re.compile(pattern.replace("PROBE", self._probe), re.MULTILINE)
        if await self._erase_probes():
            await self._screen.type(self._probe.encode())
            await self._wait_for(lambda shown: self._probe in shown)
            await asyncio.sleep(0.1)  # The rest of that frame may still be on its way.
            matches = wanted.search(await self._look())
            if await self._erase_probes() and matches and self._is_agent_idle:
                return True
        self._failed_on, self._failed_at = await self._look(), time.monotonic()
        return False

    @property
    def _is_agent_idle(self) -> bool:
        run = self._recorder.run
        return run.activity == "done" or run.active_at is None

    async def _is_worth_trying(self) -> bool:
        now = time.monotonic()
        if not self._is_agent_idle or now - self._screen.user_typed_at < _USERS_PAUSE:
            return False
        shown = await self._look()
        unused = (probe for probe in _PROBES if probe not in shown + self.prompt.text)
        self._probe = self._probe or next(unused, _PROBES[0])
        is_unchanged = shown == self._failed_on and now - self._failed_at < _PROBE_AGAIN_AFTER
        return self._text.takes_pastes and not is_unchanged

    async def _press_enter(self) -> None:
        """Press it again only if the agent has shown no sign of it at all."""
        for _ in range(_MOST_ENTERS):
            await asyncio.sleep(_BEFORE_ENTER)
            before = await self._look()
            if not self._is_agent_idle:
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
            if not self._is_pasted and await self._probe_shows_in(self._input_box):
                self._recorder.offer(self.prompt.id)
                # The space ends any `@file` that the agent would offer to complete.
                pasted = f"\x1b[200~{self.prompt.text} \x1b[201~"
                await self._screen.type(pasted.encode(errors="replace"))
                self._is_pasted = True
                await asyncio.sleep(_BEFORE_ENTER)
            # This second probe shows that the paste has been read, and that no dialog has opened.
            if self._is_pasted and await self._probe_shows_in("PROBE"):
                await self._press_enter()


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
