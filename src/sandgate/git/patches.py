"""Compares commits by the lines that they change, to recognise the same work under another id."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from sandgate.base import process
from sandgate.git.commands import HostGit, as_lines

_COMMIT = re.compile(rb"[0-9a-f]{40,64}\b")
_HAS_A_WORD = re.compile(rb"[\w\x80-\xff]")


class Patch(Struct, frozen=True):
    """The lines that a commit changes, each as a hash of the line and its file's diff header.

    A change that has no lines, such as to a binary file or a mode, counts as one added line.
    """

    added: frozenset[int]
    removed: frozenset[int]
    # The lines that identify the patch: the added lines that hold a word, or failing that the
    # removed lines that do, or failing that all its lines.
    identifying_lines: frozenset[int]

    def lines_of(self, other: Patch) -> int:
        """How many of the identifying lines of `other` are in this patch too."""
        return len(other.identifying_lines & (self.added | self.removed))

    def share_of(self, other: Patch) -> float:
        """The fraction of the identifying lines of `other` that are in this patch too."""
        return self.lines_of(other) / len(other.identifying_lines) if other.identifying_lines else 0


def _patch(rows: Iterable[bytes]) -> Patch:
    by_sign: dict[bytes, set[int]] = {b"+": set(), b"-": set()}
    with_words, without_lines = set[int](), dict[bytes, int]()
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
                with_words.add(line)
    with_words.update(without_lines.values())
    added, removed = frozenset([*by_sign[b"+"], *without_lines.values()]), frozenset(by_sign[b"-"])
    return Patch(added, removed, (added & with_words) or (removed & with_words) or added | removed)


def of_each(git: HostGit, rows: Sequence[str]) -> list[Patch]:
    """The patch for each row.

    A row is a commit's id, optionally followed by the id of the commit to compare it with. A merge
    that is given alone has an empty patch.
    """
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
