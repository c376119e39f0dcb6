"""Unpacks an archive from the sandbox as plain files and folders that are safe to open."""

from __future__ import annotations

import shutil
import tarfile
from pathlib import Path
from typing import IO

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.workspace import hazards

MAX_BYTES = 20 * 1024**3


class Unpacked(Struct, frozen=True):
    files: list[str]
    skipped: list[str]  # Links, devices and git dirs.
    # The `files` that were put in the review folder under a harmless name, because their own path
    # is unsafe to open.
    inert: list[str]


def _is_in_git_dir(path: Path) -> bool:
    """Whether a folder above `path` is a git dir, as a test's fixture may be.

    Git would obey a config or a hook that was unpacked there.
    """
    for head in (folder / "HEAD" for folder in path.parents):
        if head.is_file():
            with head.open("rb") as file:
                if hazards.is_valid_head(file.read(hazards.LONGEST_HEAD)):
                    return True
    return False


def _is_unsafe(path: Path, name: str, content: IO[bytes]) -> bool:
    start = content.read(hazards.LONGEST_HEAD)
    content.seek(0)
    is_head = hazards.is_named_head(name) and hazards.is_valid_head(start)
    return hazards.is_setting(name) or is_head or _is_in_git_dir(path)


def _unpack(archive: tarfile.TarFile, root: Path, top: str | None) -> Unpacked:
    done = Unpacked([], [], [])
    for member in archive:
        parts = member.name.split("/")
        parts = parts if top is None else [*top.split("/"), *parts[1:]]
        name, path = "/".join(parts), root.joinpath(*parts)
        has_odd_part = any(hazards.normalise_path(p) in ("", ".", "..", ".git") for p in parts)
        is_plain = member.isdir() or (member.isfile() and not member.issparse())
        if has_odd_part or not is_plain or path.resolve() != path:
            done.skipped.append(member.name)
        elif member.isdir() and not hazards.is_setting(name):
            path.mkdir(parents=True, exist_ok=True)
        elif content := archive.extractfile(member):
            if _is_unsafe(path, name, content):
                path = root / hazards.REVIEW_FOLDER / hazards.inert_name(name)
                done.inert.append(str(path))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
            done.files.append(str(path))
    return done


def unpack(stream: IO[bytes], root: Path, top: str | None = None) -> Unpacked:
    """Unpack a tar archive into `root`. No file gets the executable bit.

    If `top` is given, it replaces the first component of each member's path.
    """
    stream.seek(0)
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            return _unpack(archive, root, top)
    except tarfile.TarError as error:
        raise SandgateError(f"the sandbox sent a damaged archive: {error}") from None
