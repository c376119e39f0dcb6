"""Which checkpoints are kept. Pure.

Each kind is thinned by itself, so no number of the agent's steps can push out a version of the
user's, or the checkpoint from before a prompt.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Cause = Literal["start", "prompt", "rewind", "edit", "staged", "tool", "command", "change"]

_HOUR, _DAY = 3600, 24 * 3600
_LONGEST = 30 * _DAY
_KEPT_AT_ANY_AGE = 20  # Or the first change after a long pause would have none before it.
# For each kind, its causes and how many of the newest are all kept.
_KINDS: tuple[tuple[tuple[Cause, ...], int], ...] = (
    (("start", "prompt", "rewind"), 1000),
    (("edit", "staged"), 1000),
    (("tool", "command"), 500),
    (("change",), 200),
)
_EXPENDABLE = ("tool", "command", "change")


class Checkpoint(Struct, frozen=True):
    id: str
    at: float
    cause: Cause
    label: str
    commit: str  # It has the files, and its parent is the HEAD of that time.
    tree: str
    parent: str | None
    branch: str | None  # Empty if HEAD was detached. None if HEAD cannot be put back.


def _period(age: float, at: float) -> tuple[int, float]:
    length = _HOUR // 6 if age < _DAY else _DAY
    return length, at // length


def by_age(checkpoints: Sequence[Checkpoint], now: float) -> list[Checkpoint]:
    """Oldest first. Beyond a kind's newest, one stays for each ten minutes, and later for each day."""
    kept = set()
    for causes, most in _KINDS:
        every = [each for each in checkpoints if each.cause in causes]
        own = [each for each in every if now - each.at < _LONGEST]
        older = {_period(now - each.at, each.at): each for each in reversed(own[:-most])}
        kept |= {each.id for each in (*older.values(), *own[-most:], *every[-_KEPT_AT_ANY_AGE:])}
    return [each for each in checkpoints if each.id in kept]


def by_size(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Without the older half of those that the agent alone can cause. The latest always stays."""
    expendable = [each.id for each in checkpoints[:-1] if each.cause in _EXPENDABLE]
    dropped = set(expendable[: (len(expendable) + 1) // 2])
    return [each for each in checkpoints if each.id not in dropped]
