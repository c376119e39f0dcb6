"""Writes git settings in the syntax of git's config files. Pure."""

from __future__ import annotations

from collections.abc import Mapping


def _quoted(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def text(settings: Mapping[str, str]) -> str:
    rows = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        heading = f"{section} {_quoted(subsection)}" if subsection else section
        rows.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
    return "".join(rows)
