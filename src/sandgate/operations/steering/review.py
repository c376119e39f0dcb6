"""`review`: shows the agent's work in the user's editor, and collects the comments that they add."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec import Struct, structs

from sandgate.base import locks, logs, storage
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import abbreviated
from sandgate.base.text import list_briefly, printable
from sandgate.git.commands import HostGit, host_environment
from sandgate.operations.commits.diff import Diff, Part, Trees, trees_of
from sandgate.operations.commits.named_paths import named_paths
from sandgate.operations.context import Context
from sandgate.operations.steering import comments, tell
from sandgate.operations.steering.comments import Comment, Edit
from sandgate.operations.steering.tell import Told
from sandgate.sandbox.client import locking
from sandgate.sandbox.protocol import agenda
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import marks, preview

_MOST_LINES = 200_000
# Editors take settings from a file's first and last lines, so those must not be the agent's.
_HEADER = """\
# Write a comment on a new line, right below the line that it is about.
# A comment up here is about the whole of the work.
#
# Save and close the file to send your comments to the agent.
# With no comment, nothing is sent. Deleting lines of the diff does nothing.
#
#"""
_FOOTER = "#\n" * 9 + "# This is the end of the diff."
_EMACS_SETTINGS = re.compile(r"(?<=local variables):", re.IGNORECASE)
_CHANGED_LINES = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class _AsShown(Struct):
    """The review's file as Sandgate wrote it. What the user's version has besides is comments."""

    lines: list[str]
    # The trees to mark as reviewed. None if only some paths were shown.
    files_and_base: tuple[str, str] | None = None


class Review(Struct, frozen=True):
    comments: list[Comment]
    told: Told | None = None  # None if nothing was sent.
    has_work: bool = True
    commented: list[Workspace] = []  # The repositories that the comments are about.


def _editor(context: Context, original: Original) -> str:
    chosen = [os.environ.get(name) for name in ("VISUAL", "EDITOR")]
    named = os.environ.get("GIT_EDITOR")
    if not (named or any(chosen) or "core.editor" in original.config or context.reporter.can_ask()):
        raise UsageError("a review needs a terminal, or an editor", "set GIT_EDITOR")
    editor = named or original.git.optional("var", "GIT_EDITOR")
    if not editor:
        raise UsageError("git names no editor", "run `git config --global core.editor NAME`")
    return editor


def _lines_of(found: Diff, head: str, head_tree: str, project: str) -> Iterator[str]:
    yield from _HEADER.split("\n")
    if project:
        yield f"# This is the work in {printable(project)}."
    for part in found.parts:
        uncommitted = "" if part.trees[1] == head_tree else " with uncommitted files"
        yield comments.PART.format(title=part.title, commit=head[:10] + uncommitted)
        for line in (*found.messages(part), *found.patch(part)):
            shown = printable(line.removesuffix("\r"), keep="\t")
            yield _EMACS_SETTINGS.sub(r"\\x3a", shown)
    yield from _FOOTER.split("\n")


def _parts(git: HostGit, trees: Trees, reviewed: str | None, paths: list[str]) -> list[Part]:
    ranges = [
        ("Committed", trees.crossed, trees.head),
        ("Uncommitted", trees.head, trees.files),
    ]
    if reviewed and reviewed != trees.crossed:
        ranges.insert(0, ("Since your last review", reviewed, trees.files))
    parts = [
        Part(
            new == trees.head,
            (old, new),
            preview.diffstat(git, old, new, *paths),
            title,
            trees.commits if title == "Committed" and not paths else (),
        )
        for title, old, new in ranges
    ]
    return [part for part in parts if part.files]


def _write_diff(context: Context, ws: Workspace, paths: list[str]) -> _AsShown | None:
    """Write the file to review. None if there is no work to show."""
    original = Original.of(ws)
    trees = trees_of(context, ws, original)
    with locking.locked(ws, context.reporter):
        reviewed = marks.files_at(clone_git(ws), marks.AT_LAST_REVIEW, trees.crossed)
    with bridge(ws, original) as git:
        parts = _parts(git, trees, reviewed, paths)
        if not parts:
            return None
        if sum((f.added or 0) + (f.removed or 0) for p in parts for f in p.files) > _MOST_LINES:
            raise UsageError(
                f"the diff has over {_MOST_LINES:,} lines",
                f"name the paths to review; `sandgate diff{ws.flag} --stat` lists them",
            )
        if reviewed == trees.files:
            context.reporter.note("nothing has changed since your last review")
        found = Diff(
            git.using(GIT_CONFIG_PARAMETERS="'core.quotePath=false'"), original, paths, parts
        )
        lines = list(_lines_of(found, trees.commit or "0", trees.head, ws.prefix))
    shown = _AsShown(lines, None if paths else (trees.files, trees.crossed))
    ws.paths.review.unlink(missing_ok=True)
    storage.write(ws.paths.review_as_shown, shown)
    ws.paths.review.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return shown


def _edits(git: HostGit, shown: Sequence[str], edited: Sequence[str]) -> list[Edit]:
    """Where the two differ. Editors change white space as they save, so that does not count."""
    kept = [[n for n, line in enumerate(lines) if line.strip()] for lines in (shown, edited)]
    blobs = [
        git.text("hash-object", "-w", "--stdin", stdin=text.encode())
        for lines, numbers in zip((shown, edited), kept, strict=True)
        for text in ["".join(" ".join(lines[n].split()) + "\n" for n in numbers)]
    ]
    patch = git.text("diff", "-U0", "--text", "--minimal", *blobs)

    def lines(numbers: list[int], start: str, length: str) -> range:
        first, size = int(start), int(length or 1)
        if size:
            return range(numbers[first - 1], numbers[first + size - 2] + 1)
        after = numbers[first - 1] + 1 if first else 0
        return range(after, after)

    hunks = _CHANGED_LINES.findall(patch)
    edits = (Edit(lines(kept[0], *hunk[:2]), lines(kept[1], *hunk[2:])) for hunk in hunks)
    return [comments.past_blank_lines(edit, shown, edited) for edit in edits]


def _with_commit(git: HostGit, comment: Comment) -> Comment:
    spot = comment.spot
    if spot.quote and not spot.is_removed and not spot.is_uncommitted:
        options = ("--porcelain", f"-L{spot.line},{spot.line}", spot.commit, "--", spot.path)
        with logs.ignoring(SandgateError):  # Git has quoted the path, or the commit is gone.
            return structs.replace(comment, written_in=git.text("blame", *options)[:10])
    return comment


def _read_comments(ws: Workspace, shown: _AsShown) -> list[Comment]:
    file = ws.paths.review
    try:
        edited = file.read_text(encoding="utf-8-sig").split("\n") if file.exists() else []
    except UnicodeDecodeError:
        raise SandgateError(
            f"{abbreviated(file)} is not saved as UTF-8, so nothing was sent",
            "save it as UTF-8, and review again",
        ) from None
    with bridge(ws, Original.of(ws)) as git:
        found = comments.find(shown.lines, edited, _edits(git, shown.lines, edited))
        return [_with_commit(git, comment) for comment in found]


def _run_editor(ws: Workspace, editor: str) -> int:
    """The editor starts in the original, since it may read settings from its current folder."""
    argv = ["sh", "-c", f'{editor} "$@"', editor, str(ws.paths.review)]
    handler = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the editor's.
    try:
        done = subprocess.run(argv, env=host_environment(), cwd=ws.original, check=False)
    finally:
        signal.signal(signal.SIGINT, handler)
    return done.returncode


@contextmanager
def _only_reviewer(ws: Workspace) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(locks.hold_while_alive(ws.paths.review_lock, wait=False))
        except BlockingIOError:
            raise SandgateError(
                "this workspace is under review already", "close that editor"
            ) from None
        yield


def _unsent_or_new(context: Context, ws: Workspace, paths: list[str]) -> _AsShown | None:
    shown = storage.read_unless_damaged(ws.paths.review_as_shown, _AsShown)
    if shown and _read_comments(ws, shown):
        context.reporter.note("this is your last review again, since its comments were not sent")
        return shown
    return _write_diff(context, ws, paths)


def comments_kept(ws: Workspace) -> str:
    return f"your comments are kept, and `sandgate review{ws.flag}` opens them again"


def _comment_on(ws: Workspace, shown: _AsShown, editor: str) -> list[Comment]:
    code, found = _run_editor(ws, editor), _read_comments(ws, shown)
    if code:
        if found:
            ws.paths.review.replace(ws.paths.last_review)
        raise SandgateError(
            f"the editor exited with {code}, so nothing was sent",
            f"what you wrote is in {abbreviated(ws.paths.last_review)}" if found else "",
        )
    return [_with_prefix(ws, comment) for comment in found]


def _with_prefix(ws: Workspace, comment: Comment) -> Comment:
    spot = structs.replace(comment.spot, path=ws.prefix + comment.spot.path)
    return structs.replace(comment, spot=spot)


def _mark_as_reviewed(context: Context, ws: Workspace, shown: _AsShown) -> None:
    if shown.files_and_base:
        # A review that was put aside for long may be of files that git no longer has.
        with locking.locked(ws, context.reporter), logs.ignoring(SandgateError):
            marks.set_mark(clone_git(ws), marks.AT_LAST_REVIEW, *shown.files_and_base)


def review(context: Context, ws: Workspace, paths: list[str]) -> Review:
    """Returns once any comments are on their way to the agent.

    The editor opens once for each repository that has work, and one prompt takes all the comments.
    """
    editor, named = _editor(context, Original.of(ws)), named_paths(context, ws, paths)
    chosen = [each for each in ws.repositories() if not paths or each.slug in named]
    with _only_reviewer(ws):
        reviewed: list[tuple[Workspace, _AsShown]] = []
        commented, found = list[Workspace](), list[Comment]()
        for each in chosen:
            meant = [one or "." for path in named.get(each.slug, ()) for one in path.meanings]
            if shown := _unsent_or_new(context, each, meant):
                reviewed.append((each, shown))
                if own := _comment_on(each, shown, editor):
                    found += own
                    commented.append(each)
        if paths and not reviewed:
            raise UsageError(
                f"the agent has not changed {list_briefly(paths)}",
                f"`sandgate diff{ws.flag} --stat` lists its changes",
            )
        try:
            told = tell.tell(context, ws.read_lead(), comments.as_prompt(found)) if found else None
        except SandgateError as error:
            error.add_hint(comments_kept(ws))
            raise
        for each in commented:
            each.paths.review.replace(each.paths.last_review)
        for each, shown in reviewed:
            _mark_as_reviewed(context, each, shown)
    return Review(found, told, bool(reviewed), commented)


def take_back(done: Review) -> None:
    """The agent never took the review's comments, so the next review opens with them."""
    assert done.told
    agenda.remove(done.told.ws.paths, done.told.prompt.id)
    for ws in done.commented:
        if not ws.paths.review.exists():
            ws.paths.last_review.replace(ws.paths.review)
