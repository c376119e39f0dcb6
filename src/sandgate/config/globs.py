"""Path patterns in the style of .gitignore."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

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


def is_exception(pattern: str) -> bool:
    return pattern.startswith("!")


def exactly(path: str) -> str:
    """The pattern for this one path."""
    escaped = re.sub(r"([*?\[\\])", r"[\1]", path)
    return escaped if "/" in path and path[0] not in "!~" else f"/{escaped}"


def parse_pattern(text: str) -> str:
    sign = "!" if is_exception(text.strip()) else ""
    pattern = re.sub(r"^\./", "/", text.strip().removeprefix("!").strip())
    if not pattern.strip("/") or pattern.startswith(("!", "~")) or ".." in pattern.split("/"):
        raise ValueError("write a path inside the repository, as in .gitignore")
    if re.search(r"\\\w", pattern):
        raise ValueError("separate folders with /, not a backslash")
    if pattern.count("*") > 8:
        raise ValueError("a pattern may hold at most eight stars")
    try:
        re.compile(_translate(pattern))
    except re.error as error:
        raise ValueError(f"the pattern is malformed: {error.msg}") from None
    return sign + pattern


def may_match_more(new: Sequence[str], old: Sequence[str]) -> bool:
    """False only if `new` surely matches nothing that `old` does not."""
    if any(map(is_exception, old)):
        return list(new) != list(old)
    return any(pattern not in old and not is_exception(pattern) for pattern in new)


class Globs:
    """`path in globs` is true of a matching file, and of everything in a matching folder.

    The last pattern that matches decides. An exception, which starts with `!`, never ignores case.
    """

    def __init__(self, patterns: Iterable[str], *, ignore_case: bool = False) -> None:
        self.patterns = tuple(patterns)
        self._last_first: list[tuple[bool, re.Pattern[str]]] = []
        for excepts, alike in groupby(reversed(self.patterns), is_exception):
            source = "|".join(_translate(pattern.removeprefix("!")) for pattern in alike)
            flags = re.DOTALL | (re.IGNORECASE if ignore_case and not excepts else 0)
            self._last_first.append((excepts, re.compile(source, flags)))

    def __contains__(self, path: str) -> bool:
        for excepts, expression in self._last_first:
            if expression.search(path):
                return not excepts
        return False
