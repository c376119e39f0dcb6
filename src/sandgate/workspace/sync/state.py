"""What the host remembers between syncs. Only this module says which states there are."""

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


# The volume goes from Unfilled or Archived to InUse at a start, and from there to Closed at the
# last sync. A start that finds it empty goes through Refilling, and a rebuild returns to Unfilled.


class Unfilled(_Record, frozen=True, tag=True):
    """The next start fills it from the sample. Until then it holds nothing that counts."""

    obsolete: list[str] | None = None  # If given, only these paths go, and the other files stay.


class Refilling(_Record, frozen=True, tag=True):
    """It was found empty, and is half filled."""


class Archived(_Record, frozen=True, tag=True):
    """The next start fills it from the archive of a workspace that an earlier release shared."""

    has_files: bool
    may_hold_more: bool


class InUse(_Record, frozen=True, tag=True):
    """A sandbox runs on it, or ended before its last sync."""


class Closed(_Record, frozen=True, tag=True):
    """The last sync saw all that it holds."""


Volume = Unfilled | Refilling | Archived | InUse | Closed


class Following(_Record, frozen=True, tag=True):
    """Each side takes the other's changes."""


class Waiting(_Record, frozen=True, tag=True):
    """No branch or file moves during a rebase or the like."""

    side: Literal["agent", "clone"]
    operation: str
    tip: str | None = None  # Where the agent's branch stands meanwhile.

    def __str__(self) -> str:
        return f"{self.operation} in {'the sandbox' if self.side == 'agent' else 'its clone'}"


class Damaged(_Record, frozen=True, tag=True):
    """Files still go both ways, but the agent's git dir takes no commits."""

    how: str


Phase = Following | Waiting | Damaged


class Apart(StrEnum):
    """Why the two sides keep different versions of a path."""

    CONFLICT = "conflict"
    PRIVATE = "private"  # The user's file may not go in.
    SETTINGS = "settings"  # This and the next two are unsafe to write to the clone.
    GIT_DIR = "git-dir"
    LINK = "link"
    CLASH = "clash"  # The clone's disk cannot tell its name from another.
    BLOCKED_IN_CLONE = "blocked-in-clone"
    BLOCKED_INSIDE = "blocked-inside"


UNSAFE = (Apart.SETTINGS, Apart.GIT_DIR, Apart.LINK)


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
    # These are trees: the last agreed version of each path, the clone's files as they were last
    # seen, and the agent's files with the user's edits that it can take.
    base: str
    clone: str
    merged: str
    apart: dict[str, Apart] = {}
    unreadable: list[str] = []  # What the sample lacks.
    is_writing: bool = False  # Some of the changes between these trees may have been written.
    old_samples: list[str] = []  # Their objects have yet to be dropped.

    def kept_apart(self, *reasons: Apart) -> list[str]:
        return sorted(path for path, why in self.apart.items() if why in reasons)

    @property
    def conflicts(self) -> list[str]:
        return self.kept_apart(Apart.CONFLICT)


class Branches(_Record, frozen=True):
    agreed: Refs  # The branches and HEAD that both sides last had.
    extras: dict[str, str] = {}  # The agent's stashes, worktrees and other refs that hold commits.
    staged: str | None = None  # Its index as a commit, if that differs from HEAD.
    refused: dict[str, str] = {}  # What the quarantine turned away, and why.
    # Why the clone did not take the agent's commits, or the agent the clone's.
    clone_failure: SyncFailure | None = None
    agent_failure: SyncFailure | None = None


class Given(_Record, frozen=True):
    """What the agent's git dir has had from the host, beside the branches."""

    refs: dict[str, str] = {}
    shallow: list[str] = []
    tracking: list[str] = []  # The refs that it takes for its upstream and for origin/HEAD.
    submodules: str | None = None


class Survey(_Record, frozen=True):
    """What neither the agent's refs nor a sample of its files would show."""

    clean_worktrees: list[str] = []
    dirty_worktrees: list[str] = []
    nested: list[str] = []
    gitlinks: list[str] = []
    beside: list[str] = []
    submodule_edits: list[str] = []
    ignored: (
        dict[str, str] | None
    ) = {}  # Those that matter, with stamps. None if not all are known.


class UnsafeCommit(Struct, frozen=True):
    path: str
    entry: TreeEntry
    commit: str


class CloneRules(_Record, frozen=True):
    """What decides which files may be written to the clone, or taken from it."""

    unsafe_commits: list[UnsafeCommit] = []
    users_versions: list[
        tuple[str, str]
    ] = []  # Paths and blobs that are safe: the user wrote them.
    # The blob that each file had when it came to be ignored, and its copy in the clone stayed behind.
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
    notices: list[str] = []  # For the next command that reports.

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
        """Once the agent's side has been given nothing but the agreed branches."""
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
