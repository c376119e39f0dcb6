"""`push --all`: lands each of the project's finished workspaces in turn."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.git.merges import Conflict
from sandgate.operations.commits.push import PushOutcome, Reviewer, push
from sandgate.operations.commits.push_part import Options, Rehearsal
from sandgate.operations.context import Context
from sandgate.operations.race import entries
from sandgate.operations.running import runs
from sandgate.operations.workspaces import status
from sandgate.sandbox.protocol import agenda
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import state


class Attempt(Struct):
    ws: Workspace
    outcome: PushOutcome | None = None
    passed_over: SandgateError | None = None  # Why its work did not land.
    left_out: str = ""  # Why it is not among the finished workspaces.

    @property
    def conflicts(self) -> list[str]:
        return self.passed_over.paths if isinstance(self.passed_over, Conflict) else []


def _may_have_work(context: Context, ws: Workspace, options: Options) -> bool:
    found = status.quick_overview(ws, context.reporter)
    is_unsure = found.state != "stopped" or state.read(ws).may_hold_more
    return bool(found.ahead or (options.commit_all and found.dirty) or is_unsure)


def _why_left_out(ws: Workspace) -> str:
    if ws.lead:
        return "it lands together with its lead, from that project"
    if runs.is_live(ws):
        return "its agent is still running"
    if any(not entry.record.is_kept or not entry.can_win for entry in entries.among([ws])):
        return "it has not won its race"
    return ""


def _require_finished(ws: Workspace, options: Options) -> None:
    due, alone = agenda.read(ws.paths), f"`agent-push{ws.flag}` lands it as it is"
    if due.prompts:
        raise SandgateError("its agent has yet to take a prompt", alone)
    if due.unmet_check and not options.check:
        raise SandgateError(f"its check `{due.unmet_check}` has not passed", alone)


def push_all(
    context: Context,
    options: Options,
    reviewer_for: Callable[[Workspace], Reviewer],
    on_attempt: Callable[[Attempt], None],
) -> list[Attempt]:
    """Push the oldest workspace first. One that cannot land is passed over, and stops no other."""
    attempts = []
    with ExitStack() as bridges:
        rehearsal = Rehearsal(bridges) if options.dry_run else None
        for ws in sorted(context.project_workspaces(), key=lambda each: each.created):
            attempt = Attempt(ws)
            try:
                attempt.ws = ws = context.repository(ws.name)
                if not any(_may_have_work(context, each, options) for each in ws.repositories()):
                    continue
                attempt.left_out = _why_left_out(ws)
                if not attempt.left_out:
                    _require_finished(ws, options)
                    attempt.outcome = push(context, ws, options, reviewer_for(ws), rehearsal)
            except SandgateError as error:
                attempt.passed_over = error
            attempts.append(attempt)
            on_attempt(attempt)
    return attempts
