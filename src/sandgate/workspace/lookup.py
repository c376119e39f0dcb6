"""Finds workspaces: all of them, a project's, or the one that a command means."""

from __future__ import annotations

import re
from pathlib import Path

from sandgate.errors import SandgateError, UsageError
from sandgate.paths import Home, digest
from sandgate.workspace.model import DEFAULT, Workspace


class NoWorkspace(SandgateError):
    pass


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
        holder = Workspace.read(home, home.workspace(slug).record)
        if not holder or holder.original == original:
            return slug
        seed += "\0"  # A project that has moved away from this path keeps its slug.


def _read_all(home: Home, files: list[Path]) -> list[Workspace]:
    found = (Workspace.read(home, file) for file in files)
    return [ws for ws in found if ws]


def recorded(home: Home) -> list[Workspace]:
    """Scratch workspaces too."""
    return _read_all(home, [paths.record for paths in home.every_workspace()])


def unfinished(home: Home) -> list[Workspace]:
    """Those that are being made or removed, or were when their command died."""
    return _read_all(home, [paths.unfinished_record for paths in home.every_workspace()])


def repository_root(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


def every(home: Home) -> list[Workspace]:
    return [ws for ws in recorded(home) if not ws.scratch]


def locate(home: Home, path: Path) -> tuple[list[Workspace], Workspace | None]:
    """The workspaces of the project at `path`, and the one whose clone it is in.

    No git runs here: inside a clone, the nearest repository may be one that the agent made.
    """
    known = every(home)
    here = next((ws for ws in known if path.is_relative_to(ws.clone)), None)
    root = here.original if here else repository_root(path) or path
    return [ws for ws in known if ws.original == root], here


def find(home: Home, path: Path, name: str | None) -> Workspace | None:
    siblings, here = locate(home, path)
    if here and not name:
        return here
    return next((ws for ws in siblings if ws.name == (name or DEFAULT)), None)


def require(home: Home, path: Path, name: str | None) -> Workspace:
    found = find(home, path, name)
    if found:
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
    if not repository_root(path):
        raise SandgateError(f"{path} is not in a git repository", "change to your project's folder")
    hint = "run `agent-start`, or `sandgate init`"
    raise NoWorkspace("this project has no workspace yet", hint)
