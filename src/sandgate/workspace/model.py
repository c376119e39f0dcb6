"""A workspace: its stored record, and the places and names that follow from it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from sandgate.base import locks, storage
from sandgate.base.container_paths import WORKSPACES
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home, WorkspacePaths, beside_clone, digest
from sandgate.config.endpoint import Endpoint

DEFAULT = "default"
# A file of this name marks the host's git dir, so that the folder can be found if it is renamed.
CANARY = "sandgate-canary"


class Lead(Struct, frozen=True):
    """The workspace whose `with` names a member's project, and whose sandbox holds its files."""

    slug: str
    name: str


class WorkspaceRecord(Struct, frozen=True):
    slug: str  # Unique across projects.
    name: str  # Unique within its project: what `-w` takes.
    original: Path
    clone: Path
    base: str
    created: float
    object_format: str = "sha1"
    # The original's HEAD was detached, so `base` names a branch that the first push makes.
    detached: bool = False
    scratch: bool = False  # Made for one check, and never listed.
    engine: Endpoint | None = None  # Set when its sandbox first starts.
    # In a "shared" workspace, which only earlier releases made, the agent wrote the clone's files
    # directly. `lifecycle/upgrade.py` makes it "mirrored": the agent has its own copy in a volume.
    form: Literal["shared", "mirrored"] = "mirrored"
    lead: Lead | None = None
    # The slugs of a lead's members. One that has been removed stays until its files inside are gone.
    members: tuple[str, ...] = ()


class Workspace(WorkspaceRecord, frozen=True, kw_only=True, dict=True):
    home: Home

    @classmethod
    def read(cls, home: Home, file: Path) -> Workspace | None:
        record = storage.read(file, WorkspaceRecord)
        return cls(**structs.asdict(record), home=home) if record else None

    @cached_property
    def paths(self) -> WorkspacePaths:
        return self.home.workspace(self.slug)

    @property
    def sandbox(self) -> WorkspacePaths:
        """The paths of the workspace that owns the sandbox: for a member, its lead's."""
        return self.home.workspace(self.lead.slug) if self.lead else self.paths

    def read_lead(self) -> Workspace:
        """The workspace that owns the sandbox, which is this one unless it is a member."""
        lead = Workspace.read(self.home, self.sandbox.record) if self.lead else self
        if not lead:
            raise SandgateError(
                f"'{self.name}' belongs to a workspace that has been removed",
                f"take its work with `agent-push{self.flag}`, and run `sandgate rm{self.flag}`",
            )
        return lead

    def read_members(self) -> list[Workspace]:
        records = (self.home.workspace(slug).record for slug in self.members)
        found = (Workspace.read(self.home, record) for record in records)
        return [each for each in found if each and each.lead and each.lead.slug == self.slug]

    def repositories(self) -> list[Workspace]:
        """This workspace, and then its members."""
        return [self, *self.read_members()]

    @property
    def prefix(self) -> str:
        """What goes before one of its paths, for an agent or a user in the lead's folder."""
        return f"../{self.original.name}/" if self.lead else ""

    def named(self, message: str) -> str:
        """A message about this repository, which says which one that is if it is a member."""
        start = f"in {self.original.name}, "
        return start + message if self.lead and not message.startswith(start) else message

    @property
    def lead_name(self) -> str:
        """The name that the user has given to the work, which a member shares with its lead."""
        return self.lead.name if self.lead else self.name

    def audit(self, event: str, **details: object) -> None:
        from sandgate.base import audit  # Most commands record nothing.

        audit.record(self.home, event, self.original, self.name, **details)

    @property
    def dropped_files(self) -> Path:
        """The folder for files that a new `hide` rule took out of the clone."""
        return beside_clone(self.clone, self.slug, "dropped")

    @property
    def kept_files(self) -> Path:
        """The folder for copies of files that no commit holds, made before they were destroyed.

        `sandgate rm` leaves this folder in place.
        """
        return beside_clone(self.clone, self.slug, "kept")

    @property
    def tampered_git_dirs(self) -> Path:
        """The folder for git dirs taken out of the clone, as an agent may have written them."""
        return beside_clone(self.clone, self.slug, "tampered")

    @property
    def git_dir(self) -> Path:
        """The clone's git dir, which no container sees.

        Run git on it only through `integrity.clone_git`.
        """
        return self.clone / ".git"

    @property
    def inside(self) -> str:
        return f"{WORKSPACES}/{self.slug}"

    @property
    def own_branch(self) -> str:
        """The branch that the workspace's agent starts on."""
        return self.base if self.lead_name == DEFAULT or self.scratch else self.lead_name

    @property
    def origin(self) -> str:
        return f"refs/remotes/origin/{self.base}"

    @property
    def flag(self) -> str:
        """The `-w` option, if any, that a command in a hint needs to select this workspace."""
        if self.lead and not self.scratch:
            return f" -w {self.slug}"  # This works in the lead's project too.
        return "" if self.name == DEFAULT or self.scratch else f" -w {self.name}"

    @property
    def how_to_start_over(self) -> str:
        return (
            f"`sandgate init -w NEW --adopt {self.clone}` takes the clone's work into a new"
            f" workspace, and `sandgate rm{self.flag} --discard-work` then removes this one"
        )

    @property
    def agent_name(self) -> str:
        """A name for the workspace that is stable, unique, and fits into a SQL identifier."""
        label = self.original.name if self.name == DEFAULT else self.name
        word = re.sub(r"[^a-z0-9]+", "_", label.lower()).lstrip("0123456789_")[:16].rstrip("_")
        return f"{word or 'agent'}_{digest(str(self.paths.folder), 8)}"

    @property
    def needs_upgrade(self) -> bool:
        return self.paths.former_sync_state.exists() or self.paths.upgrading.exists()

    @contextmanager
    def lock(self, *, wait: bool = True) -> Iterator[None]:
        """Held by whoever runs git in the clone, or changes the workspace's records."""
        with (
            locks.hold(self.paths.lock, locks.Rank.WORKSPACE, wait=wait) as held,
            locks.passed_to_children(held),
        ):
            yield

    def changed(self, **changes: Any) -> Workspace:
        """A copy with these fields changed. The stored record stays as it is."""
        return structs.replace(self, **changes)

    def write(self, file: Path) -> None:
        fields = structs.asdict(self)
        del fields["home"]
        storage.write(file, WorkspaceRecord(**fields))

    def save(self, **changes: Any) -> Workspace:
        """Store these changes, and return the updated workspace.

        The record is read again first, since another command may have changed other fields.
        """
        updated = self.reread().changed(**changes)
        updated.write(self.paths.record)
        return updated

    def reread(self) -> Workspace:
        stored = Workspace.read(self.home, self.paths.record)
        if not stored:
            raise SandgateError(f"the workspace '{self.name}' has been removed")
        return stored


@contextmanager
def lock_all(workspaces: Iterable[Workspace], *, wait: bool = True) -> Iterator[None]:
    with ExitStack() as stack:
        for ws in sorted(workspaces, key=lambda each: str(each.paths.lock)):
            stack.enter_context(ws.lock(wait=wait))
        yield


@contextmanager
def naming(ws: Workspace) -> Iterator[None]:
    """Have an error in the block say which of several repositories it is about."""
    try:
        yield
    except SandgateError as error:
        error.cause = ws.named(error.cause)
        raise
