"""Checks the `mounts` setting, and refuses any mount that is unsafe to give to a sandbox."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from msgspec import structs

from sandgate.backends.registry import engine_sockets
from sandgate.base.container_paths import AGENT_VOLUME, FILES, HOME, PROGRAMS, WORKSPACES
from sandgate.base.errors import UsageError
from sandgate.base.filetree import tree
from sandgate.config.endpoint import Endpoint
from sandgate.config.schema import Mount, Settings
from sandgate.gateway.credentials.sources import agent_writable
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace

_OWN_TARGETS = (
    WORKSPACES,
    "/sandgate",
    AGENT_VOLUME,
    PROGRAMS,
    FILES,
    "/own",
    "/proc",
    "/sys",
    "/dev",
)


def _within(path: Path, folder: Path) -> bool:
    """Whether `path` is in `folder`.

    Files are compared as well as names: a disk may ignore case.
    """
    if path.is_relative_to(folder):
        return True
    try:
        return any(step.samefile(folder) for step in (path, *path.parents))
    except OSError:
        return False


def _objection(mount: Mount, closed: Iterable[tuple[Path, str, bool]]) -> str:
    """Why a mount must be refused, or "" if there is no reason.

    `closed` lists the places that no mount may expose. Each has its path, its name for the message,
    and whether a mount of something inside it is refused too.
    """
    if not mount.source.is_dir() and not mount.source.is_file():
        return "it is a socket or a device" if mount.source.exists() else "it does not exist"
    for place, name, includes_contents in closed:
        real = place.resolve()
        if _within(real, mount.source) or (includes_contents and _within(mount.source, real)):
            return f"it would expose {name} ({real})"
    target = PurePosixPath(mount.target)
    covers = any(
        PurePosixPath(own).is_relative_to(target) for own in (*_OWN_TARGETS, HOME, "/usr/bin")
    )
    if covers or any(target.is_relative_to(own) for own in _OWN_TARGETS):
        return f"the sandbox itself uses {target}"
    return ""


def _git_dir_in(source: Path) -> Path | None:
    """A git repository that `source` holds, or a git dir that `source` is a part of.

    The agent must not write there, since git on the host obeys a git dir's hooks and settings.
    """
    for folder in (source, *source.parents):
        if folder.name.casefold() == ".git" or all(
            (folder / name).exists() for name in ("HEAD", "objects", "refs")
        ):
            return folder
    if os.path.lexists(source / ".git"):
        return source
    nested = tree.repositories(str(source), bare=True, everywhere=True) if source.is_dir() else []
    return source / nested[0] if nested else None


def _redirectable(source: Path, settings: Settings, places: list[Path]) -> bool:
    """Whether an agent could have made, or could make, part of the path a link."""
    for step in (source, *source.parents):
        folder = step.parent.resolve()
        if any(m.writable and _within(folder, m.source.resolve()) for m in settings.mounts):
            return True
        if step.is_symlink() and any(folder.is_relative_to(place) for place in places):
            return True
    return False


def checked(ws: Workspace, settings: Settings, endpoint: Endpoint, git_dir: Path) -> list[Mount]:
    """The user's mounts, with links resolved. Raises if any mount is unsafe."""
    if not settings.mounts:
        return []
    if endpoint.remote:
        raise UsageError(
            "`mounts` cannot be used with a remote engine", "remove them, and use `sandgate cp`"
        )
    originals = [each.original for each in ws.repositories()]
    places = [*agent_writable(ws.home, settings), *originals]
    for mount in settings.mounts:
        if _redirectable(mount.source, settings, places):
            raise UsageError(
                f"refusing to mount {mount.source}: an agent could point that path elsewhere",
                "name a real folder that is not inside a writable mount",
            )
    sockets = [endpoint.socket or "", *engine_sockets()]
    closed = [
        (Path.home(), "your home folder", False),
        (Path.home() / ".ssh", "your ssh keys", True),
        *((original, "the original", False) for original in originals),
        *((original / ".git", "the original's git dir", True) for original in originals[1:]),
        (git_dir, "the original's git dir", True),
        (ws.home.config, "Sandgate's settings", False),
        (ws.home.user_settings, "Sandgate's settings", True),
        (ws.home.state, "Sandgate's state", True),
        *((other.clone, "a sandbox clone", True) for other in lookup.recorded(ws.home)),
        *((Path(path), "an engine's socket", True) for path in sockets),
        *(
            (Path(path), "the host's processes and devices", True)
            for path in ("/proc", "/sys", "/dev")
        ),
    ]
    found = [
        structs.replace(m, source=m.source.resolve(), target=m.target.rstrip("/"))
        for m in settings.mounts
    ]
    for mount in found:
        closed_to_writing = (
            [(original, "the original to changes", True) for original in originals]
            if mount.writable
            else []
        )
        if objection := _objection(mount, closed + closed_to_writing):
            raise UsageError(
                f"refusing to mount {mount.source}: {objection}",
                "mount a folder that holds only what the agent needs, at a path of its own",
            )
        repository = _git_dir_in(mount.source) if mount.writable else None
        if repository:
            raise UsageError(
                f"refusing to mount {mount.source} writable: {repository} is a git repository,"
                " whose hooks and settings would run the agent's code on this machine",
                "mount it read-only, or give that repository a workspace of its own",
            )
    return found
