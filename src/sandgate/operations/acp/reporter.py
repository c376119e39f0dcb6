"""Shows Sandgate's own messages, progress and questions in the editor."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandgate.base import logs
from sandgate.base.report import Reporter
from sandgate.operations.acp.editor import Conversation

_SLOW = 2  # Seconds after which a step is worth showing.
_BETWEEN_UPDATES = 0.5


class EditorReporter(Reporter):
    """Any thread may call it. It cannot ask, since some editors answer questions by themselves."""

    def __init__(self, log: Reporter) -> None:
        self._log = log  # Editors keep what an agent writes to stderr.
        self._loop = asyncio.get_running_loop()
        self._said: set[str] = set()
        self.conversation: Conversation | None = None  # The one that the user has used last.
        self.needs_editor = asyncio.Event()  # There is something that must not wait for the agent.

    def _in_conversation(self, show: Callable[[Conversation], object]) -> None:
        with logs.ignoring(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(lambda: self.conversation and show(self.conversation))

    def turn_to(self, conversation: Conversation | None) -> None:
        self.conversation = conversation
        self._said.clear()

    def tell(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._log.tell(message)
            self._in_conversation(lambda shown: shown.say(message))

    note = warn = tell

    def summary(self, title: str, detail: str) -> None:
        self._in_conversation(lambda shown: shown.show_step(title, "completed", detail))

    async def _show_progress(self, title: str, latest: list[str], outcome: list[str]) -> None:
        began, step, shown = time.monotonic(), "", self.conversation
        while not outcome:
            if shown and (seconds := time.monotonic() - began) > _SLOW:
                self.needs_editor.set()
                step = shown.show_step(f"{title} ({seconds:.0f}s)", "in_progress", latest[0], step)
            await asyncio.sleep(_BETWEEN_UPDATES)
        if shown and step:
            shown.show_step(title, outcome[0], step=step)

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        latest, outcome = [""], list[str]()
        asyncio.run_coroutine_threadsafe(
            self._show_progress(title or "Working", latest, outcome), self._loop
        )

        def note(line: str) -> None:
            latest[0] = line

        try:
            yield note
        except BaseException:
            outcome.append("failed")
            raise
        outcome.append("completed")

    def choose(self, question: str, options: dict[str, tuple[str, str]]) -> str:
        """For a worker thread, and a choice that widens no access. See `Conversation.ask`."""

        async def ask() -> str:
            self.needs_editor.set()
            return await self.conversation.ask(question, "", options) if self.conversation else ""

        return asyncio.run_coroutine_threadsafe(ask(), self._loop).result()
