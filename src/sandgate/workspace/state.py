"""What the host remembers between syncs."""

from __future__ import annotations

import json

from sandgate import records
from sandgate.workspace.model import Workspace
from sandgate.workspace.refs import Refs


class SyncState:
    def __init__(self, ws: Workspace) -> None:
        self._file = ws.host / "sync.json"
        record = records.read(self._file)
        self.agreed = Refs(*record.get("agreed", ("", {})))
        # One-way refs that the agent has, and the tips whose objects are all in the store.
        self.given: dict[str, str] = record.get("given", {})
        self.stored: dict[str, str] = record.get("stored", {})
        self.shallow: list[str] = record.get("shallow", [])
        # The agent's stashes, worktrees and other refs that hold commits.
        self.extras: dict[str, str] = record.get("extras", {})
        self.refused: dict[str, str] = record.get("refused", {})
        self.busy: str = record.get("busy", "")
        # Whether the agent's index, or a mirrored agent's whole volume, is out of date.
        self.stale: bool = record.get("stale", False)
        self.notices: list[str] = record.get("notices", [])
        # The submodule files that are in the clone, and in a mirrored agent's tree.
        self.filled: dict[str, str] = record.get("filled", {})
        # Mirrored only: the agent's files as a commit, the tree last written to the clone, the
        # paths that do not follow and why, and whether the volume may hold more than all that.
        self.work: str | None = record.get("work")
        self.shown: str | None = record.get("shown")
        self.paused: dict[str, str] = record.get("paused", {})
        self.submodule_edits: list[str] = record.get("submodule_edits", [])
        self.unsynced: bool = record.get("unsynced", False)
        self._saved = json.dumps(self._fields())

    def _fields(self) -> records.Json:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def save(self) -> None:
        if (text := json.dumps(self._fields())) != self._saved:
            records.write(self._file, self._fields())
            self._saved = text

    def notify(self, message: str) -> None:
        """Leave a message for the next command that reports."""
        if message not in self.notices:
            self.notices = [*self.notices[-19:], message]

    def take_notices(self) -> list[str]:
        notices, self.notices = self.notices, []
        self.save()
        return notices
