"""Gives a sandbox the ignored files of the original that `copy` names."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.errors import UsageError
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.base.units import show_size
from sandgate.config import named_files
from sandgate.config.globs import Globs
from sandgate.config.schema import Settings
from sandgate.git.commands import InsideGit, Runner, as_fields
from sandgate.sandbox import files
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync import kept_files

_SETTING = "copy"
_MAX_BYTES, _MAX_FILES = 200 * 1024**2, 2000
_IGNORED = "git check-ignore -z --stdin"
_ABSENT = """xargs -0 sh -c 'for name; do [ -e "$name" ] || printf "%s\\0" "$name"; done' sh"""
_DIGESTS = """xargs -0 sh -c 'for name; do
  [ ! -e "$name" ] || printf "%s\\0%.64s\\0" "$name" "$(sha256sum <"$name")"
done' sh"""
# The endings of SQLite's side files. The logs hold a database's latest changes, so they are copied
# with it. SQLite makes the shared-memory file afresh, so that is not copied.
_LOGS, _SHARED_MEMORY = ("-wal", "-journal"), "-shm"
_EMPTY_DIGEST = hashlib.sha256().hexdigest()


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


def _select(runner: Runner, script: str, names: Iterable[str]) -> set[str]:
    result = runner.run(["sh", "-c", script], stdin=as_fields(names))
    return set(os.fsdecode(result.out).split("\0"))


def _safe_to_copy(
    ws: Workspace, runner: Runner, settings: Settings, sources: Collection[str], reporter: Reporter
) -> set[str]:
    """The names in `sources` that are not hidden, and that neither side's git would commit.

    Both sides are asked, since the agent decides what its own git ignores.
    """
    original_git = Original.of(ws).git.using(GIT_LITERAL_PATHSPECS="0")
    result = original_git.attempt("check-ignore", "-z", "--stdin", stdin=as_fields(sources))
    ignored = set(os.fsdecode(result.out).split("\0")) & _select(runner, _IGNORED, sources)
    hide = Globs(settings.hide)
    hidden = {name for name in sources if name in hide and name not in settings.copy}
    committable = sorted({*sources} - ignored - hidden)
    if hidden:
        reporter.warn(f"`copy` leaves out {list_briefly(sorted(hidden))}, which `hide` covers")
    if committable:
        reporter.warn(
            f"`copy` leaves out {list_briefly(committable)}, which git tracks or does not ignore;"
            " commit a line for each in .gitignore"
        )
    return ignored - hidden


def _with_logs(name: str) -> list[str]:
    return [name, *(name + ending for ending in _LOGS)]


def _digest_with_logs(name: str, digests: Mapping[str, str]) -> str:
    """One digest for a file and its SQLite logs, which count as one file."""
    logs = (digests.get(log, _EMPTY_DIGEST) for log in _with_logs(name)[1:])
    return " ".join([digests.get(name, ""), *(log for log in logs if log != _EMPTY_DIGEST)])


def _edited_inside(runner: Runner, names: Collection[str], given: Mapping[str, str]) -> set[str]:
    if not names:
        return set()
    asked = as_fields(part for name in names for part in _with_logs(name))
    fields = os.fsdecode(runner.run(["sh", "-c", _DIGESTS], stdin=asked).out).split("\0")
    inside = dict(zip(fields[::2], fields[1::2], strict=False))
    return {name for name in names if _digest_with_logs(name, inside) != given.get(name)}


def give(ws: Workspace, runner: Runner, settings: Settings, reporter: Reporter) -> None:
    """Copy the files in.

    Each gets the user's later changes, unless the agent has changed its copy.
    """
    sources = _sources(ws.original, settings.copy, reporter)
    side_files = {name + ending for name in sources for ending in (*_LOGS, _SHARED_MEMORY)}
    sources = {name: path for name, path in sources.items() if name not in side_files}
    if not sources:
        return
    names = _safe_to_copy(ws, runner, settings, sources, reporter)
    candidates = {part: ws.original / part for name in names for part in _with_logs(name)}
    present = {
        part: path for part, path in candidates.items() if path.is_file() and not path.is_symlink()
    }
    part_digests = {
        part: hashlib.sha256(path.read_bytes()).hexdigest() for part, path in present.items()
    }
    digests = {name: _digest_with_logs(name, part_digests) for name in names}

    before = (storage.read_unless_damaged(ws.paths.copied, _Copied) or _Copied()).digests
    absent = _select(runner, _ABSENT, names) & names
    changed = {name for name in names - absent if digests[name] != before.get(name)}
    edited = _edited_inside(runner, changed, before)
    # An edited copy is no conflict if it already equals the user's new version.
    kept = _edited_inside(runner, edited, digests)
    if kept:
        reporter.warn(
            f"you and the agent have both changed {list_briefly(sorted(kept))}, so the sandbox keeps its"
            " own; to give it yours, delete it there before the next start"
        )
    due = sorted(absent | (changed - edited))
    if due:
        arriving = {
            part: present[part] for name in due for part in _with_logs(name) if part in present
        }
        obsolete = [name + ending for name in due for ending in (*_LOGS, _SHARED_MEMORY)]
        with kept_files.made_by_setup(ws, InsideGit(runner, ws.flag)):
            files.send_atomically(runner, arriving, obsolete)
    given = before | {name: digests[name] for name in names - kept}
    if given != before:
        storage.write(ws.paths.copied, _Copied(given))
