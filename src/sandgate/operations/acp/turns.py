"""A turn in an editor: its checkpoint, its questions about hosts, and its cancelling."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from sandgate.base import background
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.operations.acp import mentions
from sandgate.operations.acp.agent import RunningAgent
from sandgate.operations.acp.editor import Conversation
from sandgate.operations.acp.hosts import HostQuestions
from sandgate.operations.acp.messages import text_block
from sandgate.operations.acp.reporter import EditorReporter
from sandgate.operations.acp.sandbox import Sandbox
from sandgate.sandbox.client import locking
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.control import ReportStep
from sandgate.workspace.checkpoints import notice
from sandgate.workspace.transfer import pull

T = TypeVar("T")
_CANCELLED = {"stopReason": "cancelled"}
_TIME_TO_CANCEL = 10  # An agent that has not stopped by then is ended.
_PAUSE = 0.2


async def _unless(
    cancelled: asyncio.Event, work: Coroutine[Any, Any, T]
) -> tuple[asyncio.Task[T], bool]:
    """Wait for the work or the event. Returns the work's task, and whether it has ended."""
    task, waiting = asyncio.create_task(work), asyncio.create_task(cancelled.wait())
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:  # The editor has withdrawn its request, which means the same.
        cancelled.set()
    waiting.cancel()
    return task, task.done()


class Turns:
    def __init__(self, sandbox: Sandbox, reporter: EditorReporter) -> None:
        self._sandbox, self._reporter = sandbox, reporter
        self._busy: list[Conversation] = []
        self._questions: tuple[RunningAgent, HostQuestions] | None = None
        self._asking: asyncio.Task[None] | None = None

    def _ask_about_hosts(self, agent: RunningAgent) -> None:
        if not self._questions or self._questions[0] is not agent:
            self._questions = agent, HostQuestions(self._sandbox.context, self._reporter, agent)
        if not self._asking or self._asking.done():
            self._asking = asyncio.create_task(
                self._questions[1].keep_asking(lambda: self._busy[-1])
            )

    def _prepare_prompt(
        self, agent: RunningAgent, prompt: list[Json], *, catches_up: bool
    ) -> list[Json]:
        ws = agent.ws.reread()
        if catches_up:  # An editor keeps its agent for hours, and the original moves on meanwhile.
            pull.catch_up(ws, locking.locked(ws), self._reporter)
        return mentions.for_agent(agent.places, prompt, self._reporter)

    async def _prepare(
        self, conversation: Conversation, prompt: list[Json]
    ) -> tuple[RunningAgent, list[Json]]:
        agent, _ = await self._sandbox.open(conversation)
        is_alone = agent.launched.has_record and len(self._busy) == 1
        catches_up = is_alone and not conversation.has_history
        blocks = await background.run(
            lambda: self._prepare_prompt(agent, prompt, catches_up=catches_up)
        )
        return agent, blocks

    async def _send(
        self,
        agent: RunningAgent,
        conversation: Conversation,
        blocks: list[Json],
        cancelled: asyncio.Event,
    ) -> Json:
        said = " ".join(block.get("text") or block.get("name", "") for block in blocks)
        await agent.report(ReportStep("prompt", said))
        if cancelled.is_set():
            return _CANCELLED
        if news := notice.read(agent.ws.paths):
            blocks = [*blocks, text_block(news)]
            notice.clear(agent.ws.paths)
        session, conversation.has_history = {"sessionId": conversation.agents_id}, True
        self._ask_about_hosts(agent)
        turn, has_ended = await _unless(
            cancelled, agent.request("session/prompt", {**session, "prompt": blocks})
        )
        if has_ended:
            return turn.result()
        telling = asyncio.create_task(agent.notify("session/cancel", session))
        if (await asyncio.wait([turn, telling], timeout=_TIME_TO_CANCEL))[1]:
            self._reporter.warn(
                f"{agent.name} did not stop, so it was ended; your next prompt starts it again"
            )
            await agent.dismiss()
        return _CANCELLED

    async def _take(
        self, conversation: Conversation, prompt: list[Json], cancelled: asyncio.Event
    ) -> Json:
        self._busy.append(conversation)
        self._reporter.turn_to(conversation)
        conversation.begin_turn()
        try:
            preparing, is_ready = await _unless(cancelled, self._prepare(conversation, prompt))
            if not is_ready:
                return _CANCELLED
            agent, blocks = preparing.result()
            return await self._send(agent, conversation, blocks, cancelled)
        finally:
            self._busy.remove(conversation)
            await self._after_turn(conversation)

    async def take(self, conversation: Conversation, prompt: list[Json]) -> Json:
        """Returns the answer to `session/prompt`. A prompt waits for the conversation's last one."""
        conversation.prompts.append(cancelled := asyncio.Event())
        try:
            async with conversation.turn:
                return (
                    _CANCELLED
                    if cancelled.is_set()
                    else await self._take(conversation, prompt, cancelled)
                )
        finally:
            conversation.prompts.remove(cancelled)

    async def _after_turn(self, conversation: Conversation) -> None:
        conversation.pause_text(flush=True)
        if self._busy:
            return
        if asking := self._asking:
            asking.cancel()
            await asyncio.wait([asking])
        if agent := self._sandbox.running:
            await agent.report(ReportStep("done", conversation.last_words))

    async def keep_following_agenda(self) -> None:
        """Give the latest conversation the prompts of `tell`, `review` and `pull --resolve`."""
        while True:
            await asyncio.sleep(_PAUSE)
            agent, conversation = self._sandbox.running, self._reporter.conversation
            if self._busy or not agent or not agent.launched.has_record or not conversation:
                continue
            prompt = agenda.read(agent.ws.paths).next_prompt
            if not prompt or not conversation.is_shown.is_set():
                continue
            agenda.remove(agent.ws.paths, prompt.id)
            conversation.show(
                {"sessionUpdate": "user_message_chunk", "content": text_block(prompt.text)}
            )
            try:
                await self.take(conversation, [text_block(prompt.text)])
            except SandgateError as error:
                self._reporter.warn(error.summary)
