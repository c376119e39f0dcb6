"""The lines that commits change, by which the same work is known under another id."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from sandgate.base import process
from sandgate.git.commands import HostGit, as_lines

_COMMIT = re.compile(rb"[0-9a-f]{40,64}\b")
_HAS_A_WORD = re.compile(rb"[\w\x80-\xff]")


class Patch(Struct, frozen=True):
    """Each line is held with its file's header, as a hash. A file with no lines counts as one."""

    added: frozenset[int]
    removed: frozenset[int]
    # The lines by which to know it: those with words that it adds, or else those that it removes.
    telling: frozenset[int]

    def lines_of(self, other: Patch) -> int:
        """How many of the lines by which `other` is known this one has."""
        return len(other.telling & (self.added | self.removed))

    def share_of(self, other: Patch) -> float:
        """How much of `other` this one has, from 0 to 1."""
        return self.lines_of(other) / len(other.telling) if other.telling else 0


def _patch(rows: Iterable[bytes]) -> Patch:
    by_sign: dict[bytes, set[int]] = {b"+": set(), b"-": set()}
    worded, without_lines = set[int](), dict[bytes, int]()
    file, in_hunk = b"", False
    for row in rows:
        if row.startswith(b"diff --git "):
            file, in_hunk = row, False
        elif row.startswith(b"@@"):
            in_hunk = True
            without_lines.pop(file, None)
        elif not in_hunk:
            without_lines[file] = hash((file, row, without_lines.get(file)))
        elif row[:1] in by_sign:
            line = hash((file, row.rstrip()))
            by_sign[row[:1]].add(line)
            if _HAS_A_WORD.search(row):
                worded.add(line)
    worded.update(without_lines.values())
    added, removed = frozenset([*by_sign[b"+"], *without_lines.values()]), frozenset(by_sign[b"-"])
    return Patch(added, removed, (added & worded) or (removed & worded) or added | removed)


def of_each(git: HostGit, rows: Sequence[str]) -> list[Patch]:
    """A row is a commit, or a commit and the one to compare it with. A merge alone has no patch."""
    if not rows:
        return []
    options = ("-r", "-p", "-U0", "--no-renames", "--full-index", "--root", "--always", "--stdin")
    groups: list[list[bytes]] = []
    with process.scratch_file() as file:
        git.run("diff-tree", *options, stdin=as_lines(rows), stdout=file)
        file.seek(0)
        for row in file:
            if _COMMIT.match(row):
                groups.append([])
            else:
                groups[-1].append(row)
    return [_patch(group) for group in groups]
