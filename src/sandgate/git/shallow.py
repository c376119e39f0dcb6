"""The file that lists the commits whose parents a shallow repository lacks."""

from __future__ import annotations

from pathlib import Path


def read(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []


def write(file: Path, boundary: list[str]) -> None:
    if boundary != read(file):
        draft = file.with_suffix(".new")
        draft.write_text("".join(f"{commit}\n" for commit in boundary))
        draft.replace(file)
