"""The sync state: what the host remembers about both sides between syncs."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, Literal, Self

from msgspec import Struct, structs

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.git.objects import TreeEntry
from sandgate.git.refs import Refs
from sandgate.workspace.model import Workspace


class _Record(Struct, frozen=True):
    def but(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)


# The states of the workspace's volume. A start takes it from Unfilled or Archived to InUse, and the
# last sync before a stop takes it to Closed. A start that finds it unexpectedly empty goes through
# Refilling, and a rebuild returns it to Unfilled.


class Unfilled(_Record, frozen=True, tag=True):
    """The next start fills the volume from the sample. Until then it holds no work that counts."""

    # If this is a list, the start deletes only these paths and the git dir from the agent's tree.
    obsolete: list[str] | None = None


class Refilling(_Record, frozen=True, tag=True):
    """A start found the volume empty, and has not finished filling it again."""


class Archived(_Record, frozen=True, tag=True):
    """The next start fills the volume from an archive, made by upgrading a shared workspace."""

    has_files: bool
    may_hold_more: bool


class InUse(_Record, frozen=True, tag=True):
    """A sandbox is running on the volume, or ended before its last sync."""


class Closed(_Record, frozen=True, tag=True):
    """The sandbox has stopped, and its last sync saw everything that the volume holds."""


Volume = Unfilled | Refilling | Archived | InUse | Closed


class Following(_Record, frozen=True, tag=True):
    """The normal phase of syncing, in which each side takes the other's changes."""


class Waiting(_Record, frozen=True, tag=True):
    """One side is in the middle of a rebase or the like, so no branch or file is moved."""

    side: Literal["agent", "clone"]
    operation: str
    tip: str | None = None  # Where the agent's branch stands meanwhile.

    def __str__(self) -> str:
        return f"{self.operation} in {'the sandbox' if self.side == 'agent' else 'its clone'}"


class Damaged(_Record, frozen=True, tag=True):
    """The agent's git dir is damaged. Files still go both ways, but no commits go to the agent."""

    how: str


Phase = Following | Waiting | Damaged


class UnsyncedReason(StrEnum):
    """Why the two sides keep different versions of a path."""

    CONFLICT = "conflict"
    PRIVATE = "private"  # The user's file must not go into the sandbox.
    SETTINGS = "settings"  # This and the next two are unsafe to write to the clone.
    GIT_DIR = "git-dir"
    LINK = "link"
    CLASH = "clash"  # The clone's disk cannot tell its name from another.
    BLOCKED_IN_CLONE = "blocked-in-clone"
    BLOCKED_INSIDE = "blocked-inside"


UNSAFE = (UnsyncedReason.SETTINGS, UnsyncedReason.GIT_DIR, UnsyncedReason.LINK)


class SyncFailure(Struct, frozen=True):
    cause: str
    hint: str

    @classmethod
    def of(cls, error: SandgateError) -> SyncFailure:
        return cls(error.cause, error.hint)

    def as_error(self) -> SandgateError:
        return SandgateError(self.cause, self.hint)

    def __str__(self) -> str:
        return f"{self.cause}; {self.hint}" if self.hint else self.cause


class Sample(Struct, frozen=True):
    """The agent's working files, as a commit on top of its HEAD."""

    commit: str
    tree: str


class Files(_Record, frozen=True):
    sample: Sample
    # These three are ids of trees. `base` has the version of each path on which both sides last
    # agreed. `clone` has the clone's files as they were last seen. `merged` has the agent's files,
    # plus the user's edits that are still to be written to the sandbox.
    base: str
    clone: str
    merged: str
    apart: dict[str, UnsyncedReason] = {}
    unreadable: list[str] = []  # Paths that could not be read, and that the sample lacks.
    # A sync has begun to write files. If it was interrupted, either side may have some of the
    # changes.
    is_writing: bool = False
    old_samples: list[str] = []  # Earlier samples whose objects have yet to be dropped.

    def kept_apart(self, *reasons: UnsyncedReason) -> list[str]:
        return sorted(path for path, why in self.apart.items() if why in reasons)

    @property
    def conflicts(self) -> list[str]:
        return self.kept_apart(UnsyncedReason.CONFLICT)


class Branches(_Record, frozen=True):
    agreed: Refs  # The branches and HEAD that both sides last had.
    extras: dict[str, str] = {}  # The agent's stashes, worktrees and other refs that hold commits.
    staged: str | None = None  # The agent's index as a commit, if that differs from HEAD.
    refused: dict[str, str] = {}  # What the quarantine turned away, and why.
    # Why the clone did not take the agent's commits, or the agent the clone's.
    clone_failure: SyncFailure | None = None
    agent_failure: SyncFailure | None = None


class Given(_Record, frozen=True):
    """What the host has given the agent's git dir, apart from the branches."""

    refs: dict[str, str] = {}
    shallow: list[str] = []
    tracking: list[str] = []  # The refs that were set as its upstream and as origin/HEAD.
    submodules: str | None = None


class Survey(_Record, frozen=True):
    """The work in the sandbox that neither the agent's refs nor a sample would show."""

    clean_worktrees: list[str] = []
    dirty_worktrees: list[str] = []
    nested: list[str] = []
    gitlinks: list[str] = []
    beside: list[str] = []
    submodule_edits: list[str] = []
    # The ignored files that no build would make again, with stamps. None if not all are known.
    ignored: dict[str, str] | None = {}


class UnsafeCommit(Struct, frozen=True):
    path: str
    entry: TreeEntry
    commit: str


class CloneRules(_Record, frozen=True):
    """What decides which files may be written to the clone, or taken from it."""

    unsafe_commits: list[UnsafeCommit] = []
    # The paths and blobs of settings and links that are safe because the user wrote them.
    users_versions: list[tuple[str, str]] = []
    # Files whose copies stayed in the clone when a rule began to ignore them, each with its blob at
    # that time.
    left_behind: dict[str, str] = {}


class Shown(_Record, frozen=True):
    paths: list[str] = []  # The `show` setting.
    sample: Sample | None = None  # What has been copied out.


class State(_Record, frozen=True):
    volume: Volume
    branches: Branches
    files: Files
    phase: Phase = Following()
    given: Given = Given()
    survey: Survey = Survey()
    rules: CloneRules = CloneRules()
    shown: Shown = Shown()
    stored: dict[str, str] = {}  # The tips whose objects are all in the store.
    submodules: str | None = None  # The submodules' files that are in the clone.
    notices: list[str] = []  # Messages for the user, which the next command that reports prints.

    @property
    def damage(self) -> str:
        return self.phase.how if isinstance(self.phase, Damaged) else ""

    @property
    def waiting(self) -> Waiting | None:
        return self.phase if isinstance(self.phase, Waiting) else None

    @property
    def waiting_tip(self) -> str | None:
        return self.waiting.tip if self.waiting else None

    @property
    def may_hold_more(self) -> bool:
        """Whether the sandbox may have work that no sync has seen."""
        if isinstance(self.volume, Archived):
            return self.volume.may_hold_more
        return isinstance(self.volume, InUse)

    def with_new_git_dir(self) -> State:
        """The state once the agent has a new git dir, with nothing but the agreed branches."""
        branches = Branches(self.branches.agreed)
        return self.but(branches=branches, phase=Following(), given=Given(), survey=Survey())

    def with_notice(self, message: str) -> State:
        if message in self.notices:
            return self
        return self.but(notices=[*self.notices[-19:], message])


def read(ws: Workspace) -> State:
    state = storage.read(ws.paths.sync_state, State, if_damaged=ws.how_to_start_over)
    if not state:
        raise SandgateError(f"the record {ws.paths.sync_state} is missing", ws.how_to_start_over)
    return state


def write(ws: Workspace, state: State) -> None:
    storage.write(ws.paths.sync_state, state)
