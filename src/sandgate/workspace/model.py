"""A workspace's record, its folders, and how the current one is found."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sandgate import records
from sandgate.errors import SandgateError, UsageError
from sandgate.home import Home, digest
from sandgate.survey import pipes

if TYPE_CHECKING:
    from sandgate.git.commands import HostGit

DEFAULT = "default"
CANARY = "sandgate-canary"  # In the host's git dir, where no container may find it.
HAS_SERVICES = "through a service, an agent could replace a shared clone's .git"
Form = Literal["shared", "mirrored"]


class NoWorkspace(SandgateError):
    pass


class Workspace(NamedTuple):
    home: Home
    slug: str  # Unique across projects.
    name: str  # Unique within its project: what `-w` takes.
    original: Path
    clone: Path
    base: str
    form: Form
    created: float
    object_format: str = "sha1"
    detached: bool = False  # The original had no branch, so `base` is one that push makes.
    scratch: bool = False  # Made for one check, and never listed.
    engine: records.Json | None = None

    @property
    def folder(self) -> Path:
        return self.home.state / "workspaces" / self.slug

    @property
    def host(self) -> Path:
        """State that no container sees."""
        return self.folder / "host"

    @property
    def store(self) -> Path:
        """State that the agent may read: the objects that it has been given."""
        return self.folder / "read"

    @property
    def agent_git(self) -> Path:
        """State that the agent may write. The host never runs git on it."""
        return self.folder / "write" / "agent.git"

    @property
    def dropped_files(self) -> Path:
        """Files that a rebuild took out of the clone; beside it, so moving them is a rename."""
        return self.clone.with_name(f".{self.slug}.dropped")

    @property
    def tampered_git_dirs(self) -> Path:
        """Git dirs that were taken out of the clone because an agent may have written them."""
        return self.clone.with_name(f".{self.slug}.tampered")

    @property
    def git_dir(self) -> Path:
        """The host's own, which no container sees."""
        return self.clone / ".git"

    @property
    def inside(self) -> str:
        return f"/workspace/{self.slug}"

    @property
    def git(self) -> HostGit:
        """Git in the clone. It is handed out only after a check of the clone's git dir."""
        from sandgate.git.commands import HostGit
        from sandgate.workspace import integrity

        integrity.check(self)
        return HostGit(self.git_dir, self.clone)

    @property
    def origin(self) -> str:
        return f"refs/remotes/origin/{self.base}"

    @property
    def flag(self) -> str:
        """What a command in a hint needs in order to mean this workspace."""
        return "" if self.name == DEFAULT else f" -w {self.name}"

    @property
    def agent_name(self) -> str:
        """Stable, unique, and short enough to be part of a SQL identifier."""
        label = self.original.name if self.name == DEFAULT else self.name
        word = re.sub(r"[^a-z0-9]+", "_", label.lower()).lstrip("0123456789_")[:16].rstrip("_")
        return f"{word or 'agent'}_{digest(str(self.folder), 8)}"

    @contextmanager
    def lock(self, *, wait: bool = True) -> Iterator[None]:
        """Held by whoever runs git in the clone, or changes the workspace's records."""
        shared = self.form == "shared"
        with (
            records.lock_with_children(self.host / "lock", wait=wait),
            pipes.removed_if_slow(str(self.clone)) if shared else nullcontext(),
        ):
            yield

    def save(self, file: str = "workspace.json", **changes: Any) -> Workspace:
        """Other fields stay as they are stored, since another command may have changed them."""
        stored = read_record(self.home, self.host / file) if changes else None
        updated = (stored or self)._replace(**changes)
        record = updated._asdict() | {
            "original": str(updated.original),
            "clone": str(updated.clone),
        }
        del record["home"]
        records.write(self.host / file, record)
        return updated

    def reread(self) -> Workspace:
        if found := read_record(self.home, self.host / "workspace.json"):
            return found
        raise SandgateError(f"the workspace '{self.name}' has been removed")


def slug_for(home: Home, original: Path, name: str) -> str:
    """The path's digest keeps two projects of one name, and so their histories, apart."""
    if not re.fullmatch(r"[a-z0-9]([a-z0-9_-]{0,38}[a-z0-9])?", name):
        raise UsageError(
            f"'{name}' cannot name a workspace", "use up to 40 small letters, digits, - and _"
        )
    label = re.sub(r"[^A-Za-z0-9_.]+", "-", original.name).strip("-._")[:32] or "project"
    seed = str(original)
    while True:
        slug = f"{label}-{digest(seed, 6)}" + ("" if name == DEFAULT else f"-{name}")
        holder = read_record(home, home.state / "workspaces" / slug / "host" / "workspace.json")
        if not holder or holder.original == original:
            return slug
        seed += "\0"  # A project that has moved away from this path keeps its slug.


def read_record(home: Home, file: Path) -> Workspace | None:
    if not (record := records.read(file)):
        return None
    record.update(original=Path(record["original"]), clone=Path(record["clone"]))
    return Workspace(home, **record)


def recorded(home: Home, file: str = "workspace.json") -> list[Workspace]:
    folder = home.state / "workspaces"
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return [ws for name in names if (ws := read_record(home, folder / name / "host" / file))]


def every(home: Home) -> list[Workspace]:
    return [ws for ws in recorded(home) if not ws.scratch]


def locate(home: Home, path: Path) -> tuple[list[Workspace], Workspace | None]:
    """The workspaces of the project at `path`, and the one whose clone it is in.

    No git runs here: inside a clone, the nearest repository may be one that the agent made.
    """
    known = every(home)
    lineage = (path, *path.parents)
    here = next((ws for ws in known if ws.clone in lineage), None)
    root = here.original if here else next((p for p in lineage if (p / ".git").exists()), path)
    return [ws for ws in known if ws.original == root], here


def find(home: Home, path: Path, name: str | None) -> Workspace | None:
    siblings, here = locate(home, path)
    if here and not name:
        return here
    return next((ws for ws in siblings if ws.name == (name or DEFAULT)), None)


def require(home: Home, path: Path, name: str | None) -> Workspace:
    if found := find(home, path, name):
        return found
    siblings, _ = locate(home, path)
    if len(siblings) == 1 and not name:
        return siblings[0]
    if siblings:
        cause = f"this project has no workspace '{name}'" if name else "which workspace?"
        raise SandgateError(cause, f"pick one with -w: {', '.join(ws.name for ws in siblings)}")
    for ws in every(home):  # Its original may have been moved or deleted.
        if ws.slug == name:
            return ws
    if not any((folder / ".git").exists() for folder in (path, *path.parents)):
        raise SandgateError(f"{path} is not in a git repository", "change to your project's folder")
    hint = "run `agent-start`, or `sandgate init`"
    raise NoWorkspace("this project has no workspace yet", hint)
