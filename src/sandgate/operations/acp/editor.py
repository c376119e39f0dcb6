"""The editor's side: its connection, and the conversations that it shows."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Mapping

from acp.connection import Connection, MethodHandler

from sandgate.base.serialization import Json
from sandgate.operations.acp import markdown, messages
from sandgate.operations.acp.lines import Lines
from sandgate.operations.acp.messages import TEXT_UPDATES, text_block, tool_text

_MAX_BACKLOG = 1000


def _nowhere(target: str) -> None:
    return None


class Editor:
    def __init__(self, lines: Lines, handler: MethodHandler) -> None:
        self.lines = lines
        self.connection = Connection(handler, lines, listening=False)
        self.conversations: dict[str, Conversation] = {}
        lines.after_sending = self._note_answer

    def _note_answer(self, message: Json) -> None:
        named = (message.get("result") or {}).get("sessionId")
        if named in self.conversations:
            self.conversations[named].begin_showing()


class Conversation:
    """What the protocol calls a session."""

    def __init__(self, editor: Editor, editors_id: str = "") -> None:
        self.id = editors_id
        self.agents_id = ""  # It differs if the editor got its answer before the agent ran.
        self.has_history = bool(editors_id)
        self.to_clone: markdown.ToClone = _nowhere
        self.is_muted = False  # The agent is replaying what the editor already shows.
        self.last_words = ""  # The start of the agent's latest message.
        self.opening, self.turn = asyncio.Lock(), asyncio.Lock()
        self.prompts: list[
            asyncio.Event
        ] = []  # For each that runs or waits: whether it is cancelled.
        # What an agent that has been started again must be told anew.
        self.mode = ""
        self.options: dict[str, str] = {}
        self.is_shown = asyncio.Event()  # The editor knows the id.
        self._editor = editor
        self._backlog: list[Json] = []
        self._streams: dict[str, markdown.Stream] = {}
        self._numbers = itertools.count(1)
        if editors_id:
            self.is_shown.set()

    def _send(self, update: Json) -> None:
        if self.is_shown.is_set():
            params = {"sessionId": self.id, "update": update}
            self._editor.lines.write(
                {"jsonrpc": "2.0", "method": "session/update", "params": params}
            )
        elif len(self._backlog) < _MAX_BACKLOG:
            self._backlog.append(update)

    def _send_text(self, kind: str, text: str) -> None:
        if text:
            self._send({"sessionUpdate": kind, "content": text_block(text)})

    def begin_showing(self) -> None:
        self.is_shown.set()
        while self._backlog:
            self._send(self._backlog.pop(0))

    def pause_text(self, *, flush: bool, apart_from: str = "") -> None:
        for kind, stream in self._streams.items():
            if kind != apart_from:
                self._send_text(kind, stream.flush() if flush else "")
                stream.interrupt()

    def cancel(self) -> None:
        for cancelled in self.prompts:
            cancelled.set()

    def begin_turn(self) -> None:
        self.pause_text(flush=True)
        self._streams.clear()
        self.last_words = ""

    def show(self, update: Json) -> None:
        kind, self.mode = update["sessionUpdate"], update.get("currentModeId", self.mode)
        text = update["content"].get("text") if kind in TEXT_UPDATES else None
        is_new_entry = kind in (*TEXT_UPDATES, "tool_call")
        self.pause_text(flush=is_new_entry, apart_from="" if text is None else kind)
        if text is None:
            self.last_words = "" if kind == "tool_call" else self.last_words
            self._send(update)
            return
        if kind == "agent_message_chunk":
            self.last_words = (self.last_words + text)[:1000]
        stream = self._streams.setdefault(kind, markdown.Stream(lambda link: self.to_clone(link)))
        self._send_text(kind, stream.feed(text))

    def say(self, text: str) -> None:
        """Show a message of Sandgate's own."""
        said = self.last_words
        self.show(
            {
                "sessionUpdate": "agent_message_chunk",
                "content": text_block(f"\n\nSandgate: {text}\n\n"),
            }
        )
        self.last_words = said

    def show_step(self, title: str, status: str, detail: str = "", step: str = "") -> str:
        """Show a step of Sandgate's own as a tool call, or update the step `step`. Returns its id."""
        kind, step = (
            "tool_call_update" if step else "tool_call",
            step or f"sandgate-{id(self):x}-{next(self._numbers)}",
        )
        update: Json = {
            "toolCallId": step,
            "title": markdown.disarmed(title, _nowhere),
            "status": status,
        }
        if detail:
            update["content"] = [
                tool_text(markdown.disarmed(markdown.code_block(detail), _nowhere))
            ]
        self.show({"sessionUpdate": kind, "kind": "other", **update})
        return step

    async def pass_question(self, question: Json) -> Json:
        await self.is_shown.wait()
        self.pause_text(flush=True)
        params = {**question, "sessionId": self.id}
        return messages.answer_from_editor(
            await self._editor.connection.send_request("session/request_permission", params)
        )

    async def ask(self, title: str, detail: str, options: Mapping[str, tuple[str, str]]) -> str:
        """Ask a question of Sandgate's own. `options` has the label and the kind of each answer.

        Returns the answer, or an empty string if there is none.
        """
        step = self.show_step(title, "pending", detail)
        listed = [
            {"optionId": key, "name": name, "kind": kind} for key, (name, kind) in options.items()
        ]
        call = {"toolCallId": step, "title": markdown.disarmed(title, _nowhere)}
        try:
            answer = await self.pass_question({"toolCall": call, "options": listed})
        finally:
            self.show_step(title, "completed", step=step)
        chosen: str = answer["outcome"].get("optionId", "")
        return chosen if chosen in options else ""
