"""`tell`: gives a workspace's agent its next prompt, in the same conversation."""

from __future__ import annotations

import re
import time
from enum import StrEnum, auto

from msgspec import Struct

from sandgate.agents import registry
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.text import without_controls
from sandgate.operations.context import Context
from sandgate.operations.running import choosing, runs, turns
from sandgate.operations.running.turns import Turns
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.agenda import Prompt
from sandgate.sandbox.protocol.runs import STOPPED, AgentRun, resumable
from sandgate.workspace.model import Workspace

MAX_BYTES = 100_000  # A headless agent gets its prompt as one argument, which Linux caps at 128 KB.
# At the start of a prompt, these make an agent take it for a command, or switch its input's mode.
_COMMAND_SIGNS = tuple("/!#&?$")


class Delivery(StrEnum):
    """How a prompt reaches the agent."""

    TYPED = auto()  # Into its screen or its editor's conversation, when that is ready.
    QUEUED = auto()  # When its headless turn has ended.
    RESUMED = auto()  # It had ended, and has been started again.


class NotTaken(SandgateError):
    """The agent ended before it had taken the prompt, which is still on the agenda."""


class Told(Struct, frozen=True):
    ws: Workspace
    agent: str
    prompt: Prompt
    delivery: Delivery


def as_plain_prompt(text: str) -> str:
    """Text that an agent takes as words: no key is pressed by it, and no command is run."""
    text = re.sub(r"\r\n?", "\n", text).strip().removeprefix("\ufeff")
    text = without_controls(text)
    if not text:
        raise UsageError("the prompt is empty", "say what the agent should do")
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise UsageError(
            f"the prompt is over {MAX_BYTES:,} bytes",
            "copy it in as a file with `sandgate cp`, and tell the agent to read that",
        )
    text = text.encode(errors="replace").decode()
    return f"Message: {text}" if text.startswith(_COMMAND_SIGNS) else text


def listener(context: Context, ws: Workspace) -> AgentRun:
    """The run whose agent a prompt would go to. Raises if there is none that can take one."""
    live = runs.live(ws)
    run = live or resumable(ws.paths)
    if not run:
        raise SandgateError(
            "no agent has run in this workspace", f"start one with `agent-start{ws.flag}`"
        )
    if live and not live.is_starting:
        Control.of(ws)  # This raises if another version of Sandgate started the sandbox.
    if not live or not live.interactive:
        choosing.require_resumable(registry.get(context.settings_for(ws).settings, run.agent))
    elif not live.activity:
        raise SandgateError(
            f"{run.agent} does not report when it is ready, so the prompt could answer a dialog",
            f"type it in `sandgate attach{ws.flag}`",
        )
    return run


def _put_on_agenda(
    context: Context, ws: Workspace, new: Prompt | None
) -> tuple[Prompt, Turns | None]:
    with agenda.edit(ws.paths) as due:
        is_stalled = due.is_paused or not agenda.is_followed(ws.paths)
        # A user whose prompt was not sent is likely to give it again. Only one that they have
        # typed themselves, and so has a task, can be meant twice.
        may_be_repeat = is_stalled or not (new and new.task)
        same = (old for old in due.prompts if may_be_repeat and new and old.text == new.text)
        prompt = next(same, new) if new else next(reversed(due.prompts), None)
        if not prompt:
            raise UsageError("there is no prompt to send", 'try: sandgate tell "Add a test"')
        if not due.holds(prompt.id):
            due.prompts.append(prompt)
        if is_stalled:
            due.is_paused, due.asked_at = False, time.time()
        return prompt, Turns.claim(context, ws)


def tell(context: Context, ws: Workspace, text: str | None, *, task: str = "") -> Told:
    """Returns once the prompt is on its way. Without `text`, sends those that were left unsent."""
    new = None if text is None else Prompt(as_plain_prompt(text), task)
    run = listener(context, ws)
    prompt, own_turns = _put_on_agenda(context, ws, new)
    live = runs.live(ws)
    delivery = Delivery.TYPED if live and live.interactive else Delivery.QUEUED
    if not own_turns:
        return Told(ws, run.agent, prompt, delivery)
    with own_turns:
        first = agenda.read(ws.paths).next_prompt
        try:
            if first and not live:
                # This start is not left to the background, since a key may need the terminal.
                own_turns.send(first, resumable(ws.paths) or run, follows_on=False)
                delivery = Delivery.RESUMED if first == prompt else delivery
        except BaseException:
            if prompt is new:
                agenda.remove(ws.paths, prompt.id)
            agenda.pause(ws.paths)
            raise
        if agenda.read(ws.paths).has_more:
            own_turns.hand_to_background()
    return Told(ws, run.agent, prompt, delivery)


def wait_until_taken(context: Context, told: Told) -> None:
    """Raises NotTaken if the agent will not get the prompt without the user's help."""
    ws = told.ws
    while (due := agenda.read(ws.paths)).holds(told.prompt.id):
        if due.is_paused and not runs.is_live(ws):
            ended = runs.wait(ws).ended or STOPPED
            error = NotTaken(f"{told.agent} did not get the prompt: {ended.cause}", ended.hint)
            error.exit_code = ended.code
            raise error
        turns.take_up_again(context, ws)
        time.sleep(0.05)
    if told.prompt.id in due.taken_back:
        raise SandgateError("the prompt was taken back with `tell --clear`")


def clear(ws: Workspace) -> list[str]:
    """Take back the prompts that the agent has not had, and return them."""
    with agenda.edit(ws.paths) as due:
        dropped, due.prompts = due.prompts, []
        due.taken_back = [prompt.id for prompt in dropped]
    return [prompt.text for prompt in dropped]
