"""One round of `--until`: checks the agent's files, and words a failure for the agent."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import structs

from sandgate.base.text import list_briefly
from sandgate.git import objects
from sandgate.operations.commits import judging
from sandgate.operations.commits.judging import Judge, Judgement
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking, visits
from sandgate.sandbox.protocol.agenda import Until
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import marks, original_tests
from sandgate.workspace.sync.syncing import sync

_MOST_OUTPUT = 12_000  # The characters of a failed check's output that the agent gets.


def mark_start(context: Context, ws: Workspace) -> None:
    """Remember the files as they are now. The tests among them count as the original ones."""
    with locking.locked(ws, context.reporter) as running:
        repo = sync(ws, running)
        given = judging.given_tree(repo, repo.git.resolve("HEAD"))
        marks.set_mark(repo.git, marks.BEFORE_THE_TASK, repo.files(), given)


def check(
    context: Context, ws: Workspace, until: Until, is_called_off: Callable[[], bool]
) -> Judgement:
    visits.fetch_unsynced(ws, context.reporter)
    work = judging.work_of(context, ws)
    with locking.locked(ws, context.reporter):
        start = marks.files_at(clone_git(ws), marks.BEFORE_THE_TASK, work.start) or work.start
    work = structs.replace(work, start=start)
    with bridge(ws, Original.of(ws)) as git:
        # The task may be to write the first tests, or the very file that the check runs.
        added = [each.path for each in objects.changes(git, start, work.files) if not each.old]
        needs_new_tests = any(path in until.check for path in added) or not any(
            original_tests.among(objects.listing(git, start), until.tests)
        )
        judge = Judge(context, ws, until.check, until.timeout, is_called_off)
        return judge.judge(git, work, until.tests, needs_new_tests=needs_new_tests)


def failure_prompt(ws: Workspace, until: Until, found: Judgement, *, repeats_task: bool) -> str:
    """With `repeats_task`, the prompt is for an agent that does not remember its earlier turns."""
    file = ws.paths.check_output
    output = file.read_text().strip() if file.exists() else ""
    parts = [
        until.first_prompt if repeats_task else "",
        f"The check `{until.check}` failed on a fresh copy of your files. Fix the cause, and commit.",
        found.changed_tests
        and f"It ran without your changes to {list_briefly(found.changed_tests, 20)}, since the"
        " work must pass the tests as they were.",
        found.remark and f"Sandgate told the user: {found.remark}",
        output and f"Its output ended with:\n\n{output[-_MOST_OUTPUT:]}",
    ]
    return "\n\n".join(part for part in parts if part)
