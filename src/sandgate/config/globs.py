"""Path patterns in the style of .gitignore."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

_TOKEN = re.compile(r"\\.|\*+|\?|\[[!^]?+\]?+[^\]]*\]|.", re.DOTALL)


def _translate_segment(part: str) -> str:
    pieces = []
    for token in _TOKEN.findall(part):
        if token[0] == "*":
            pieces.append("[^/]*")
        elif token == "?":
            pieces.append("[^/]")
        elif token[0] == "[" and len(token) > 2:
            negated = token[1] in "!^"
            members = re.sub(r"([\\\[\]^&~|])", r"\\\1", token[1 + negated : -1])
            pieces.append(f"(?!/)[{('^' if negated else '')}{members}]")
        else:
            pieces.append(re.escape(token[-1]))
    return "".join(pieces)


def _translate(pattern: str) -> tuple[str, str]:
    """Turns a pattern into two regular expressions: what precedes a match, and the match itself.

    They are meant for a path that has been given a leading slash.
    """
    *folders, last = pattern.strip("/").split("/")
    start = "^/" if "/" in pattern.rstrip("/") else "/"
    if folders[:1] == ["**"]:
        start, folders = "/", folders[1:]
    elif start == "/" and re.match(r"\*[^*]", last):
        start, last = "", last[1:]
    middle = "".join(
        "(?:.*/)?" if part == "**" else _translate_segment(part) + "/" for part in folders
    )
    end = "/" if pattern.endswith("/") else r"(?:/|\Z)"
    return start, middle + (".+" if last == "**" else _translate_segment(last)) + end


def _expressions(patterns: Iterable[str], flags: int) -> list[re.Pattern[str]]:
    """Compiles one expression for each kind of start, which is far faster than one for all."""
    by_start = defaultdict(list)
    for start, rest in map(_translate, patterns):
        by_start[start].append(rest)
    return [re.compile(f"{start}(?:{'|'.join(rests)})", flags) for start, rests in by_start.items()]


def is_exception(pattern: str) -> bool:
    return pattern.startswith("!")


def exactly(path: str) -> str:
    """The pattern that matches exactly this path."""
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
        _expressions([pattern], 0)
    except re.error as error:
        raise ValueError(f"the pattern is malformed: {error.msg}") from None
    return sign + pattern


def may_match_more(new: Sequence[str], old: Sequence[str]) -> bool:
    """Whether `new` may match a path that `old` does not. When in doubt, the answer is True."""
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
        for is_negated, group in groupby(reversed(self.patterns), is_exception):
            flags = re.DOTALL | (re.IGNORECASE if ignore_case and not is_negated else 0)
            plain = (pattern.removeprefix("!") for pattern in group)
            self._last_first += ((is_negated, each) for each in _expressions(plain, flags))

    def __contains__(self, path: str) -> bool:
        for is_negated, expression in self._last_first:
            if expression.search(f"/{path}"):
                return not is_negated
        return False
