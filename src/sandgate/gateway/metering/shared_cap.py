"""One cap on spending for several workspaces, each of which has a supervisor of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from sandgate.base import locks, logs, storage
from sandgate.gateway.usage import Ledger
from sandgate.workspace.model import Workspace


class Amount(Struct, frozen=True):
    tokens: int = 0
    usd: float = 0

    def __add__(self, other: Amount) -> Amount:
        return Amount(self.tokens + other.tokens, self.usd + other.usd)

    @classmethod
    def spent(cls, ledger: Ledger) -> Amount:
        return cls(sum(part.tokens for part in ledger.by_model.values()), ledger.known_usd)


class _Members(Struct):
    slugs: list[str] = []


def _members(ws: Workspace) -> list[str]:
    return (storage.read_unless_damaged(ws.paths.shared_cap, _Members) or _Members()).slugs


def share(workspaces: Sequence[Workspace]) -> None:
    """Puts the workspaces under one cap. Call it before any of them starts."""
    for ws in workspaces:
        storage.write(ws.paths.shared_cap, _Members([member.slug for member in workspaces]))


class SharedCap:
    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._members = _members(ws)
        self._others = [ws.home.workspace(slug) for slug in self._members if slug != ws.slug]
        self.has_others = bool(self._others)
        # A supervisor that was killed may have left its reservation behind.
        ws.paths.reserved_usage.unlink(missing_ok=True)

    @contextmanager
    def others(self) -> Iterator[tuple[Amount, Amount]]:
        """Yields what the other workspaces have spent, and what they have reserved.

        A lock keeps them from starting a call while the block runs.
        """
        home, spent, reserved = self._ws.home, Amount(), Amount()
        lock = home.spending_lock
        with locks.hold_and_remove(lock, locks.Rank.RECORD) if self._others else nullcontext():
            for paths in self._others:
                # Skip an unrelated workspace that has taken the name of a removed member.
                if storage.read_unless_damaged(paths.shared_cap, _Members) != _Members(
                    self._members
                ):
                    continue
                # The reservation is read before the ledger, so that a call which ends between the
                # two reads is not missed.
                if locks.is_held(paths.supervisor_lock):
                    reserved += (
                        storage.read_unless_damaged(paths.reserved_usage, Amount) or Amount()
                    )
                spent += Amount.spent(storage.read_unless_damaged(paths.usage, Ledger) or Ledger())
            yield spent, reserved

    def reserve(self, amount: Amount) -> None:
        if self._others:
            with logs.ignoring(OSError):  # A full disk is reported when the ledger is written.
                storage.write(self._ws.paths.reserved_usage, amount, durable=False)
