"""Reaches the verdict on one entry of a race."""

from __future__ import annotations

from sandgate.base.paths import digest
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.operations.commits.judging import Judge, SetupFailed, work_of
from sandgate.operations.context import Context
from sandgate.operations.race.entries import Rules, Verdict
from sandgate.sandbox.client import visits
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import preview


def _passes_untouched(ws: Workspace, judge: Judge, git: HostGit, tree: str) -> bool:
    """Whether the check passes on the tree that the entry started from.

    The stored output of the entry's own check is put back afterwards. If `setup` fails, the check
    counts as failed, since the entry's work may be what lets it run at all.
    """
    output = ws.paths.check_output.read_bytes()
    try:
        return judge.run(git, objects.carrier(git, tree))[0]
    except SetupFailed:
        return False
    finally:
        ws.paths.check_output.write_bytes(output)


def reach(
    context: Context, ws: Workspace, rules: Rules, before: Verdict | None, starts: dict[str, bool]
) -> Verdict:
    """Judge an entry, or return the earlier verdict `before` if that still stands.

    A verdict stands while the work and the settings are unchanged, and for good once the work has
    been pushed.

    `starts` is a cache that all entries of a race share. It says, for each tree that an entry
    started from, whether the check passes on that tree.
    """
    if before and TransferHistory.load(ws).pushes:
        return before
    visits.fetch_unsynced(ws, context.reporter)
    work, judge = work_of(context, ws), Judge(context, ws, rules.check, rules.timeout)
    settings_stamp = digest(repr(judge.loaded.settings), 16)
    is_complete = before and (not before.passed or before.passes_untouched is not None)
    if (
        before
        and is_complete
        and (before.stamp, before.settings_stamp) == (work.stamp, settings_stamp)
    ):
        return before
    with bridge(ws, Original.of(ws)) as git:
        stat = preview.diffstat(git, work.start, work.files)
        has_uncommitted = work.files != objects.tree_of(git, work.head)
        found = judge.judge(git, work, rules.tests, needs_new_tests=False)
        if found.passed and work.start not in starts:
            context.reporter.tell("Running the check on the files as they were before the race...")
            starts[work.start] = _passes_untouched(ws, judge, git, work.start)
    return Verdict(
        stamp=work.stamp,
        settings_stamp=settings_stamp,
        passed=found.passed,
        changed_tests=found.changed_tests,
        files=len(stat),
        lines=sum((file.added or 0) + (file.removed or 0) for file in stat),
        has_uncommitted=has_uncommitted,
        remark=found.remark,
        passes_untouched=starts[work.start] if found.passed else None,
    )
