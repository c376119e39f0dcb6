"""What the host remembers between syncs."""

from __future__ import annotations

import json

from sandgate import records
from sandgate.errors import SandgateError
from sandgate.git.refs import Refs
from sandgate.workspace.model import Workspace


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
        # Whether the volume is half filled, and whether `work` has yet to be written to the clone.
        self.seeding: bool = record.get("seeding", False)
        self.unshown: bool = record.get("unshown", False)
        # What is wrong with the agent's git dir, and the cause and hint of a failure of our own.
        self.damage: str = record.get("damage", "")
        self.blocked: list[str] | None = record.get("blocked")
        # The cause and hint of why the agent's git did not take the clone's commits.
        self.lagging: list[str] | None = record.get("lagging")
        self.busy_tip: str | None = record.get("busy_tip")
        # The last look from inside: its lists of paths, the agent's index as a commit, and that
        # index's stamp. `surveyed` is whether no command has run since; older records lack it.
        self.seen: dict[str, list[str]] = record.get("seen", {})
        self.staged: str | None = record.get("staged")
        self.surveyed_index: list[int] | None = record.get("surveyed_index")
        self.surveyed: bool | None = record.get("surveyed")
        self._saved = json.dumps(self._fields())

    @property
    def agent_is_busy(self) -> bool:
        return self.busy.endswith("in the sandbox")

    def block(self, error: SandgateError) -> None:
        self.blocked = [error.cause, error.hint]

    def forget_agent(self) -> None:
        """For a side that starts afresh."""
        self.given, self.shallow, self.extras, self.refused = {}, [], {}, {}
        self.seen, self.staged, self.damage, self.busy = {}, None, "", ""
        self.filled.pop("agent", None)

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
