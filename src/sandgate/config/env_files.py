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
from sandgate.config.load import LoadedSettings

_SETTING = "env_file"
_NAME = r"[A-Za-z_]\w*"
_REFERENCE = re.compile(rf"\\\$|\$({_NAME})|\$\{{({_NAME})(?:(:?-)([^}}]*))?\}}", re.ASCII)
_MAX_VALUE = 100_000  # Linux starts no program with a much longer variable.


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


def _filled(assignment: Assignment, known: Mapping[str, str], warnings: list[str]) -> str:
    """The assignment's value, with references to the `known` variables filled in.

    An unknown `$NAME` without braces stays with no warning, since a password may hold a dollar
    sign.
    """

    def value(match: re.Match[str]) -> str:
        bare, braced, operator, default = match.groups()
        if not bare and not braced:
            return "$"
        found = known.get(bare or braced)
        if operator and (found is None or (not found and operator == ":-")):
            return default
        if found is None and braced:
            warnings.append(f"{assignment.place} keeps the text `{match[0]}`, since it is not set")
        return match[0] if found is None else found

    text = assignment.value or ""
    text = text if assignment.is_literal else _REFERENCE.sub(value, text)
    if len(text.encode()) > _MAX_VALUE:
        raise UsageError(f"{assignment.place}: the value is over 100 KB", "give it with `copy`")
    return text


def read(loaded: LoadedSettings, inside: Mapping[str, str]) -> Variables:
    """Reads every file that `env_file` names. A later file overrides an earlier one.

    A value may refer to earlier variables, and to the sandbox's own, which are in `inside`.
    """
    found = Variables({}, [])
    for name in loaded.settings.env_file:
        path = loaded.project and named_files.locate(loaded.project, name, _SETTING)
        if not path or not path.exists():
            found.warnings.append(named_files.missing(name, _SETTING))
            continue
        for assignment in parse(path, document.read_bounded(path)):
            if assignment.value is None:
                found.warnings.append(f"{assignment.place} has no `=`, so it sets nothing")
            else:
                known = {**inside, **found.values}
                found.values[assignment.name] = _filled(assignment, known, found.warnings)
    logs.protect(*found.values.values())
    return found
