"""Gives each project a lasting id, which names the volumes that hold its agents' state.

A project keeps its identity when it moves, and when its last workspace is removed. Another
repository at the same path gets a new one.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import Home, digest
from sandgate.workspace import lookup
from sandgate.workspace.model import DEFAULT, Workspace

if TYPE_CHECKING:
    from sandgate.git.commands import HostGit


class Identity(Struct):
    id: str = ""
    commit: str | None = None  # A commit that the repository had when a workspace was last made.
    mark: str | None = None  # The repository's fingerprint, from `moved.fingerprint`.
    # The prefixes of the slugs of the project's workspaces. They identify the project's
    # conversations in an undivided volume, which is one that all of a profile's projects share.
    slugs: list[str] = []
    # The project had a workspace before it had an identity, so it keeps the agent's settings from
    # the undivided volume.
    inherits_settings: bool = False
    # The project's volumes that have been given their share of the undivided volume. Each entry
    # names the volume and its engine.
    divided: list[str] = []


def _slug_prefix(ws: Workspace) -> str:
    return ws.slug if ws.name == DEFAULT else ws.slug.removesuffix(f"-{ws.name}")


@contextmanager
def editing(home: Home, original: Path) -> Iterator[Identity]:
    home.make(home.identities)
    with storage.edit(home.identity(original), Identity) as record:
        if not record.id:
            earlier = [ws for ws in lookup.every(home) if ws.original == original]
            record.id, record.inherits_settings = os.urandom(6).hex(), bool(earlier)
            usual = lookup.slug_for(home, original, DEFAULT)
            record.slugs = sorted({usual, *map(_slug_prefix, earlier)})
        yield record


def of(ws: Workspace) -> Identity:
    if ws.scratch:
        return Identity(digest(str(ws.original), 12))
    stored = storage.read(ws.home.identity(ws.original), Identity)
    if stored:
        return stored
    with editing(ws.home, ws.original) as record:
        return record


def confirm(home: Home, original: Path, git: HostGit, tip: str | None, mark: str | None) -> None:
    """Before a workspace is made, renew the identity if another project has taken this path.

    A fresh clone of the same project keeps the identity.
    """
    is_in_use = any(ws.original == original for ws in lookup.every(home))
    with editing(home, original) as record:
        is_same = is_in_use or record.mark in (None, mark)
        if not is_same and not (record.commit and git.resolve(f"{record.commit}^{{commit}}")):
            record.id, record.slugs, record.inherits_settings = os.urandom(6).hex(), [], False
        record.commit, record.mark = tip or record.commit, mark


def carry(home: Home, old: Path, new: Path) -> None:
    """Move a project's identity to its new path.

    A repository that later appears at the old path is then another project.
    """
    if old != new and home.identity(old).exists():
        is_in_use = any(ws.original == new for ws in lookup.every(home))
        if not is_in_use:
            home.identity(old).replace(home.identity(new))
