"""Commits and changed files, as lines and as JSON."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from sandgate.base.serialization import Json
from sandgate.base.text import count, printable
from sandgate.git.objects import Commit
from sandgate.workspace.review.preview import FileStat


def in_gits_words(how: str) -> str:
    """The word to show for how commits were moved. JSON keeps "replay", which scripts rely on."""
    return "rebase" if how == "replay" else how


def commit_json(commit: Commit) -> Json:
    return {"id": commit.id, "subject": commit.subject, "author": commit.author}


def commit_lines(commits: Sequence[Commit], most: int = 15) -> str:
    lines = [f"{commit.id[:7]} {printable(commit.subject[:200])}" for commit in commits[-most:]]
    if len(commits) > most:
        lines.insert(0, f"({len(commits) - most:,} earlier)")
    return "\n".join(lines)


def stat_lines(files: Sequence[FileStat], most: int | None = None, prefix: str = "") -> list[str]:
    shown = [structs.replace(file, path=prefix + file.path) for file in files[:most]]
    width = min(56, max((len(printable(file.path)) for file in shown), default=0))
    lines = []
    for file in shown:
        change = "binary" if file.added is None else f"+{file.added} -{file.removed}"
        lines.append(f"{printable(file.path):<{width}} | {change}")
    if len(shown) < len(files):
        lines.append(f"and {len(files) - len(shown):,} more; `sandgate diff --stat` lists them")
    added = sum(file.added or 0 for file in files)
    removed = sum(file.removed or 0 for file in files)
    return [*lines, f"{count(len(files), 'file')} changed, +{added:,} -{removed:,}"]
