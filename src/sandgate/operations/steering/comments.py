"""Finds the comments that the user has added to a diff, and words them for the agent. Pure."""

from __future__ import annotations

import re
from collections.abc import Sequence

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
    """The path of the file whose `diff --git` line, and the three after it, these are."""
    renamed = (row.removeprefix("rename to ") for row in header if row.startswith("rename to "))
    both = header[0].removeprefix("diff --git ")
    return next(renamed, None) or both[len(both) // 2 + 1 :].replace("b/", "", 1)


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
        elif replaced and len(edit.shown) == len(edit.edited) and text:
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
