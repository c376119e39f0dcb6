"""Reads what a push would change. It runs in the bridge, where no attribute can hide a change."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sandgate.config.globs import Globs, exactly
from sandgate.errors import SandgateError
from sandgate.git import objects, ref_store
from sandgate.git.combine import Conflict, merge_trees
from sandgate.git.commands import HostGit, as_fields
from sandgate.git.objects import GITLINK, Change, Entry
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.review import findings
from sandgate.workspace.review.findings import Finding
from sandgate.workspace.sync.agent_repo import AgentRepo

_NO_FILTER = ("unspecified", "unset", "set", "lfs")
_MAX_SCANNED = 32 * 1024**2


class FileStat(NamedTuple):
    path: str
    added: int | None  # None for a binary file.
    removed: int | None


def diffstat(git: HostGit, old: str, new: str, *paths: str) -> list[FileStat]:
    options = ("-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none")
    rows = (row.split("\t", 2) for row in git.fields("diff-tree", *options, old, new, "--", *paths))
    return [FileStat(path, *(int(n) if n != "-" else None for n in (a, r))) for a, r, path in rows]


def _own_hooks(original: Original) -> Globs:
    """Paths in the tree that the original's own config runs or includes."""
    paths = [original.path / original.config.get("core.hookspath", original.common / "hooks")]
    paths += paths[0].iterdir() if paths[0].is_dir() else []
    for key, value in original.config.items():
        if re.fullmatch(r"include(if\..*)?\.path", key):
            paths.append(original.common / value)
    inside = (os.path.relpath(path.resolve(), original.path) for path in paths)
    return Globs((exactly(path) for path in inside if path != "."), ignore_case=True)


def _filters(git: HostGit, paths: Iterable[str], *options: str) -> dict[str, str]:
    rows = git.fields("check-attr", "-z", "--stdin", *options, "filter", stdin=as_fields(paths))
    named = zip(rows[::3], rows[2::3], strict=True)
    return {path: name for path, name in named if name not in _NO_FILTER}


def skipped_filters(
    git: HostGit, original: Original, elsewhere: str | None, changes: Sequence[Change]
) -> list[Finding]:
    """Files that the user's git would have cleaned or encrypted, as the agent's could not.

    `elsewhere` is the commit that they land on, if it is not checked out.
    """
    paths = {c.path for c in changes if c.new and c.new.mode not in (GITLINK, objects.LINK)}
    filters = _filters(original.git, paths)
    if elsewhere:
        git.run("read-tree", elsewhere)
        filters |= _filters(git, paths, "--cached")
    return [
        Finding(path, "filter", f"it would land as it is, without your git filter '{name[:50]}'")
        for path, name in sorted(filters.items())
    ]


def flags(
    git: HostGit,
    original: Original,
    net: Sequence[Change],
    earlier: Sequence[Change],
    commits: Mapping[str, str],
) -> list[Finding]:
    """`earlier` are the single commits' changes: what one adds and the next removes lands too.

    `commits` gives each new commit the id by which the user knows it.
    """
    final = {(change.path, change.new) for change in net}
    passing = [c for c in dict.fromkeys(earlier) if c.new and (c.path, c.new) not in final]
    changes = [*net, *passing]
    blobs = [e.id for c in changes for e in (c.old, c.new) if e and e.mode != GITLINK]
    sizes = objects.measure(git, blobs)
    hooks, found = _own_hooks(original), dict[tuple[str, str], Finding]()

    def readable(entry: Entry | None) -> bool:
        return bool(entry and sizes.get(entry.id, ("", _MAX_SCANNED))[1] < _MAX_SCANNED)

    wanted = [e.id for c in changes for e in (c.old, c.new) if e and readable(e)]
    reader = objects.contents(git, wanted)
    for number, change in enumerate(changes):
        old = next(reader)[1] if readable(change.old) else b""
        new = next(reader)[1] if readable(change.new) else None if change.new else b""
        for finding in findings.examine(change, old, new, hooks):
            if number >= len(net):
                finding = finding._replace(reason=f"{finding.reason} (in an earlier commit)")
            found.setdefault((finding.path, finding.kind), finding)
    result = sorted(found.values())
    for name, content in objects.contents(git, commits):
        where = f"commit {commits[name][:7]}"
        if findings.holds_secret(content):
            result.append(Finding(where, "secret", "its message seems to hold a key or token"))
        if character := findings.invisible(content.decode(errors="replace")):
            result.append(
                Finding(where, "invisible", f"it has an invisible character ({character})")
            )
    return result


def unpushed_range(repo: AgentRepo, original: Original) -> tuple[str, str, str]:
    """Three trees: what has crossed between the two, the sandbox's HEAD, and its files."""
    ws, git, history = repo.ws, repo.git, TransferHistory(repo.ws)
    history.resolve_pending(original)
    try:
        tip = original.base_tip(ws)
    except SandgateError:
        tip = None
    histories = history.settled(original, ws.base, tip).histories
    files, head = repo.files(), repo.state.busy_tip or ref_store.read(git)[0].commit
    own = objects.commits(git, [head], histories) if head else []
    ids = {commit.id for commit in own}
    frontier = [p for commit in own for p in commit.parents if p not in ids] if own else [head]
    bases = [commit for commit in frontier if commit]
    if len(bases) > 1:
        bases = git.lines("merge-base", "--independent", *bases)
    try:
        start = merge_trees(git, *bases) if len(bases) == 2 else None
    except Conflict:
        start = None
    return start or objects.tree_of(git, next(iter(bases), None)), objects.tree_of(git, head), files
