"""Calls `container/commands/agent_side.py` in a running sandbox, and checks the shape of its answers."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, structs

from sandgate.base.container_paths import PROGRAMS, PYTHON, WORKSPACES
from sandgate.base.errors import SandgateError
from sandgate.base.filetree.git_dir import RefListing
from sandgate.base.filetree.writing import Write
from sandgate.git import objects, refs
from sandgate.git.commands import InsideGit
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.state import Survey

_OWN_GIT_DIR = ".sandgate-git"
_MAX_ANSWER = 128 * 1024**2
_MAX_PATHS = 10_000
_MOST_IGNORED_IN_A_SURVEY = 200
_LISTS = ("clean_worktrees", "dirty_worktrees", "nested", "gitlinks", "beside")


class Report(Struct, frozen=True):
    listing: RefListing | None  # The refs of the agent's git dir. None if that cannot be read.
    work: str  # The working files as a commit.
    missed: list[str]  # Paths that could not be read, and that `work` therefore lacks.
    has_lfs: bool
    shown: str | None  # The files that `show` names, as a commit.
    survey: Survey | None
    # The agent's index as a commit. Set only with a survey, and only if the index differs from
    # HEAD.
    staged: str | None


class Written(Struct, frozen=True):
    refused: list[str]
    ignored: list[str]  # Ignored files or folders that are in the way of some of the refused paths.


def own_git_dir(ws: Workspace) -> str:
    return f"{WORKSPACES}/{_OWN_GIT_DIR}" + (f"-{ws.slug}" if ws.lead else "")


def folders_of_members(ws: Workspace) -> list[str]:
    """The names of the folders beside the workspace's own that belong to its members."""
    return [name for slug in ws.members for name in (slug, f"{_OWN_GIT_DIR}-{slug}")]


def own_git(ws: Workspace, inside: InsideGit) -> InsideGit:
    """Git on the agent's files through Sandgate's own git dir, rather than the agent's."""
    places = {"GIT_DIR": own_git_dir(ws), "GIT_WORK_TREE": ws.inside}
    return inside.using(GIT_DEFAULT_HASH=ws.object_format, **places, **objects.CARRIER)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    value.encode(errors="surrogateescape")  # JSON can hold characters that no file name can.
    return value.replace("\0", "")


def _texts(value: object, most: int | None = None) -> list[str]:
    if not isinstance(value, list):
        raise TypeError
    return [_text(item) for item in value[:most]]


def _table(value: Any) -> dict[str, str]:
    return {_text(name): _text(text) for name, text in value.items()}


def _commit(value: object) -> str | None:
    return _text(value) if value and refs.is_id(_text(value)) else None


def _listing(found: dict[str, object]) -> RefListing:
    return RefListing(
        entries=_texts(found["entries"]),
        head=_text(found["head"]),
        refs=_table(found["refs"]),
        stashes=_texts(found["stashes"]),
        worktree_heads=_texts(found["worktree_heads"]),
        rebasing=_text(found["rebasing"]),
        last_head=_text(found["last_head"]),
        overflowed=bool(found["overflowed"]),
    )


def _survey(found: dict[str, object]) -> Survey:
    ignored = _table(found["ignored"])
    return Survey(
        **{name: _texts(found[name], _MAX_PATHS) for name in _LISTS},
        ignored=ignored if len(ignored) <= _MOST_IGNORED_IN_A_SURVEY else None,
    )


@contextmanager
def _checking_shape() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        cause = "the sandbox's account of its files is malformed"
        raise SandgateError(cause, "try again") from None


def parse(found: Any) -> Report:
    with _checking_shape():
        work = _commit(found["work"])
        if not work:
            raise ValueError
        return Report(
            listing=_listing(found["listing"]) if "listing" in found else None,
            work=work,
            missed=_texts(found["missed"], _MAX_PATHS),
            has_lfs=bool(found["has_lfs"]),
            shown=_commit(found.get("shown")),
            survey=_survey(found["survey"]) if "survey" in found else None,
            staged=_commit(found["survey"]["staged"]) if "survey" in found else None,
        )


def call(ws: Workspace, inside: InsideGit, *words: str, stdin: bytes = b"") -> Any:
    argv = [PYTHON, "-ES", f"{PROGRAMS}/agent_side.py", *words]
    result = inside.runner.run(argv, env=own_git(ws, inside).env, stdin=stdin, limit=_MAX_ANSWER)
    if result.code:
        raise inside.failure("to reach the agent's files", result)
    with _checking_shape():
        found = json.loads(result.out)
        problem = _text(found["problem"])[-500:] if "problem" in found else None
    if problem is not None:
        raise SandgateError(
            f"cannot {'write' if words[0] == 'write' else 'read'} the agent's files: {problem}",
            f"look for the cause in `sandgate shell{ws.flag}`, such as a full disk",
        )
    return found


def ask(ws: Workspace, inside: InsideGit, *, survey: bool, shown: Sequence[str]) -> Report:
    report = parse(call(ws, inside, "report", *(["--survey"] if survey else []), "--", *shown))
    if not report.survey:
        return report
    # Whatever else is beside the trees counts as the lead's.
    others, found = folders_of_members(ws), [] if ws.lead else report.survey.beside
    beside = [path for path in found if path.rpartition("/")[2] not in others]
    return structs.replace(report, survey=structs.replace(report.survey, beside=beside))


def write(ws: Workspace, inside: InsideGit, writes: Sequence[Write]) -> Written:
    found = call(ws, inside, "write", stdin=json.dumps(writes).encode())
    with _checking_shape():
        return Written(_texts(found["refused"]), _texts(found["ignored"]))


def ignored_files(ws: Workspace, inside: InsideGit) -> dict[str, str]:
    """The agent's ignored files, each with a stamp that changes when the file does.

    Files that a build or an install would make again are left out.
    """
    found = call(ws, inside, "ignored")
    with _checking_shape():
        return _table(found["ignored"])
