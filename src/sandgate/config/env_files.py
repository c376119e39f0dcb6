"""Reads the dotenv files that `env_file` names. No value is taken from the user's shell."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import UsageError
from sandgate.config import document, named_files
from sandgate.config.loaded import LoadedSettings

_SETTING = "env_file"
_NAME = r"[A-Za-z_]\w*"
# An escaped dollar sign, $NAME, ${NAME}, the start of ${NAME:-TEXT} or the like, or a closing brace.
_TOKEN = re.compile(rf"(\\\$|\${_NAME}|\$\{{{_NAME}(?:\}}|:?[-+])|\}})", re.ASCII)
_PARTS = re.compile(rf"\$\{{?({_NAME})(:?)([-+]?)", re.ASCII)
_MAX_VALUE = 100_000  # Linux starts no program with a much longer variable,
_MAX_TOTAL = 500_000  # or with much more than this in all.
_MAX_DEPTH = 10


class Assignment(Struct, frozen=True):
    name: str
    value: str | None  # None for a line that has only the name.
    is_literal: bool  # The value is in single quotes, so no variable in it is filled in.
    place: str


class Variables(Struct, frozen=True):
    values: dict[str, str]
    warnings: list[str]


def parse(path: Path, content: bytes) -> Iterator[Assignment]:
    """Parses a dotenv file. No error message quotes a line, since a line may hold a secret."""
    from dotenv.parser import parse_stream  # Few projects name such a file.

    text = io.StringIO(document.decode(path, content), newline=None)
    for binding in parse_stream(text):
        written = binding.original.string
        blank = written[: len(written) - len(written.lstrip())]
        line = binding.original.line + blank.count("\n")
        is_name = re.fullmatch(r"[\w.-]+", binding.key or "comment", re.ASCII)
        if binding.error or not is_name or "\0" in written:
            raise UsageError(
                f"{path}:{line}: this line is not NAME=VALUE",
                "correct it or start it with #; a value in quotes needs its closing quote",
            )
        if binding.key:
            is_literal = written.partition("=")[2].lstrip(" \t").startswith("'")
            yield Assignment(binding.key, binding.value, is_literal, f"{path}:{line}")


class _Filler:
    """Fills the references to `known` variables into one assignment's value.

    An unknown `$NAME` without braces stays with no warning, since a password may hold a dollar
    sign.
    """

    def __init__(
        self, assignment: Assignment, known: Mapping[str, str], warnings: list[str]
    ) -> None:
        self._place, self._known, self._warnings = assignment.place, known, warnings
        self._tokens = iter(_TOKEN.split(assignment.value or ""))

    def _reference(self, token: str, parts: re.Match[str], depth: int, *, is_used: bool) -> str:
        name, colon, operator = parts.groups()
        found = self._known.get(name)
        if not operator:
            if found is None and token.endswith("}") and is_used:
                self._warnings.append(
                    f"{self._place} keeps the text `{token}`, since it is not set"
                )
            return token if found is None else found
        is_set = bool(found) if colon else found is not None
        takes_text = is_set == (operator == "+")
        text, is_closed = self.until_brace(depth + 1, is_used=is_used and takes_text)
        if not is_closed:
            return token + text
        return text if takes_text else found or ""

    def until_brace(self, depth: int = 0, *, is_used: bool = True) -> tuple[str, bool]:
        """The filled text up to the brace that closes this depth, and whether there was one."""
        if depth > _MAX_DEPTH:
            raise UsageError(f"{self._place}: the references are nested too deeply", "use fewer")
        text = ""
        for token in self._tokens:
            if token == "}" and depth:
                return text, True
            parts = _PARTS.match(token) if _TOKEN.fullmatch(token) else None
            plain = "$" if token == r"\$" else token
            text += self._reference(token, parts, depth, is_used=is_used) if parts else plain
            if len(text) > _MAX_VALUE:
                raise _too_long(self._place)
        return text, False


def _too_long(place: str) -> UsageError:
    return UsageError(f"{place}: the value is over 100 KB", "give it with `copy`")


def _filled(assignment: Assignment, known: Mapping[str, str], warnings: list[str]) -> str:
    text = assignment.value or ""
    if not assignment.is_literal and "$" in text:
        text, _ = _Filler(assignment, known, warnings).until_brace()
    if len(text.encode()) > _MAX_VALUE:
        raise _too_long(assignment.place)
    return text


def read(loaded: LoadedSettings, inside: Mapping[str, str]) -> Variables:
    """Reads every file that `env_file` names. A later file overrides an earlier one.

    A value may refer to earlier variables, and to the sandbox's own, which are in `inside`.
    """
    found, known, total = Variables({}, []), dict(inside), 0
    for name in loaded.settings.env_file:
        path = loaded.project and named_files.locate(loaded.project, name, _SETTING)
        if not path or not path.exists():
            found.warnings.append(named_files.missing(name, _SETTING))
            continue
        for assignment in parse(path, document.read_bounded(path)):
            if assignment.value is None:
                found.warnings.append(f"{assignment.place} has no `=`, so it sets nothing")
                continue
            value = _filled(assignment, known, found.warnings)
            found.values[assignment.name] = known[assignment.name] = value
            total += len(value)
            if total > _MAX_TOTAL:
                raise UsageError(
                    f"{assignment.place}: the values come to more than 500 KB",
                    "give the file with `copy` instead",
                )
    logs.protect(*found.values.values())
    return found
