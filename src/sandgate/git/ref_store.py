"""Reads and moves the refs of one repository, and keeps its index in step with HEAD.

A "side" is either of the two repositories that a sync joins: the clone, or the agent's copy.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from msgspec import Struct

from sandgate.git import index, objects
from sandgate.git.commands import Git, GitError, HostGit, as_lines
from sandgate.git.refs import HEADS, ORIGIN, Refs

SUBMODULES = "refs/sandgate/submodules"


class Moved(Struct, frozen=True):
    reached: Refs
    error: GitError | None = None  # Why some ref stayed where it was.


def all_refs(git: HostGit, *prefixes: str) -> dict[str, str]:
    rows = git.lines("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
    return dict(row.split(" ") for row in rows)


def head_of(git: HostGit) -> str:
    """What HEAD holds: a branch's full name, or a commit's id if HEAD is detached."""
    head = (git.git_dir / "HEAD").read_text(errors="surrogateescape")
    return head.removeprefix("ref: ").removesuffix("\n")


def read(git: HostGit) -> tuple[Refs, dict[str, str]]:
    """Returns the clone's branches and HEAD, and separately its one-way refs.

    Those are the tags, origin's branches and the submodules ref, which are only sent to the agent.
    """
    found = all_refs(git, HEADS, "refs/tags/", ORIGIN, SUBMODULES)
    branches = {name: found.pop(name) for name in list(found) if name.startswith(HEADS)}
    return Refs(head_of(git), branches), found


def _update(git: Git, commands: Iterable[str]) -> GitError | None:
    if not (text := as_lines(commands)):
        return None
    result = git.attempt("update-ref", "--no-deref", "-m", "sandgate", "--stdin", stdin=text)
    return git.failure("update-ref", result) if result.code else None


def assign(git: Git, old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """Changes a set of refs from `old` to `new`, without checking their present values.

    Use it only for refs that nothing else writes.
    """
    for commands in (
        [f"delete {name}" for name in old if name not in new],
        [f"update {name} {tip}" for name, tip in new.items() if old.get(name) != tip],
    ):
        if commands:
            git.run("update-ref", "--no-deref", "--stdin", stdin=as_lines(commands))


def set_or_delete(git: Git, tips: Mapping[str, str | None]) -> None:
    commands = (f"update {name} {tip}" if tip else f"delete {name}" for name, tip in tips.items())
    git.run("update-ref", "--no-deref", "--stdin", stdin=as_lines(commands))


def keep_all(git: HostGit, prefix: str, label: str, tips: Iterable[str]) -> list[str]:
    """Put each tip under a ref of its own, and return those refs."""
    kept = {f"{prefix}{time.strftime('%Y%m%d')}-{label}-{tip[:10]}": tip for tip in tips}
    assign(git, {}, kept)
    return list(kept)


def keep(git: HostGit, prefix: str, label: str, tip: str) -> str:
    return keep_all(git, prefix, label, [tip])[0]


def move(git: Git, host: HostGit, old: Refs, new: Refs) -> Moved:
    """Moves a side's refs from `old` towards `new`, and returns how far they got.

    Working files stay as they are. The index is updated before the refs: that step can be repeated,
    so a crash between the two loses nothing. Each branch is updated only if it still has its old
    value, so a branch that someone has moved meanwhile is left alone.
    """
    before, after = (side.commit or objects.tree_of(host, None) for side in (old, new))
    if before != after:
        if git.resolve("HEAD") != old.commit:
            return Moved(old)
        index.follow(git, before, after)
    branches = dict(old.branches)
    gone = {n: f"delete {n} {tip}" for n, tip in old.branches.items() if n not in new.branches}
    changed = {
        name: f"update {name} {tip} {old.branches.get(name, '0' * len(tip))}"
        for name, tip in new.branches.items()
        if old.branches.get(name) != tip
    }
    last_error = None
    for commands in (gone, changed):
        batch_error = _update(git, commands.values())
        for name, command in commands.items():
            if batch_error and (error := _update(git, [command])):
                last_error = error
                continue
            branches.pop(name, None)
            if name in new.branches:
                branches[name] = new.branches[name]
    reached = Refs(new.head, branches)
    if reached.commit != new.commit:
        index.follow(git, after, before)
        return Moved(Refs(old.head, branches), last_error)
    if new.head != old.head:
        point_head(git, new)
    return Moved(reached, last_error)


def point_head(git: Git, refs: Refs) -> None:
    how = ("symbolic-ref",) if refs.attached else ("update-ref", "--no-deref")
    git.run(*how, "HEAD", refs.head)
