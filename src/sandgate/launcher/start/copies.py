"""Gives a sandbox the ignored files of the original that `copy` names."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from sandgate import storage
from sandgate.config import named_files
from sandgate.config.globs import Globs
from sandgate.config.schema import Settings
from sandgate.errors import UsageError
from sandgate.git.commands import as_fields
from sandgate.launcher import files
from sandgate.launcher.session import Session
from sandgate.report import Reporter
from sandgate.text import some
from sandgate.units import show_size
from sandgate.workspace.original import Original

_SETTING = "copy"
_MAX_BYTES, _MAX_FILES = 200 * 1024**2, 2000
_IGNORED = "git check-ignore -z --stdin"
_ABSENT = """xargs -0 sh -c 'for name; do [ -e "$name" ] || printf "%s\\0" "$name"; done' sh"""


class _Copied(Struct):
    digests: dict[str, str] = {}


def _sources(original: Path, names: Sequence[str], reporter: Reporter) -> dict[str, Path]:
    found, size = dict[str, Path](), 0
    for name in names:
        top = named_files.locate(original, name, _SETTING)
        if not top.exists():
            reporter.warn(named_files.missing(name, _SETTING))
        for path in top.rglob("*") if top.is_dir() else [top]:
            if path.is_file():
                below = (Path(name) / path.relative_to(top)).as_posix()
                found[below] = named_files.locate(original, below, _SETTING)
                size += path.stat().st_size
            if size > _MAX_BYTES or len(found) > _MAX_FILES:
                raise UsageError(
                    f"`copy` names more than {_MAX_FILES:,} files or {show_size(_MAX_BYTES)}",
                    "name less, or show the folder with `mounts`",
                )
    return found


def _select(session: Session, script: str, names: Iterable[str]) -> set[str]:
    result = session.control.run(["sh", "-c", script], stdin=as_fields(names))
    return set(os.fsdecode(result.out).split("\0"))


def _private(
    session: Session, settings: Settings, sources: Collection[str], reporter: Reporter
) -> set[str]:
    """Those that neither side would commit. The agent decides what its own git ignores."""
    asked = Original.of(session.ws).git.using(GIT_LITERAL_PATHSPECS="0")
    result = asked.attempt("check-ignore", "-z", "--stdin", stdin=as_fields(sources))
    ignored = set(os.fsdecode(result.out).split("\0")) & _select(session, _IGNORED, sources)
    hide = Globs(settings.hide)
    hidden = {name for name in sources if name in hide and name not in settings.copy}
    committable = sorted({*sources} - ignored - hidden)
    if hidden:
        reporter.warn(f"`copy` leaves out {some(sorted(hidden))}, which `hide` covers")
    if committable:
        reporter.warn(
            f"`copy` leaves out {some(committable)}, which git tracks or does not ignore;"
            " commit a line for each in .gitignore"
        )
    return ignored - hidden


def give(session: Session, settings: Settings, reporter: Reporter) -> None:
    """The agent's changes to one stay until the user changes it."""
    record = session.ws.paths.copied
    sources = _sources(session.ws.original, settings.copy, reporter)
    if not sources:
        return
    ignored = _private(session, settings, sources, reporter)
    before = (storage.read_if_sound(record, _Copied) or _Copied()).digests
    digests = {
        name: hashlib.sha256(path.read_bytes()).hexdigest()
        for name, path in sources.items()
        if name in ignored
    }
    absent = _select(session, _ABSENT, digests)
    due = [name for name in digests if name in absent or digests[name] != before.get(name)]
    if due:
        files.send(session.control, ".", {name: sources[name] for name in due})
        storage.write(record, _Copied(digests))
