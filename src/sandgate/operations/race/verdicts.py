"""Reaches the verdict on one entry of a race."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.base.paths import digest
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.operations.commits.check import Version
from sandgate.operations.commits.judging import (
    Judge,
    JudgedWork,
    SetupFailed,
    bridged,
    stamp_of,
    work_of,
)
from sandgate.operations.context import Context
from sandgate.operations.race.entries import Rules, Verdict
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import preview


def _passes_untouched(
    ws: Workspace, judge: Judge, work: Sequence[tuple[HostGit, JudgedWork]]
) -> bool:
    """Whether the check passes on the tree that the entry started from.

    The stored output of the entry's own check is put back afterwards. If `setup` fails, the check
    counts as failed, since the entry's work may be what lets it run at all.
    """
    output = ws.paths.check_output.read_bytes()
    try:
        return judge.run([Version(w.ws, git, objects.carrier(git, w.start)) for git, w in work])[0]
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
    if before and any(TransferHistory.load(each).pushes for each in ws.repositories()):
        return before
    every, judge = work_of(context, ws), Judge(context, ws, rules.check, rules.timeout)
    stamp, settings_stamp = stamp_of(every), digest(repr(judge.loaded.settings), 16)
    is_complete = before and (not before.passed or before.passes_untouched is not None)
    if before and is_complete and (before.stamp, before.settings_stamp) == (stamp, settings_stamp):
        return before
    start = "+".join(each.start for each in every)
    with bridged(every) as work:
        stat = [file for git, w in work for file in preview.diffstat(git, w.start, w.files)]
        has_uncommitted = any(w.files != objects.tree_of(git, w.head) for git, w in work)
        found = judge.judge(work, rules.tests, needs_new_tests=False)
        if found.passed and start not in starts:
            context.reporter.tell("Running the check on the files as they were before the race...")
            starts[start] = _passes_untouched(ws, judge, work)
    return Verdict(
        stamp=stamp,
        settings_stamp=settings_stamp,
        passed=found.passed,
        changed_tests=found.changed_tests,
        files=len(stat),
        lines=sum((file.added or 0) + (file.removed or 0) for file in stat),
        has_uncommitted=has_uncommitted,
        remark=found.remark,
        passes_untouched=starts[start] if found.passed else None,
    )
