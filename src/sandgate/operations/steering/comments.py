"""Finds the comments that the user has added to a diff, and words them for the agent. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from msgspec import Struct, structs

# Starts a part of the diff, and names the commit that its line numbers refer to.
PART = "# == {title}, at {commit} =="
_PART = re.compile(r"# == .*, at (?P<commit>[0-9a-f]+)(?P<uncommitted> with uncommitted .*)? ==")
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_MOST_QUOTED = 200


class Spot(Struct, frozen=True):
    """What a line of the diff is about. The further up it stands, the less is set."""

    commit: str = ""
    is_uncommitted: bool = False  # The line numbers are those of the working files.
    path: str = ""
    line: int = 0
    is_removed: bool = False  # `line` counts in the file as it was before the change.
    quote: str = ""


class Comment(Struct, frozen=True):
    spot: Spot
    text: str
    written_in: str = ""  # The commit that last changed the line, if that is known.


class Edit(Struct, frozen=True):
    """Lines of the diff that the user has replaced with others. Either range may be empty."""

    shown: range
    edited: range


def _path_in(header: Sequence[str]) -> str:
    """The path of the file whose `diff --git` line, and the next few, these are."""
    renamed = (row.removeprefix("rename to ") for row in header if row.startswith("rename to "))
    both = header[0].removeprefix("diff --git ")
    path = next(renamed, None) or both[len(both) // 2 + 1 :].replace("b/", "", 1)
    return re.sub(r'\\(["\\])', r"\1", path[1:-1]) if path.startswith('"') else path


def spots_of(lines: Sequence[str]) -> list[Spot]:
    """The spot of each line. Git indents all that the agent wrote, so none passes for a header."""
    found: list[Spot] = []
    part = place = Spot()
    old = new = 0
    in_hunk = False
    for number, line in enumerate(lines):
        spot = None
        if title := _PART.fullmatch(line):
            part = place = Spot(title["commit"], bool(title["uncommitted"]))
            in_hunk = False
        elif line.startswith("#"):
            place, in_hunk = Spot(), False
        elif line.startswith("commit "):
            place = Spot(line.split()[1].rstrip(","))
        elif line.startswith("diff --git "):
            place = structs.replace(part, path=_path_in(lines[number : number + 6]))
            in_hunk = False
        elif hunk := _HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            spot = structs.replace(place, line=new)
        elif in_hunk and line[:1] in ("+", "-", " "):
            is_removed = line[0] == "-"
            at = old if is_removed else new
            spot = structs.replace(place, line=at, is_removed=is_removed, quote=line[1:].strip())
            old, new = old + (line[0] != "+"), new + (not is_removed)
        elif in_hunk:  # Git's remark on a missing newline.
            spot = found[-1]
        found.append(spot or place)
    return found


def _count_blank(lines: Iterable[str]) -> int:
    return sum(1 for _ in takewhile(lambda line: not line.strip(), lines))


def past_blank_lines(edit: Edit, shown: Sequence[str], edited: Sequence[str]) -> Edit:
    """Put an insertion that was found with blank lines left out in its place among them.

    If the user has added blank lines too, the diff's own are taken to be the later ones.
    """
    if edit.shown or not edit.edited:
        return edit
    at = edit.shown.start
    before = _count_blank(reversed(edited[: edit.edited.start]))
    not_after = _count_blank(shown[at:]) - _count_blank(edited[edit.edited.stop :])
    at += max(0, min(before, not_after))
    return Edit(range(at, at), edit.edited)


def _is_changed_copy(text: str, line: str) -> bool:
    return text[:1] == line[:1] and SequenceMatcher(None, text[:500], line[:500]).ratio() > 0.6


def _comments_in(edit: Edit, shown: Sequence[str], edited: Sequence[str]) -> dict[int, list[str]]:
    """The edit's lines, by the number of the diff's line that they are about."""
    found: dict[int, list[str]] = {}
    above, replaced = edit.shown.start - 1, list(edit.shown)
    for number in edit.edited:
        text = edited[number].rstrip()
        # The user may have typed at the end of one of the diff's own lines, or changed it.
        extended = (
            n for n in replaced if len(own := shown[n].rstrip()) > 1 and text.startswith(own)
        )
        if (own_line := next(extended, None)) is not None:
            above, text = own_line, text.removeprefix(shown[own_line].rstrip()).strip()
            replaced = [each for each in replaced if each > above]
        elif replaced and _is_changed_copy(text, shown[replaced[0]]):
            above = replaced.pop(0)
        found.setdefault(above, []).append(text)
    return found


def find(shown: Sequence[str], edited: Sequence[str], edits: Sequence[Edit]) -> list[Comment]:
    spots = spots_of(shown)
    by_line = (each for edit in edits for each in _comments_in(edit, shown, edited).items())
    texts = ((above, "\n".join(rows).strip()) for above, rows in by_line)
    return [Comment(spots[above] if above >= 0 else Spot(), text) for above, text in texts if text]


def _heading(comment: Comment) -> str:
    spot = comment.spot
    if not spot.path:
        return f"On commit {spot.commit}:" if spot.commit else "On the whole:"
    details = [
        "a line that you removed, by its former number" if spot.is_removed else "",
        f"{'with your uncommitted changes to' if spot.is_uncommitted else 'at'} commit {spot.commit}",
        f"written in {comment.written_in}" if comment.written_in not in ("", spot.commit) else "",
    ]
    where = f"{spot.path}:{spot.line}" if spot.line else spot.path
    quote = f"\n> {spot.quote[:_MOST_QUOTED]}" if spot.quote else ""
    return f"On {where} ({', '.join(filter(None, details))}):{quote}"


def as_prompt(comments: Sequence[Comment]) -> str:
    introduction = "I have reviewed your work. Deal with each of these comments, and commit."
    return "\n\n".join([introduction, *(f"{_heading(each)}\n{each.text}" for each in comments)])
