"""One round of `--until`: checks the agent's files, and words a failure for the agent."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import structs

from sandgate.base.text import list_briefly
from sandgate.git import objects
from sandgate.operations.commits import judging
from sandgate.operations.commits.judging import Judge, JudgedWork, Judgement
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking
from sandgate.sandbox.protocol.agenda import Until
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import marks, original_tests
from sandgate.workspace.sync.syncing import sync

_MOST_OUTPUT = 12_000  # The characters of a failed check's output that the agent gets.


def mark_start(context: Context, ws: Workspace) -> None:
    """Remember the files as they are now. The tests among them count as the original ones."""
    for each in ws.reread().repositories():
        with locking.locked(each, context.reporter) as running:
            repo = sync(each, running)
            given = judging.given_tree(repo, repo.git.resolve("HEAD"))
            marks.set_mark(repo.git, marks.BEFORE_THE_TASK, repo.files(), given)


def _since_the_task(context: Context, work: JudgedWork) -> JudgedWork:
    with locking.locked(work.ws, context.reporter):
        start = marks.files_at(clone_git(work.ws), marks.BEFORE_THE_TASK, work.start)
    return structs.replace(work, start=start or work.start)


def check(
    context: Context, ws: Workspace, until: Until, is_called_off: Callable[[], bool]
) -> Judgement:
    found = [_since_the_task(context, each) for each in judging.work_of(context, ws)]
    with judging.bridged(found) as work:
        # The task may be to write the first tests, or the very file that the check runs.
        changes = (c for git, each in work for c in objects.changes(git, each.start, each.files))
        has_added_check = any(change.path in until.check for change in changes if not change.old)
        had_tests = any(
            any(original_tests.among(objects.listing(git, each.start), until.tests))
            for git, each in work
        )
        judge = Judge(context, ws, until.check, until.timeout, is_called_off)
        return judge.judge(work, until.tests, needs_new_tests=has_added_check or not had_tests)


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
