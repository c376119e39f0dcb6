"""Reads the files in one folder of the original as data. Nothing in them is run."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sandgate.base.errors import UsageError
from sandgate.config import document


class ProjectFolder:
    def __init__(self, root: Path, below: str, problems: list[str]) -> None:
        """A file that cannot be read counts as empty, and adds a line to `problems`."""
        self._root = root
        self._below = below
        self._problems = problems

    def name_of(self, file: str) -> str:
        return f"{self._below}/{file}".removeprefix("/")

    def has(self, file: str) -> bool:
        """Whether the file exists. A link that leads out of the repository does not count."""
        path = self._root / self.name_of(file)
        return path.is_file() and path.resolve().is_relative_to(self._root)

    def matching(self, *patterns: str) -> Iterator[str]:
        folder = self._root / self._below
        paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
        return filter(self.has, (path.relative_to(folder).as_posix() for path in paths))

    def first_of(self, *patterns: str) -> str | None:
        return next(self.matching(*patterns), None)

    def _report(self, problem: str) -> None:
        line = f"{problem}, so no version is taken from it"
        if line not in self._problems:
            self._problems.append(line)

    def text(self, file: str) -> str:
        if not self.has(file):
            return ""
        path = self._root / self.name_of(file)
        try:
            return re.sub(r"\r\n?", "\n", document.decode(path, document.read_bounded(path)))
        except UsageError as error:
            self._report(error.cause)
            return ""

    def line(self, file: str) -> str:
        """The file's first line that is neither empty nor a comment."""
        rows = (row.partition("#")[0].strip() for row in self.text(file).split("\n"))
        return next(filter(None, rows), "")

    def search(self, file: str, pattern: str) -> str:
        found = re.search(pattern, self.text(file), re.MULTILINE)
        return found[1] if found else ""

    def _parsed(self, file: str, parse: Callable[[str], Any], keys: tuple[str, ...]) -> Any:
        text = self.text(file)
        try:
            found = parse(text) if text.strip() else None
        except (ValueError, RecursionError, UsageError):
            self._report(f"{self.name_of(file)} is malformed")
            return None
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def json(self, file: str, *keys: str) -> Any:
        """The value that the nested `keys` lead to in a JSON file, or None."""
        return self._parsed(file, json.loads, keys)

    def yaml(self, file: str, *keys: str) -> Any:
        return self._parsed(file, partial(document.plain_yaml, Path(file)), keys)

    def toml(self, file: str, *keys: str) -> Any:
        """A number with a point stays text, since 3.10 is another version than 3.1."""
        return self._parsed(file, partial(tomllib.loads, parse_float=str), keys)
