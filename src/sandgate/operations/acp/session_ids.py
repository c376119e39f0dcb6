"""Remembers the agent's id for each conversation that the editor knows by another.

During a slow start, the editor gets an id of Sandgate's, so that it can show the progress.
"""

from __future__ import annotations

import uuid

from msgspec import Struct

from sandgate.base import storage
from sandgate.workspace.model import Workspace

_KEPT = 500


class _Ids(Struct):
    of_agent: dict[str, str] = {}  # By the editor's id.


def new() -> str:
    return f"sandgate-{uuid.uuid4()}"


def _read(ws: Workspace) -> dict[str, str]:
    return (storage.read_unless_damaged(ws.paths.editor_sessions, _Ids) or _Ids()).of_agent


def remember(ws: Workspace, editors_id: str, agents_id: str) -> None:
    pairs = [*_read(ws).items(), (editors_id, agents_id)]
    storage.write(ws.paths.editor_sessions, _Ids(dict(pairs[-_KEPT:])))


def of_agent(ws: Workspace, editors_id: str) -> str:
    return _read(ws).get(editors_id, editors_id)


def of_editor(ws: Workspace) -> dict[str, str]:
    """By the agent's id."""
    return {agents: editors for editors, agents in _read(ws).items()}
