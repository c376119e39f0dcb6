"""Keeps an agent running for the editor, with its conversations open, and takes what it sends."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from acp import RequestError

from sandgate.base import background, logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import Home, abbreviated
from sandgate.base.serialization import Json
from sandgate.operations.acp import messages, session_ids
from sandgate.operations.acp.agent import RunningAgent
from sandgate.operations.acp.editor import Conversation, Editor
from sandgate.operations.acp.launch import Launched
from sandgate.operations.acp.reporter import EditorReporter
from sandgate.operations.context import Context
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.protocol.control import ReportStep
from sandgate.workspace import lookup

Launch = Callable[[Context, EditorReporter], Launched]
_MOST_QUESTIONS = 32
_MOST_EARLY_UPDATES = 100


def _mode_option(opened: Json) -> Json | None:
    return next((o for o in opened.get("configOptions", []) if o.get("category") == "mode"), None)


def _in_mode(opened: Json, mode: str) -> None:
    """Bring the answer to `session/new` or `session/load` up to date with a change of mode."""
    opened["modes"]["currentModeId"] = mode
    if option := _mode_option(opened):
        option["currentValue"] = mode


class Sandbox:
    def __init__(
        self, home: Home, launch: Launch, editor: Editor, reporter: EditorReporter
    ) -> None:
        self._home, self._launch, self._editor, self._reporter = home, launch, editor, reporter
        self.context = Context(home, reporter)
        self._starting: asyncio.Task[RunningAgent] | None = None
        self._agent: RunningAgent | None = None
        self._open: dict[str, Conversation] = {}  # By the agent's ids.
        # Agents send a conversation's first updates before they have said what its id is.
        self._early: deque[tuple[str, Json]] = deque(maxlen=_MOST_EARLY_UPDATES)
        self._questions = 0

    @property
    def running(self) -> RunningAgent | None:
        return self._agent if self._agent and not self._agent.ended.done() else None

    def work_in(self, folder: str) -> None:
        """The editor's folder decides on the project, as the current folder does for a command."""
        if not Path(folder).is_absolute() or not Path(folder).is_dir():
            raise UsageError(f"{folder} is no folder on this machine", "open your project's folder")
        context = Context(self._home, self._reporter, Path(folder).resolve())
        if not self.running and (not self._starting or self._starting.done()):
            self.context = context
        elif context.project != self.context.project:
            raise UsageError(
                f"this agent works on {abbreviated(self.context.project or self.context.folder)}",
                "open the other project in a window of its own",
            )

    def was_last_used_by_editor(self) -> bool:
        workspaces, _ = lookup.locate(self._home, self.context.folder)
        return any(run and run.in_editor for run in (runs.latest(ws.paths) for ws in workspaces))

    async def _start(self) -> RunningAgent:
        launched = await background.run(lambda: self._launch(self.context, self._reporter))
        self._open.clear()
        agent = self._agent = await RunningAgent.start(
            launched, self._from_agent, self._editor.lines.drain
        )
        try:
            await agent.greet()
        except SandgateError:
            await agent.dismiss()
            raise
        return agent

    async def agent(self) -> RunningAgent:
        """The agent, which is started anew if it has ended, or if its last start has failed."""
        if not self._starting or (self._starting.done() and not self.running):
            self._starting = asyncio.create_task(self._start())
        return await asyncio.shield(self._starting)

    def has_open(self, conversation: Conversation) -> bool:
        return bool(self.running) and self._open.get(conversation.agents_id) is conversation

    def forget(self, conversation: Conversation) -> None:
        if self._open.get(conversation.agents_id) is conversation:
            del self._open[conversation.agents_id]

    async def _begin(self, agent: RunningAgent, conversation: Conversation) -> Json:
        opened = await agent.request("session/new", {"cwd": agent.folder, "mcpServers": []})
        agents_id = opened.pop("sessionId")
        if agents_id in self._open:
            raise SandgateError(f"{agent.name} gave two conversations one id")
        conversation.agents_id, self._open[agents_id] = agents_id, conversation
        is_usable = (
            messages.SESSION_ID.fullmatch(agents_id) and agents_id not in self._editor.conversations
        )
        conversation.id = conversation.id or (agents_id if is_usable else session_ids.new())
        if conversation.id != agents_id:
            session_ids.remember(agent.ws, conversation.id, agents_id)
        for named, update in list(self._early):
            if named == agents_id:
                conversation.show(update)
                self._early.remove((named, update))
        return opened

    async def _load(self, agent: RunningAgent, conversation: Conversation) -> Json:
        if not agent.capabilities.get("loadSession"):
            raise SandgateError(
                f"{agent.name} cannot go on with an earlier conversation", "begin a new one"
            )
        conversation.is_muted = bool(conversation.agents_id)
        conversation.agents_id = session_ids.of_agent(agent.ws, conversation.id)
        self._open[conversation.agents_id] = conversation
        params = {"sessionId": conversation.agents_id, "cwd": agent.folder, "mcpServers": []}
        try:
            return await agent.request("session/load", params)
        finally:
            conversation.is_muted = False
            conversation.pause_text(flush=True)

    async def _restore_choices(
        self, agent: RunningAgent, conversation: Conversation, opened: Json
    ) -> None:
        """After a restart the editor still shows the user's mode, such as one that only plans."""
        session, modes = {"sessionId": conversation.agents_id}, opened.get("modes", {})
        mode, choices = conversation.mode or agent.launched.mode, dict(conversation.options)
        if mode in (each["id"] for each in modes.get("availableModes", [])):
            await agent.request("session/set_mode", {**session, "modeId": mode})
            _in_mode(opened, mode)
        elif conversation.mode and (option := _mode_option(opened)):
            # This agent has its modes only as an option.
            choices = {option["id"]: mode, **choices}
        for name, value in choices.items():
            await agent.request(
                "session/set_config_option", {**session, "configId": name, "value": value}
            )

    async def open(self, conversation: Conversation) -> tuple[RunningAgent, Json]:
        """Have the agent open the conversation. Also returns its modes, unless it was open already."""
        async with conversation.opening:
            agent = await self.agent()
            if self.has_open(conversation):
                return agent, {}
            conversation.to_clone = agent.places.link
            open_there = self._load if conversation.has_history else self._begin
            try:
                opened = await open_there(agent, conversation)
                await self._restore_choices(agent, conversation, opened)
            except BaseException:
                self.forget(conversation)
                raise
            return agent, opened

    def _take_update(self, agent: RunningAgent, params: Any) -> None:
        with logs.ignoring(ValueError):  # It breaks the schema, or is of a newer kind.
            agents_id, update = agent.says.update(params)
            conversation = self._open.get(agents_id)
            if update and not conversation:
                self._early.append((agents_id, update))
            elif update and conversation and not conversation.is_muted:
                conversation.show(update)
                if update["sessionUpdate"] == "tool_call" and conversation.prompts:
                    agent.note_tool_call(update["title"])

    async def _pass_question(self, agent: RunningAgent, params: Any) -> Json:
        question = agent.says.question(params)
        conversation = self._open.get(question["sessionId"])
        if not conversation or self._questions >= _MOST_QUESTIONS:
            raise RequestError.invalid_params()
        self._questions += 1
        asking = asyncio.create_task(conversation.pass_question(question))
        try:
            await agent.report(ReportStep("waiting", question["toolCall"].get("title", "")))
            return await asking
        except (RequestError, ValueError, ConnectionError):  # The editor's words stay outside.
            return {"outcome": {"outcome": "cancelled"}}
        finally:
            asking.cancel()
            self._questions -= 1
            await agent.report(ReportStep("working" if conversation.prompts else "done"))

    async def _from_agent(self, agent: RunningAgent, method: str, params: Any) -> Json | None:
        """These two methods are all that an agent can call."""
        if method == "session/update":
            self._take_update(agent, params)
            return None
        if method == "session/request_permission":
            return await self._pass_question(agent, params)
        raise RequestError.method_not_found(str(method)[:100])
