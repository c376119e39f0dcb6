"""Begins the task that the user gives an agent, with the rounds of `--until` if they ask for those."""

from __future__ import annotations

import time
from collections.abc import Callable

from sandgate.base.errors import SandgateError
from sandgate.base.paths import abbreviated
from sandgate.base.text import count
from sandgate.operations.context import Context
from sandgate.operations.running import runs, start
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.running.start import StartSummary, Task
from sandgate.operations.running.turns import Turns
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.runs import AgentRun


def _settle_earlier_agenda(context: Context, choice: ChosenAgent) -> None:
    """Deal with what an interrupted task has left. Its prompts suit only its own conversation."""
    ws = choice.ws
    left = agenda.read(ws.paths)
    if not (left.prompts or left.until or left.unmet_check) or runs.has_other_agent(ws):
        return
    with agenda.edit(ws.paths) as left:
        left.until, left.is_paused = None, True
        left.unmet_check = left.unmet_check if choice.resumed else ""
        earlier = count(len(left.prompts), "earlier prompt")
        if left.prompts and choice.resumed:
            context.reporter.note(
                f"it lacks {earlier}; `sandgate tell{ws.flag}` sends what is left"
            )
        elif left.prompts:
            with ws.paths.unsent_prompts.open("a", errors="replace") as file:
                file.writelines(f"{prompt.text}\n\n" for prompt in left.prompts)
            kept = abbreviated(ws.paths.unsent_prompts)
            context.reporter.note(f"this new conversation does not get {earlier}, kept in {kept}")
            left.prompts = []


def settle_unfollowed_agenda(context: Context, choice: ChosenAgent) -> None:
    if not agenda.is_followed(choice.ws.paths):
        _settle_earlier_agenda(context, choice)


def _run_until(
    context: Context,
    choice: ChosenAgent,
    task: Task,
    announce: Callable[[StartSummary], None],
    *,
    in_background: bool,
) -> AgentRun | None:
    from sandgate.operations.running import until  # It is slow to load.

    ws = choice.ws
    with agenda.edit(ws.paths):
        turns = Turns.claim(context, ws)
    if not turns:
        raise SandgateError("an agent is at work in this workspace", "see `sandgate status`")

    def before_run(given: StartSummary) -> None:
        announce(given)
        # After a check that never passed, a test that the agent changed then is still not trusted.
        if not agenda.read(ws.paths).unmet_check:
            until.mark_start(context, ws)
        _settle_earlier_agenda(context, choice)
        with agenda.edit(ws.paths) as due:
            due.until, due.is_paused, due.asked_at = task.until, False, time.time()
            due.unmet_check = task.until.check if task.until else ""
        if not task.detach:
            turns.keep_sandbox_up(choice.agent.name)

    with turns:
        try:
            start.start(context, choice, task, before_run, in_background=in_background)
        except BaseException:
            agenda.pause(ws.paths)
            raise
        if task.detach:
            turns.hand_to_background()
            return None
        turns.stdout = task.stdout
        turns.follow()
    return runs.wait(ws)


def run(
    context: Context,
    choice: ChosenAgent,
    task: Task,
    announce: Callable[[StartSummary], None],
    *,
    in_background: bool = False,
) -> AgentRun | None:
    """Returns the finished run, or None if the agent is still running without a terminal."""
    if task.until:
        return _run_until(context, choice, task, announce, in_background=in_background)

    def before_run(given: StartSummary) -> None:
        announce(given)
        settle_unfollowed_agenda(context, choice)

    return start.start(context, choice, task, before_run, in_background=in_background)
