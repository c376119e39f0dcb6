"""Decides which checkpoints are kept. Pure.

Each kind of checkpoint is thinned separately. So however many steps the agent takes, they cannot
push out a checkpoint of the user's edits, or one from before a prompt.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Cause = Literal["start", "prompt", "rewind", "edit", "staged", "tool", "command", "change"]

_HOUR, _DAY = 3600, 24 * 3600
_MAX_AGE = 30 * _DAY
# This many of each kind never expire. Otherwise the first change after a long pause would have no
# checkpoint before it to go back to.
_KEPT_AT_ANY_AGE = 20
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
    commit: str  # This commit holds the files, and its parent is the HEAD of that time.
    tree: str
    parent: str | None
    branch: str | None  # Empty if HEAD was detached. None if HEAD cannot be put back.


def _period(age: float, at: float) -> tuple[int, float]:
    length = _HOUR // 6 if age < _DAY else _DAY
    return length, at // length


def by_age(checkpoints: Sequence[Checkpoint], now: float) -> list[Checkpoint]:
    """The checkpoints to keep, oldest first.

    Beyond the newest of each kind, one is kept for every ten minutes of the last day, and one for
    every day before that.
    """
    kept = set()
    for causes, most in _KINDS:
        every = [each for each in checkpoints if each.cause in causes]
        own = [each for each in every if now - each.at < _MAX_AGE]
        older = {_period(now - each.at, each.at): each for each in reversed(own[:-most])}
        kept |= {each.id for each in (*older.values(), *own[-most:], *every[-_KEPT_AT_ANY_AGE:])}
    return [each for each in checkpoints if each.id in kept]


def by_size(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """The checkpoints to keep when space is short.

    This drops the older half of the checkpoints that the agent can cause by itself. The latest
    checkpoint always stays.
    """
    expendable = [each.id for each in checkpoints[:-1] if each.cause in _EXPENDABLE]
    dropped = set(expendable[: (len(expendable) + 1) // 2])
    return [each for each in checkpoints if each.id not in dropped]
