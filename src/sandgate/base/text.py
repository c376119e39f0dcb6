"""Untrusted text made safe to show, and small pieces of phrasing."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence


def printable(text: str, keep: str = "") -> str:
    """Spell out control, bidirectional and invisible characters, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in keep else char.encode("unicode_escape").decode()
        for char in text
    )


def without_controls(text: str) -> str:
    """Spell out the characters that a terminal acts on, apart from tabs and line feeds."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: printable(found[0]), text)


def plain_output(text: str) -> str:
    """What a program printed, without its colours."""
    return printable(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)", "", text), keep="\n\t")


def first_line(text: str, most: int = 200) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= most else f"{line[:most]}..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def list_briefly(names: Sequence[str], most: int = 5) -> str:
    """A few names on one line, and how many were left out."""
    shown = ", ".join(printable(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def nearest(typed: str, names: Iterable[str], *, likeness: float = 0.6) -> str | None:
    """The name that was most likely meant."""
    import difflib  # Imported late, since only a mistyped name needs it.

    close = difflib.get_close_matches(typed.lower(), list(names), 1, likeness)
    return close[0] if close else None


def variable_name(name: str, suffix: str) -> str:
    """An environment variable's name, such as MY_API_KEY for `my` and `API_KEY`."""
    return f"{name.upper().replace('-', '_').replace('.', '_')}_{suffix}"


def quoted(value: str | Sequence[str]) -> str:
    """Quote a string or a list of strings, in a form that both TOML and git's config read."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "")


def fill_in(template: str, values: Mapping[str, str]) -> str:
    """Replace each `${NAME}` that is among the values. Any other text stays as it is."""
    return re.sub(r"\$\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)
