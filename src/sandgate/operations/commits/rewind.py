"""Lists a workspace's checkpoints, and puts one back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from sandgate.operations.context import Context
from sandgate.sandbox.client import entry, locking, visits
from sandgate.workspace.checkpoints.store import Cause, Checkpoints
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import rewind as rewinding


class Listed(Struct):
    id: str
    at: float
    cause: Cause
    label: str


class Rewound(Struct):
    id: str
    paths: list[str]
    moves_head: bool
    head: str | None
    before: str | None = None  # The checkpoint that undoes this rewind.


def checkpoints(context: Context, ws: Workspace) -> list[Listed]:
    """The workspace's checkpoints, newest first."""
    visits.fetch_unsynced(ws, context.reporter)
    with locking.locked(ws, context.reporter) as running:
        sync(ws, running)
        return [Listed(c.id, c.at, c.cause, c.label) for c in Checkpoints(ws).newest_first]


def _described(name: str, planned: rewinding.Rewinding, before: str | None = None) -> Rewound:
    head = planned.checkpoint.parent if planned.checkpoint and planned.moves_head else None
    return Rewound(name, sorted(planned.versions), planned.moves_head, head, before)


def rewind(
    context: Context,
    ws: Workspace,
    name: str,
    paths: Sequence[str],
    confirm: Callable[[Rewound], None],
) -> Rewound:
    """Put back the checkpoint `name`, or only the given paths of it.

    If anything would change, `confirm` is shown that first, and may raise to prevent it.
    """
    reporter = context.reporter
    visits.fetch_unsynced(ws, reporter)
    with locking.locked(ws, reporter) as running:
        planned = _described(name, rewinding.prepare(sync(ws, running), name, paths))
    if not planned.paths and not planned.moves_head:
        return planned
    confirm(planned)
    with entry.locked_inside(ws, reporter) as inside:
        repo = sync(ws, inside, thorough=True)
        done = _described(name, *rewinding.rewind(repo, name, paths, reporter))
        for notice in repo.take_notices():
            reporter.warn(notice)
    return done
