"""Answers an editor as an agent would, and passes on to the real one only what `messages.py` lists.

The two never share a connection. Sandgate answers the editor's greeting itself, and greets the
agent as a client that offers nothing, so neither learns what the other could do for it.
"""

from __future__ import annotations

import asyncio
import logging
from typing import Any

import acp
from acp import RequestError

from sandgate.base import crash_report
from sandgate.base.errors import SandgateError, UsageError, from_system
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.operations.acp import markdown, messages, session_ids
from sandgate.operations.acp.agent import SANDGATE
from sandgate.operations.acp.editor import Conversation, Editor
from sandgate.operations.acp.lines import MAX_MESSAGE, Lines
from sandgate.operations.acp.reporter import EditorReporter
from sandgate.operations.acp.sandbox import Launch, Sandbox
from sandgate.operations.acp.turns import Turns

_GREETING = {
    "protocolVersion": acp.PROTOCOL_VERSION,
    "agentInfo": SANDGATE,
    "authMethods": [],
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "sessionCapabilities": {"list": {}, "close": {}},
    },
}
_LONGEST_SILENCE = 15  # Some editors give up on a new conversation after 20 seconds.
_FAILED = RequestError.internal_error().code


class Bridge:
    def __init__(self, home: Home, launch: Launch, lines: Lines, log: Reporter) -> None:
        self._home = home
        self._editor = Editor(lines, self._from_editor)
        self._reporter = EditorReporter(log)
        self._sandbox = Sandbox(home, launch, self._editor, self._reporter)
        self._turns = Turns(self._sandbox, self._reporter)

    def _conversation(self, params: Json) -> Conversation:
        if params["sessionId"] not in self._editor.conversations:
            raise RequestError.session_not_found(params["sessionId"])
        return self._editor.conversations[params["sessionId"]]

    def _show_late_opening(self, conversation: Conversation, opening: asyncio.Task[Any]) -> None:
        if opening.cancelled():
            return
        error = opening.exception()
        if isinstance(error, Exception):
            conversation.say(self._explained(error))
        elif options := opening.result()[1].get("configOptions"):
            conversation.show({"sessionUpdate": "config_option_update", "configOptions": options})

    def _turn_to_another(self, gone: Conversation) -> None:
        if self._reporter.conversation is gone:
            self._reporter.turn_to(next(reversed(self._editor.conversations.values()), None))

    async def _new(self, params: Json) -> Json:
        """An editor shows nothing until it has the answer, so a slow start gets one in advance."""
        self._sandbox.work_in(params["cwd"])
        conversation = Conversation(self._editor)
        self._reporter.turn_to(conversation)
        if self._sandbox.running:
            self._reporter.needs_editor.clear()
        opening = asyncio.create_task(self._sandbox.open(conversation))
        has_news = asyncio.create_task(self._reporter.needs_editor.wait())
        await asyncio.wait(
            [opening, has_news], timeout=_LONGEST_SILENCE, return_when=asyncio.FIRST_COMPLETED
        )
        if has_news.cancel() and not opening.done():
            conversation.say("the agent is still starting")
        if not opening.done():
            conversation.id, opened = conversation.id or session_ids.new(), {}
            opening.add_done_callback(lambda done: self._show_late_opening(conversation, done))
        elif error := opening.exception():
            self._turn_to_another(conversation)
            raise error
        else:
            opened = opening.result()[1]
        self._editor.conversations[conversation.id] = conversation
        return {**opened, "sessionId": conversation.id}

    async def _load(self, params: Json) -> Json:
        self._sandbox.work_in(params["cwd"])
        earlier = self._editor.conversations.get(params["sessionId"])
        if earlier and earlier.prompts:
            raise UsageError(
                "the agent is at work in that conversation", "wait, or cancel its turn"
            )
        conversation = Conversation(self._editor, params["sessionId"])
        if earlier:
            conversation.mode, conversation.options = earlier.mode, earlier.options
        self._reporter.turn_to(conversation)
        try:
            _, opened = await self._sandbox.open(conversation)
        except BaseException:
            self._turn_to_another(conversation)
            raise
        self._editor.conversations[conversation.id] = conversation
        return opened

    async def _list(self, params: Json) -> Json:
        """Editors ask this unprompted, so it starts a sandbox only where an editor has used one."""
        is_worth_starting = False
        if "cwd" in params:
            self._sandbox.work_in(params["cwd"])
            is_worth_starting = self._sandbox.was_last_used_by_editor()
        agent = await self._sandbox.agent() if self._sandbox.running or is_worth_starting else None
        if not agent or not agent.can("list"):
            return {"sessions": []}
        listed = await agent.request("session/list", {**params, "cwd": agent.folder})
        folder = params.get("cwd") or str(self._sandbox.context.folder)
        editors_ids = session_ids.of_editor(agent.ws)
        listed["sessions"] = [
            {
                **each,
                "cwd": folder,
                "sessionId": editors_ids.get(each["sessionId"], each["sessionId"]),
            }
            for each in listed["sessions"]
            if each["cwd"] == agent.folder and messages.SESSION_ID.fullmatch(each["sessionId"])
        ]
        return listed

    async def _close(self, conversation: Conversation) -> Json:
        conversation.cancel()
        async with conversation.turn:
            agent, was_open = self._sandbox.running, self._sandbox.has_open(conversation)
            self._editor.conversations.pop(conversation.id, None)
            self._sandbox.forget(conversation)
            self._turn_to_another(conversation)
        if agent and was_open and agent.can("close"):
            await agent.request("session/close", {"sessionId": conversation.agents_id})
        return {}

    async def _change_setting(self, conversation: Conversation, method: str, params: Json) -> Json:
        agent, _ = await self._sandbox.open(conversation)
        result = await agent.request(method, {**params, "sessionId": conversation.agents_id})
        modes = (
            each["id"] for each in result.get("configOptions", []) if each.get("category") == "mode"
        )
        if method == "session/set_mode":
            conversation.mode = params["modeId"]
        elif params["configId"] in modes:
            conversation.mode = params["value"]
        else:
            conversation.options[params["configId"]] = params["value"]
        return result

    async def _answer(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                return _GREETING
            case "session/new":
                return await self._new(params)
            case "session/load":
                return await self._load(params)
            case "session/list":
                return await self._list(params)
        conversation = self._conversation(params)
        match method:
            case "session/prompt":
                return await self._turns.take(conversation, params["prompt"])
            case "session/cancel":
                conversation.cancel()
                return {}
            case "session/close":
                return await self._close(conversation)
        return await self._change_setting(conversation, method, params)

    def _explained(self, error: Exception) -> str:
        if isinstance(error, OSError):
            error = from_system(error)
        elif not isinstance(error, SandgateError):
            error = crash_report.write(self._home, error, "`sandgate acp`", [])
        return markdown.disarmed(error.summary, lambda link: None)

    async def _from_editor(self, method: str, given: Any, is_notification: bool) -> Json:
        params = messages.from_editor(str(method), given)
        if params is None:
            raise RequestError.method_not_found(method)
        try:
            return await self._answer(method, params)
        except RequestError:
            raise
        except Exception as error:
            raise RequestError(_FAILED, self._explained(error)) from None

    async def run(self) -> None:
        """Serve the editor until it closes the connection."""
        logging.getLogger("acp").disabled = logging.getLogger("acp.connection").disabled = True
        following = asyncio.create_task(self._turns.keep_following_agenda())
        await self._editor.connection.main_loop()
        following.cancel()
        if agent := self._sandbox.running:
            await agent.dismiss()
        await self._editor.connection.close()


def serve_stdio(home: Home, launch: Launch, log: Reporter) -> None:
    async def run() -> None:
        await Bridge(home, launch, Lines(*await acp.stdio_streams(MAX_MESSAGE)), log).run()

    asyncio.run(run())
