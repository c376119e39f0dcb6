"""The files and values that the user gave the sandbox outside git. No commit should hold them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.config import document, env_files, named_files
from sandgate.config.globs import Globs, exactly
from sandgate.config.schema import Settings

_SECRET_NAME = re.compile(r"(?i)pass|pwd|secret|token|key|credential|auth|salt|private|dsn")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=_]{20,}")
_ORDINARY = re.compile(
    r"(?i)true|false|localhost|postgres(?:ql)?|password|secret|example|changeme|\d{1,7}"
)
_SHORTEST_SECRET = 6
_MOST_FILES, _LARGEST_FILE = 200, 1 << 20
_SMALLEST_COPY = 16  # Below this many bytes, two files can be alike by chance.


class Private(Struct, frozen=True):
    paths: Globs = Globs(())
    contents: dict[bytes, str] = {}  # Maps the content of each small private file to its path.
    # Maps each secret value to a description of where it is set. No message may quote the value.
    values: dict[bytes, str] = {}

    def reasons(self, path: str, old: bytes, new: bytes) -> Iterator[str]:
        if path in self.paths:
            yield "`copy` or `env_file` gave the sandbox this file of yours, which git ignores"
        elif new in self.contents and new != old:
            yield f"it is a copy of your {self.contents[new]}, which git ignores"
        for value, place in self.values.items():
            if value in new and value not in old:
                yield f"it holds the value of {place}"


def _secret_values(file: Path, name: str) -> Iterator[tuple[bytes, str]]:
    for assignment in env_files.parse(file, document.read_bounded(file)):
        value = assignment.value or ""
        found = [form for each in _URL_PASSWORD.findall(value) for form in (each, unquote(each))]
        if _SECRET_NAME.search(assignment.name) or _LOOKS_RANDOM.fullmatch(value):
            found.append(value)
        for secret in found:
            if len(secret) >= _SHORTEST_SECRET and not _ORDINARY.fullmatch(secret):
                yield secret.encode(), f"{assignment.name} in your {name}"


def given(original: Path, settings: Settings, tracked: set[str]) -> Private:
    """The private files and values that the settings `copy` and `env_file` give the sandbox.

    A file in `tracked`, which the original has committed, is never private.
    """
    names = [name for name in (*settings.copy, *settings.env_file) if name not in tracked]
    found = Private(Globs([*map(exactly, names), *(f"!{exactly(p)}" for p in tracked)]), {}, {})
    for name in names:
        # Errors in the setting are ignored here, since starting a sandbox reports them.
        with logs.ignoring(SandgateError, OSError):
            top = named_files.locate(original, name, "copy")
            files = [path for path in top.rglob("*") if path.is_file()] if top.is_dir() else [top]
            for file in files[:_MOST_FILES]:
                below = file.relative_to(original.resolve()).as_posix()
                if below in tracked or file.stat().st_size > _LARGEST_FILE:
                    continue
                if file.stat().st_size >= _SMALLEST_COPY:
                    found.contents[file.read_bytes()] = below
                if name in settings.env_file or re.search(r"\benv\b|\.vars\Z", file.name):
                    found.values.update(_secret_values(file, below))
    return found
