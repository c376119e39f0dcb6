"""Shares between workspaces the npm packages whose hashes are in the original's lock files.

Any sandbox may supply a package, since the host checks its hash. `npm ci` finds it by that hash in
npm's cache.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import tarfile
from contextlib import suppress
from pathlib import Path

from sandgate.base import logs, process
from sandgate.git.commands import Runner, as_lines
from sandgate.workspace.downloads import caches
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

CACHE = ".npm/_cacache"
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json")
_INTEGRITY = re.compile(rb'"integrity":\s*"[^"]*?sha512-([A-Za-z0-9+/]{86}==)')
_MAX_FILE = 256 * 1024**2


def _folder(ws: Workspace) -> Path:
    return ws.home.downloads_of(ws.original) / "npm"


def _path_in_cache(digest: str) -> str:
    return f"{CACHE}/content-v2/sha512/{digest[:2]}/{digest[2:4]}/{digest[4:]}"


def locked(ws: Workspace) -> set[str]:
    """The hashes of the packages that the original's lock files name, in hexadecimal."""
    git, digests = Original.of(ws).git.using(GIT_LITERAL_PATHSPECS="0"), set[str]()
    for name in git.fields("ls-files", "-z", "--", *(f":(glob)**/{file}" for file in _LOCK_FILES)):
        path = ws.original / name
        if path.is_file() and path.stat().st_size < _MAX_FILE:
            found = _INTEGRITY.findall(path.read_bytes())
            digests.update(base64.b64decode(text).hex() for text in found)
    return digests


def _kept(ws: Workspace) -> set[str]:
    return {file.name for file in _folder(ws).glob("*")}


def give(ws: Workspace, runner: Runner) -> None:
    digests = _kept(ws) & locked(ws) if _folder(ws).exists() else set()
    if not digests:
        return
    with process.scratch_file() as stream:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for digest in digests:
                with suppress(FileNotFoundError):
                    archive.add(_folder(ws) / digest, _path_in_cache(digest))
        stream.seek(0)
        caches.unpack(runner, stream)


def _keep_verified_files(archive: tarfile.TarFile, wanted: set[str], folder: Path) -> None:
    draft = folder.parent / f"draft-{os.getpid()}"
    for member in archive:
        file = archive.extractfile(member) if member.isfile() and member.size < _MAX_FILE else None
        content = file.read() if file and not member.issparse() else b""
        digest = hashlib.sha512(content).hexdigest()
        if digest in wanted:
            draft.write_bytes(content)
            draft.replace(folder / digest)


def _make_room(folder: Path, in_use: set[str]) -> None:
    files = list(folder.iterdir())
    if sum(file.stat().st_size for file in files) > caches.MAX_BYTES:
        for file in files:
            if file.name not in in_use:
                file.unlink(missing_ok=True)


def collect(ws: Workspace, runner: Runner) -> None:
    """Copy from this sandbox's npm cache the locked packages that the host lacks."""
    in_use = locked(ws)
    wanted = in_use - _kept(ws)
    if not wanted:
        return
    with process.scratch_file() as stream:
        names = as_lines(map(_path_in_cache, wanted))
        caches.in_home(runner, "tar -c --ignore-failed-read -T -", stdin=names, stdout=stream)
        stream.seek(0)
        with logs.ignoring(tarfile.TarError), tarfile.open(fileobj=stream, mode="r:") as archive:
            if archive.next():
                _keep_verified_files(archive, wanted, ws.home.make(_folder(ws)))
                _make_room(_folder(ws), in_use)
