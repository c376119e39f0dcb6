"""The branches and HEAD of the clone or of the agent's copy, and how to reconcile the two. Pure."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

HEADS = "refs/heads/"
ORIGIN = "refs/remotes/origin/"
# SAVED keeps work that exists nowhere else. REPLACED keeps old tips that have a newer version.
SAVED, REPLACED = "refs/sandgate/saved/", "refs/sandgate/replaced/"
_ID = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
_BAD_NAME = re.compile(r"[\0-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(?:/|\Z)|[./]\Z|[^/]{251}")
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_name(text: str) -> bool:
    return text.startswith("refs/") and len(text) < 1000 and not _BAD_NAME.search(text)


def operation_in_progress(git_dir_entries: Iterable[str]) -> str:
    entries = set(git_dir_entries)
    return next((name for marker, name in _OPERATIONS.items() if marker in entries), "")


class Refs(Struct, frozen=True, array_like=True):
    head: str  # A branch's full name, or an id when detached.
    branches: dict[str, str]

    @property
    def attached(self) -> bool:
        return self.head.startswith(HEADS)

    @property
    def commit(self) -> str | None:
        return self.branches.get(self.head) if self.attached else self.head

    @property
    def tips(self) -> dict[str, str]:
        return self.branches if self.attached else {**self.branches, "HEAD": self.head}


class RefPlan(Struct, frozen=True):
    target: Refs
    overruled: dict[str, str]  # The user's tips that lost to the agent's.
    replaced: set[str]  # Other tips that the target leaves behind.


def reconcile(
    agreed: Refs, host: Refs, agent: Refs, contains: Callable[[str, str], bool]
) -> RefPlan:
    """Plans the refs that both sides should have, given the refs that they last `agreed` on.

    Where the two have diverged, the agent's tip wins. No tip is lost: it stays reachable, or the
    plan names it.
    """
    overruled: dict[str, str] = {}

    def pick(name: str, old: str | None, ours: str | None, theirs: str | None) -> str | None:
        if ours in (old, theirs):
            return theirs
        if theirs == old or theirs is None:
            return ours
        if ours and is_id(ours):
            if is_id(theirs) and contains(ours, theirs):
                return ours
            if not (is_id(theirs) and contains(theirs, ours)):
                overruled[name] = ours
        return theirs

    branches = {}
    for name in sorted({*host.branches, *agent.branches}):
        if tip := pick(name, *(side.branches.get(name) for side in (agreed, host, agent))):
            branches[name] = tip
    head = pick("HEAD", agreed.head, host.head, agent.head) or agent.head
    # One side may have switched to a branch that the other deleted.
    for side in (agent, host):
        if side.head == head and side.attached and side.commit and head != agreed.head:
            branches.setdefault(head, side.commit)
    # Git cannot hold both `a` and `a/b`.
    for name in [name for name in branches if name not in agent.branches]:
        rivals = (other for other in branches if other in agent.branches)
        if any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in rivals):
            overruled[name] = branches.pop(name)
            head = agent.head if head == name else head

    target = Refs(head, branches)
    kept = {*target.tips.values(), *overruled.values()}
    replaced = set()
    for side in (agreed, host, agent):
        for name, tip in side.tips.items():
            successor = target.commit if name == "HEAD" else branches.get(name)
            if tip not in kept and not (successor and contains(successor, tip)):
                replaced.add(tip)
    return RefPlan(target, overruled, replaced)
