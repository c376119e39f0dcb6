"""Starts the agent for an editor, by the steps of `start`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from msgspec import Struct, structs

from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import abbreviated
from sandgate.operations.acp.reporter import EditorReporter
from sandgate.operations.commits import base
from sandgate.operations.context import Context
from sandgate.operations.running import choosing, runs, start, tasks
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.running.start import StartSummary, Task
from sandgate.sandbox.client.session import Session
from sandgate.workspace.model import DEFAULT, Workspace


class Launched(Struct, frozen=True):
    """A sandbox that is ready for the agent's command."""

    name: str
    session: Session
    argv: list[str]
    mode: str = ""  # The mode that each conversation begins in, unless that is left to the agent.
    has_record: bool = False  # False if another agent has the workspace's record, and its agenda.
    has_hooks: bool = True  # Without them, its tool calls are known only from its updates.
    held: ExitStack | None = None


def _base_to_follow(ws: Workspace, reporter: EditorReporter) -> str | None:
    drift = base.drift(ws)
    if not drift:
        return None
    if not drift.current:
        raise SandgateError(drift.summary, f"`agent-pull{ws.flag} --branch BRANCH` moves it")
    if ws.name != DEFAULT and not drift.is_deleted:
        reporter.warn(f"{drift.summary}; `agent-pull{ws.flag} --branch {drift.current}` moves it")
        return None
    options = {
        "move": (f"Move it to {drift.current}", "allow_once"),
        "stay": ("Leave it", "reject_once"),
    }
    answer = reporter.choose(f"Sandgate: {drift.summary}", options)
    if not answer:
        raise SandgateError(
            drift.summary, f"`agent-pull{ws.flag} --branch {drift.current}` moves it"
        )
    return drift.current if answer == "move" else None


class Launcher(Struct, frozen=True, kw_only=True):
    """What the command line has asked for."""

    agent: str | None
    workspace: str | None
    ask: bool
    provider: str
    model: str
    extra: Sequence[str]
    describe: Callable[[ChosenAgent, StartSummary], str]

    def __call__(self, context: Context, reporter: EditorReporter) -> Launched:
        choice = choosing.choose(
            context,
            self.agent,
            self.workspace,
            None,
            resume=False,
            provider=self.provider,
            model=self.model,
        )
        agent = choice.agent
        if not (agent.acp or agent.adapter):
            raise UsageError(
                f"Sandgate does not know how {agent.name} speaks to an editor",
                f"set agents.{agent.name}.acp to its command for the Agent Client Protocol",
            )
        if branch := _base_to_follow(choice.ws, reporter):
            choice = structs.replace(choice, ws=base.follow(context, choice.ws, branch))
        if key := choosing.exported_key(choice):
            reporter.note(key.how_to_broker)
        other = runs.live(choice.ws)
        if other:
            reporter.note(
                f"{other.agent} is at work in this workspace too; `-w NAME` gives each its own"
            )

        def before_run(given: StartSummary) -> None:
            reporter.summary(
                f"Sandgate: {agent.name} works in {abbreviated(choice.ws.clone)}",
                self.describe(choice, given),
            )
            tasks.settle_unfollowed_agenda(context, choice)

        held, task = ExitStack(), Task(prompt=None, extra=self.extra, ask=self.ask, in_editor=True)
        begun = held.enter_context(start.begun(context, choice, task, before_run))
        mode = "" if self.ask else agent.unattended_mode
        return Launched(
            agent.name, begun.session, begun.argv, mode, not other, agent.has_hooks_in_editor, held
        )
