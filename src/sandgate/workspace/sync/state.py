"""What the host remembers between syncs."""

from __future__ import annotations

from dataclasses import dataclass, field

from sandgate import storage
from sandgate.errors import SandgateError
from sandgate.git.refs import Refs
from sandgate.serialization import encode
from sandgate.workspace.model import Workspace


@dataclass
class SyncRecord:
    # The branches and HEAD that both sides last had.
    agreed: Refs = field(default_factory=lambda: Refs("", {}))
    # One-way refs that the agent has, and the tips whose objects are all in the store.
    given: dict[str, str] = field(default_factory=dict)
    stored: dict[str, str] = field(default_factory=dict)
    shallow: list[str] = field(default_factory=list)
    # The agent's stashes, worktrees and other refs that hold commits.
    extras: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    busy: str = ""
    # Whether the agent's index, or a mirrored agent's whole volume, is out of date.
    stale: bool = False
    notices: list[str] = field(default_factory=list)
    # The submodule files that are in the clone, and in a mirrored agent's tree.
    filled: dict[str, str] = field(default_factory=dict)
    # Mirrored only: the agent's files as a commit, the tree last written to the clone, the
    # paths that do not follow and why, and whether the volume may hold more than all that.
    work: str | None = None
    shown: str | None = None
    paused: dict[str, str] = field(default_factory=dict)
    submodule_edits: list[str] = field(default_factory=list)
    unsynced: bool = False
    # Whether the volume is half filled, and whether `work` has yet to be written to the clone.
    seeding: bool = False
    unshown: bool = False
    # What is wrong with the agent's git dir, and the cause and hint of a failure of our own.
    damage: str = ""
    blocked: list[str] | None = None
    # The cause and hint of why the agent's git did not take the clone's commits.
    lagging: list[str] | None = None
    busy_tip: str | None = None
    # The last look from inside: its lists of paths, the agent's index as a commit, and that
    # index's stamp. `surveyed` is whether no command has run since; older records lack it.
    seen: dict[str, list[str]] = field(default_factory=dict)
    staged: str | None = None
    surveyed_index: list[int] | None = None
    surveyed: bool | None = None
    # Mirrored only: earlier values of `work`, whose objects have yet to be dropped.
    old_samples: list[str] = field(default_factory=list)
    # While a mirrored volume is `stale`: the paths that must go from it, if the rest is to stay.
    obsolete: list[str] | None = None
    # The refs that the agent's git takes for its upstream and for origin/HEAD.
    tracking: list[str] = field(default_factory=list)


class SyncState(SyncRecord):
    def __init__(self, ws: Workspace) -> None:
        stored = storage.read(ws.paths.sync_state, SyncRecord, if_damaged=ws.how_to_start_over)
        super().__init__(**vars(stored or SyncRecord()))
        self._file = ws.paths.sync_state
        self._saved = encode(self)

    @property
    def agent_is_busy(self) -> bool:
        return self.busy.endswith("in the sandbox")

    def block(self, error: SandgateError) -> None:
        self.blocked = [error.cause, error.hint]

    def forget_agent(self) -> None:
        """For a side that starts afresh."""
        self.given, self.shallow, self.extras, self.refused = {}, [], {}, {}
        self.seen, self.staged, self.damage, self.busy = {}, None, "", ""
        self.tracking = []
        self.filled.pop("agent", None)

    def save(self) -> None:
        text = encode(self)
        if text != self._saved:
            storage.write(self._file, self)
            self._saved = text

    def notify(self, message: str) -> None:
        """Leave a message for the next command that reports."""
        if message not in self.notices:
            self.notices = [*self.notices[-19:], message]

    def take_notices(self) -> list[str]:
        notices, self.notices = self.notices, []
        self.save()
        return notices
