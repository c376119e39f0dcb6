"""Finds the work of past pushes in a change, whatever commits carry it."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.git import objects, patches
from sandgate.git.commands import HostGit
from sandgate.workspace.past_pushes import Push

_MOST_PUSHES = 20


def paths(git: HostGit, pushes: Sequence[Push], before: str, after: str) -> list[str]:
    """The paths at which the change from `before` to `after` repeats the work of a push."""
    recent = [push for push in pushes if push.start][-_MOST_PUSHES:]
    if not recent or before == after:
        return []
    present = set(objects.existing(git, (end for p in recent for end in (p.start, p.after))))
    rows = [f"{push.after} {push.start}" for push in recent if {push.start, push.after} <= present]
    net = {change.path: change for change in objects.changes(git, before, after)}
    changed = zip(rows, objects.changes_of_each(git, rows), strict=True)
    overlapping = {
        row: both for row, each in changed if (both := [c for c in each if c.path in net])
    }
    if not overlapping:
        return []
    whole, *earlier = patches.of_each(git, [f"{after} {before}", *overlapping])
    found: set[str] = set()
    for changes, patch in zip(overlapping.values(), earlier, strict=True):
        is_repeated = whole.share_of(patch) == 1
        found.update(change.path for change in changes if is_repeated or change == net[change.path])
    return sorted(found)
