"""Lists a workspace's checkpoints, and puts one back.

Among several repositories, a checkpoint of any one stands for all their files at its time. A
member's has an id such as `api:12`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from sandgate.operations.commits.named_paths import by_repository
from sandgate.operations.context import Context
from sandgate.sandbox.client import entry, locking, visits
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.protocol import frames
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.checkpoints.store import Cause, Checkpoints
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.transfer import rewind as rewinding
from sandgate.workspace.transfer.rewind import Rewinding


class Listed(Struct):
    id: str
    at: float
    cause: Cause
    label: str


class Rewound(Struct):
    id: str
    paths: list[str]
    moves_head: bool  # In any of the repositories.
    head: str | None  # Where the first repository's HEAD goes, if it moves.
    before: str | None = None  # The checkpoint that undoes this rewind.


class _Part(Struct):
    repo: AgentRepo
    planned: Rewinding
    is_whole: bool


def checkpoints(context: Context, ws: Workspace) -> list[Listed]:
    """The workspace's checkpoints, newest first."""
    found: list[Listed] = []
    for each in ws.repositories():
        visits.fetch_unsynced(each, context.reporter)
        times, prefix = {c.at for c in found}, "" if each is ws else f"{each.original.name}:"
        with locking.locked(each, context.reporter) as running:
            sync(each, running)
            own = (c for c in Checkpoints(each).newest_first if c.at not in times)
            found += (Listed(prefix + c.id, c.at, c.cause, c.label) for c in own)
    return sorted(found, key=lambda listed: -listed.at)


def _prepare(
    ws: Workspace,
    running: Mapping[str, Control | None],
    name: str,
    paths: Sequence[str],
    *,
    thorough: bool,
) -> list[_Part]:
    repos = [sync(each, running[each.slug], thorough=thorough) for each in ws.repositories()]
    names, named, parts = rewinding.names_in_each(ws, name), by_repository(ws, paths), []
    for repo in repos:
        slug = repo.ws.slug
        with naming(repo.ws):
            if slug in names and slug in named:
                planned = rewinding.prepare(repo, names[slug], named[slug])
            else:
                planned = Rewinding({}, None, moves_head=False)
        parts.append(_Part(repo, planned, is_whole=not paths))
    return parts


def _described(name: str, parts: Sequence[_Part], before: str | None = None) -> Rewound:
    first, *others = parts
    paths = sorted(first.planned.versions)
    paths += (
        part.repo.ws.prefix + path for part in others for path in sorted(part.planned.versions)
    )
    checkpoint = first.planned.checkpoint
    head = checkpoint.parent if checkpoint and first.planned.moves_head else None
    return Rewound(name, paths, any(part.planned.moves_head for part in parts), head, before)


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
    reporter, repositories = context.reporter, ws.repositories()
    for each in repositories:
        visits.fetch_unsynced(each, reporter)
    with locking.all_locked(repositories, reporter) as running:
        planned = _described(name, _prepare(ws, running, name, paths, thorough=False))
    if not planned.paths and not planned.moves_head:
        return planned
    confirm(planned)
    with entry.enter(ws, reporter, Purpose.FILES) as session:
        with locking.all_locked(repositories, reporter) as running:
            if not running[ws.slug]:
                raise frames.sandbox_ended()
            parts = _prepare(ws, running, name, paths, thorough=True)
            for part in parts:
                rewinding.make_way(part.repo, part.planned, reporter)
            now = time.time()
            before, *_ = [rewinding.save_present(part.repo, name, now) for part in parts]
            for part in parts:
                tells_agent = name != rewinding.AGENT
                rewinding.rewind(
                    part.repo, part.planned, is_whole=part.is_whole, tells_agent=tells_agent
                )
                for notice in part.repo.take_notices():
                    reporter.warn(part.repo.ws.named(notice))
        session.leave()
    return _described(name, parts, before)
