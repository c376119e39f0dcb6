"""Path patterns in the style of .gitignore, without negation."""

from __future__ import annotations

import re
from collections.abc import Iterable

_TOKEN = re.compile(r"\\.|\*+|\?|\[[!^]?+\]?+[^\]]*\]|.", re.DOTALL)


def _name(part: str) -> str:
    pieces = []
    for token in _TOKEN.findall(part):
        if token[0] == "*":
            pieces.append("[^/]*")
        elif token == "?":
            pieces.append("[^/]")
        elif token[0] == "[" and len(token) > 2:
            negated = token[1] in "!^"
            members = re.sub(r"([\\\[\]^&~|])", r"\\\1", token[1 + negated : -1])
            pieces.append(f"(?!/)[{'^' * negated}{members}]")
        else:
            pieces.append(re.escape(token[-1]))
    return "".join(pieces)


def _translate(pattern: str) -> str:
    *folders, last = pattern.strip("/").split("/")
    start = "^" if "/" in pattern.rstrip("/") else "(?:^|/)"
    middle = "".join("(?:.*/)?" if part == "**" else _name(part) + "/" for part in folders)
    end = "/" if pattern.endswith("/") else r"(?:/|\Z)"
    return start + middle + (".+" if last == "**" else _name(last)) + end


def parse_pattern(text: str) -> str:
    pattern = re.sub(r"^\./", "/", text.strip())
    if not pattern.strip("/") or pattern.startswith(("!", "~")) or ".." in pattern.split("/"):
        raise ValueError("write a path inside the repository, as in .gitignore but without `!`")
    if re.search(r"\\\w", pattern):
        raise ValueError("separate folders with /, not a backslash")
    if pattern.count("*") > 8:
        raise ValueError("a pattern may hold at most eight stars")
    try:
        re.compile(_translate(pattern))
    except re.error as error:
        raise ValueError(f"the pattern is malformed: {error.msg}") from None
    return pattern


class Globs:
    """`path in globs` is true of a matching file, and of everything in a matching folder."""

    def __init__(self, patterns: Iterable[str], *, ignore_case: bool = False) -> None:
        self.patterns = tuple(patterns)
        source = "|".join(map(_translate, self.patterns)) or "(?!)"
        self._search = re.compile(source, re.DOTALL | (re.IGNORECASE if ignore_case else 0)).search

    def __contains__(self, path: str) -> bool:
        return self._search(path) is not None
