"""Puts the sandbox's requests for hosts to the user, as the editor's permission questions."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import cast

from acp import RequestError

from sandgate.base import background, logs
from sandgate.base.errors import SandgateError
from sandgate.gateway.policy import requests as stored
from sandgate.operations.access import requests
from sandgate.operations.access.requests import Answer, Pending
from sandgate.operations.acp.agent import RunningAgent
from sandgate.operations.acp.editor import Conversation
from sandgate.operations.acp.reporter import EditorReporter
from sandgate.operations.context import Context
from sandgate.sandbox.protocol.control import ReportStep
from sandgate.workspace import stamps

_PAUSE = 0.1
# An editor that approves by itself takes the first option of an allowing kind, so that one opens
# nothing.
_HOST_OPTIONS = {
    "later": ("Not now", "allow_once"),
    "allow": ("Allow in this workspace", "allow_once"),
    "read-only": ("Allow downloads only", "allow_once"),
    "deny": ("Deny in this workspace", "reject_once"),
}


class HostQuestions:
    def __init__(self, context: Context, reporter: EditorReporter, agent: RunningAgent) -> None:
        self._context, self._reporter, self._agent = context, reporter, agent
        self._since = time.time()
        self._asked: set[tuple[str, str, int]] = set()

    async def _pending(self) -> list[Pending]:
        ws = self._agent.ws
        with logs.ignoring(SandgateError):  # The settings may be broken for a moment.
            if any(each.time >= self._since for each in stored.read(ws.paths).requests):
                found = await background.run(lambda: list(requests.of_workspace(self._context, ws)))
                return [each for each in found if each.request.time >= self._since]
        return []

    async def _answer_to(self, each: Pending, conversation: Conversation) -> str:
        """Empty if the user has given none here. They may answer on the board instead."""
        left_out = "read-only" if each.request.repository else ""
        options = {key: option for key, option in _HOST_OPTIONS.items() if key != left_out}
        reason = f"The agent's reason: {each.request.reason}" if each.request.reason else ""
        asking = asyncio.create_task(
            conversation.ask(f"Sandgate: allow {each.target}?", reason, options)
        )
        try:
            while not (await asyncio.wait([asking], timeout=5 * _PAUSE))[0]:
                if each.identity not in {other.identity for other in await self._pending()}:
                    return ""
            with logs.ignoring(RequestError, ValueError, ConnectionError):
                return asking.result()
            return ""
        finally:
            asking.cancel()

    async def _ask(self, each: Pending, conversation: Conversation) -> None:
        self._asked.add(each.identity)
        await self._agent.report(ReportStep("waiting", f"allow {each.target}?"))
        began = time.monotonic()
        answer = await self._answer_to(each, conversation)
        is_by_program = time.monotonic() - began < requests.TIME_TO_READ
        await self._agent.report(ReportStep("working"))
        if answer == "later" or (answer and is_by_program):
            by_whom = "the editor answered for you, so " if is_by_program else ""
            self._reporter.warn(
                f"{by_whom}{each.target} stays closed; `sandgate requests{each.ws.flag}` asks again"
            )
        elif answer:
            try:
                await background.run(
                    lambda: requests.answer(self._context, each, cast(Answer, answer))
                )
            except SandgateError as error:
                self._reporter.warn(error.summary)

    async def keep_asking(self, latest: Callable[[], Conversation]) -> None:
        """Each host is asked about once. Meanwhile its connection waits, as for the board."""
        with requests.watching(self._context, self._agent.ws):
            seen = None
            while True:
                await asyncio.sleep(_PAUSE)
                if seen == (seen := stamps.of_file(self._agent.ws.paths.requests)):
                    continue
                while new := [
                    each for each in await self._pending() if each.identity not in self._asked
                ]:
                    await self._ask(new[0], latest())
