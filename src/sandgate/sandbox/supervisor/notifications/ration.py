"""Keeps notifications to a few a minute, over all of the user's workspaces."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import locks, storage
from sandgate.base.paths import Home

# One workspace gets fewer, so that an agent cannot crowd the others out.
MOST, MOST_OF_ONE = 6, 4
_MINUTE = 60


class Ration(Struct):
    sent: list[tuple[float, str]] = []  # Each with its workspace's slug.
    missed: int = 0

    def take(self, slug: str, now: float) -> int | None:
        """None if there is no room. Otherwise, how many have found none since the last."""
        self.sent = [(when, whose) for when, whose in self.sent if abs(now - when) < _MINUTE]
        if len(self.sent) >= MOST or sum(whose == slug for _, whose in self.sent) >= MOST_OF_ONE:
            self.missed += 1
            return None
        self.sent.append((now, slug))
        missed, self.missed = self.missed, 0
        return missed


def take(home: Home, slug: str, now: float) -> int | None:
    with locks.hold_briefly(home.notifications.with_suffix(".lock"), locks.Rank.RECORD):
        ration = storage.read_if_sound(home.notifications, Ration) or Ration()
        missed = ration.take(slug, now)
        storage.write(home.notifications, ration, durable=False)
    return missed
