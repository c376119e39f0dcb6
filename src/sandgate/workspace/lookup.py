"""Finds workspaces: all of them, a project's, or the one that a command means."""

from __future__ import annotations

import re
from pathlib import Path

from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import Home, digest
from sandgate.base.text import nearest
from sandgate.workspace.model import DEFAULT, Workspace


class NoWorkspace(SandgateError):
    code = "no_workspace"


def _read(home: Home, file: Path) -> Workspace | None:
    """Read a workspace, or return None if its record is unreadable.

    One bad record must not stop the commands of other workspaces.
    """
    try:
        return Workspace.read(home, file)
    except (SandgateError, OSError):
        return None


def unreadable(home: Home) -> dict[str, SandgateError | OSError]:
    """The slugs of the workspaces that the other functions here pass over, with the reason."""
    found: dict[str, SandgateError | OSError] = {}
    for paths in home.every_workspace():
        try:
            Workspace.read(home, paths.record)
        except (SandgateError, OSError) as error:
            found[paths.folder.name] = error
    return found


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9_-]{0,38}[a-z0-9])?", name):
        raise UsageError(
            f"'{name}' cannot name a workspace", "use up to 40 small letters, digits, - and _"
        )


def _label(original: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", original.name).strip("-._")[:32] or "project"


def may_belong(slug: str, original: Path) -> bool:
    """Guess from the slug alone whether a workspace is this project's.

    This is for a workspace whose record cannot be read.
    """
    return slug.startswith(f"{_label(original)}-")


def slug_for(home: Home, original: Path, name: str) -> str:
    """The slug for a workspace of this project.

    It includes a digest of the project's path, to tell apart two projects whose folders have the
    same name.
    """
    check_name(name)
    label, seed = _label(original), str(original)
    while True:
        slug = f"{label}-{digest(seed, 6)}" + ("" if name == DEFAULT else f"-{name}")
        holder = _read(home, home.workspace(slug).record)
        if not holder or holder.original == original:
            return slug
        # A project that has moved away from this path still has that slug, so try another digest.
        seed += "\0"


def _read_all(home: Home, files: list[Path]) -> list[Workspace]:
    found = (_read(home, file) for file in files)
    return [ws for ws in found if ws]


def recorded(home: Home) -> list[Workspace]:
    """Every workspace that has a readable record, including scratch workspaces."""
    return _read_all(home, [paths.record for paths in home.every_workspace()])


def unfinished(home: Home) -> list[Workspace]:
    """The workspaces that are being made or removed, or whose command died while doing so."""
    return _read_all(home, [paths.unfinished_record for paths in home.every_workspace()])


def repository_root(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


def every(home: Home) -> list[Workspace]:
    return [ws for ws in recorded(home) if not ws.scratch]


def with_sandboxes(home: Home) -> list[Workspace]:
    """Every workspace but the members, which are in their leads' sandboxes."""
    return [ws for ws in every(home) if not ws.lead]


def lead_below(known: list[Workspace], folder: Path) -> Path | None:
    """For a folder of repositories: the one project in it whose sandboxes hold others too."""
    leads = {ws.original for ws in known if ws.members and ws.original.parent == folder}
    return leads.pop() if len(leads) == 1 else None


def locate(home: Home, path: Path) -> tuple[list[Workspace], Workspace | None]:
    """The workspaces of the project at `path`, and the workspace whose clone holds `path`, if any.

    No git runs here: inside a clone, the nearest repository may be one that the agent made.
    """
    known = every(home)
    here = next((ws for ws in known if path.is_relative_to(ws.clone)), None)
    root = here.original if here else repository_root(path) or lead_below(known, path) or path
    return [ws for ws in known if ws.original == root], here


def find(home: Home, path: Path, name: str | None) -> Workspace | None:
    siblings, here = locate(home, path)
    if here and not name:
        return here
    found = next((ws for ws in siblings if ws.name == (name or DEFAULT)), None)
    if not found and name and "/" not in name:  # A hint names a member by its slug.
        member = _read(home, home.workspace(name).record)
        return member if member and member.lead and not member.scratch else None
    return found


def require(home: Home, path: Path, name: str | None) -> Workspace:
    found = find(home, path, name)
    if found:
        return found
    siblings, _ = locate(home, path)
    if len(siblings) == 1 and not name:
        return siblings[0]
    # A full slug also works, since the workspace's original may have been moved or deleted.
    for ws in every(home):
        if ws.slug == name:
            return ws
    if siblings:
        cause = f"this project has no workspace '{name}'" if name else "which workspace?"
        names = [ws.name for ws in siblings]
        close = nearest(name, names) if name else None
        choices = f"pick one with -w: {', '.join(names)}"
        hint = f"did you mean `-w {close}`? Or {choices}" if close else choices
        raise SandgateError(cause, hint, code=NoWorkspace.code)
    if not repository_root(path):
        cause = f"{path} is not in a git repository"
        raise SandgateError(cause, "change to your project's folder", code=NoWorkspace.code)
    hint = "run `agent-start`, or `sandgate init`"
    raise NoWorkspace("this project has no workspace yet", hint)
