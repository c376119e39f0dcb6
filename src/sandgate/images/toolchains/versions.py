"""Reduces the many ways in which projects write a version to a lower and an upper bound. Pure.

Only numbers come out of this module, so no text from a project's files reaches an installer.
"""

from __future__ import annotations

import re

from msgspec import Struct

Version = tuple[int, ...]
_NUMBERS = r"\d{1,6}(?:\.\d{1,6}){0,3}"
_TERM = re.compile(rf"(>=|<=|~=|~>|==|!=|[<>^~=])?\s*v?({_NUMBERS})(?:\.[x*])*", re.ASCII)
_MAX_LENGTH = 200


def parse(text: str) -> Version:
    """The first version in the text, or () if there is none."""
    found = re.search(_NUMBERS, text[:_MAX_LENGTH], re.ASCII)
    return tuple(map(int, found[0].split("."))) if found else ()


def show(version: Version) -> str:
    return ".".join(map(str, version))


def _after(version: Version) -> Version:
    return (*version[:-1], version[-1] + 1) if version else ()


class VersionRange(Struct, frozen=True):
    """The versions from `least` up to, but not including, `below`. An empty bound is no bound."""

    least: Version = ()
    below: Version = ()

    @classmethod
    def series(cls, version: Version) -> VersionRange:
        """Every version that starts with these numbers: 1.24 covers 1.24.0 and 1.24.7."""
        return cls(version, _after(version))

    def __contains__(self, version: Version) -> bool:
        padded = (*version, 0, 0, 0)
        return self.least <= padded and (not self.below or padded < self.below)

    def first_series(self, digits: int) -> VersionRange:
        """The span, narrowed to the versions that share their first `digits` numbers with `least`.

        With two digits, ">=3.11" becomes ">=3.11,<3.12".
        """
        if not self.least:
            return self
        end = _after((*self.least, 0, 0)[:digits])
        return VersionRange(self.least, min(end, self.below or end))

    def __str__(self) -> str:
        if self.below == _after(self.least):
            return show(self.least)
        bounds = [f">={show(self.least)}"] if self.least else []
        return ",".join(bounds + ([f"<{show(self.below)}"] if self.below else []))


def _span_of(operator: str, version: Version) -> VersionRange:
    match operator:
        case ">" if len(version) == 1:  # For npm, `>18` leaves out every 18.x.
            return VersionRange(_after(version))
        case ">=" | ">":
            return VersionRange(version)
        case "<":
            return VersionRange((), version)
        case "<=":
            return VersionRange((), _after(version))
        case "^":
            return VersionRange(version, _after(version[:1]))
        case "~":
            return VersionRange(version, _after(version[:2]))
        case "~=" | "~>":
            return VersionRange(version, _after(version[:-1] or version))
        case "!=":
            return VersionRange()
    return VersionRange.series(version)


def ranges(text: str) -> list[VersionRange]:
    """Parses a range as npm, pip, Bundler or Composer write it, into a span per alternative."""
    found = []
    for alternative in re.split(r"\|+", text[:_MAX_LENGTH]):
        terms = _TERM.findall(re.sub(r"^(.*) - ", r">=\1 <=", alternative.strip()))
        spans = [_span_of(operator, parse(numbers)) for operator, numbers in terms]
        if spans:
            ends = [span.below for span in spans if span.below]
            found.append(VersionRange(max(span.least for span in spans), min(ends, default=())))
    return found
