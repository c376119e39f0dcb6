"""Asks a running sandbox what the agent has, and checks the shape of its answer."""

from __future__ import annotations

import json
from typing import NamedTuple

from sandgate.container_paths import PROGRAMS, PYTHON, WORKSPACES
from sandgate.errors import SandgateError
from sandgate.git import objects, refs
from sandgate.git.commands import InsideGit
from sandgate.survey.git_dir import Listing
from sandgate.workspace.model import Workspace

MIRRORED_GIT_DIR = f"{WORKSPACES}/.sandgate-git"
_MAX_ANSWER = 128 * 1024**2
_MAX_PATHS = 10_000


class Survey(NamedTuple):
    """What neither the agent's refs nor a sample of its files would show."""

    staged: str | None  # Its index as a commit, if that differs from HEAD.
    clean_worktrees: list[str]
    dirty_worktrees: list[str]
    nested: list[str]  # This and the rest are for the mirrored form only.
    gitlinks: list[str]
    beside: list[str]


class Report(NamedTuple):
    listing: Listing | None  # Of a mirrored agent's git dir, if that can be read.
    work: str | None  # The working files as a commit.
    missed: list[str]  # Paths that `work` lacks.
    problem: str  # Why there is no sample or survey.
    has_lfs: bool
    survey: Survey | None


def own_git(ws: Workspace, inside: InsideGit) -> InsideGit:
    """Git on the agent's files, through a git dir that is Sandgate's."""
    if ws.form == "mirrored":
        return inside.using(GIT_DIR=MIRRORED_GIT_DIR, GIT_WORK_TREE=ws.inside)
    # The host reads a shared agent's objects from its folder, so they go there.
    objects_folder = f"{ws.inside}/.git/objects"
    return inside.using(
        GIT_DIR="/tmp/.sandgate-git", GIT_WORK_TREE=ws.inside, GIT_OBJECT_DIRECTORY=objects_folder
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    value.encode(errors="surrogateescape")  # JSON can hold characters that no file name can.
    return value.replace("\0", "")


def _texts(value: object, most: int | None = None) -> list[str]:
    if not isinstance(value, list):
        raise TypeError
    return [_text(item) for item in value[:most]]


def _commit(value: object) -> str | None:
    return _text(value) if value and refs.is_id(_text(value)) else None


def _listing(found: dict[str, object]) -> Listing:
    named = found["refs"]
    if not isinstance(named, dict):
        raise TypeError
    return Listing(
        entries=_texts(found["entries"]),
        head=_text(found["head"]),
        refs={_text(name): _text(tip) for name, tip in named.items()},
        stashes=_texts(found["stashes"]),
        worktree_heads=_texts(found["worktree_heads"]),
        rebasing=_text(found["rebasing"]),
        last_head=_text(found["last_head"]),
        overflowed=bool(found["overflowed"]),
    )


def _survey(found: dict[str, object]) -> Survey:
    lists = (_texts(found.get(name, []), _MAX_PATHS) for name in Survey._fields[1:])
    return Survey(_commit(found["staged"]), *lists)


def parse(answer: bytes) -> Report:
    try:
        found = json.loads(answer)
        return Report(
            listing=_listing(found["listing"]) if "listing" in found else None,
            work=_commit(found.get("work")),
            missed=_texts(found.get("missed", []), _MAX_PATHS),
            problem=_text(found.get("problem", ""))[-500:],
            has_lfs=bool(found.get("has_lfs")),
            survey=_survey(found["survey"]) if "survey" in found else None,
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise SandgateError(
            "the sandbox's account of its files is malformed", "try again"
        ) from None


def ask(ws: Workspace, inside: InsideGit, *, sample: bool, survey: bool) -> Report:
    argv = [PYTHON, "-ES", f"{PROGRAMS}/agent_side.py", ws.form]
    argv += ["--sample"] * sample + ["--survey"] * survey
    if ws.form == "mirrored" and not ws.paths.sending_journal.exists():
        argv.append("--tidy")  # Old samples are needed only to undo a sending.
    env = own_git(ws, inside).using(GIT_DEFAULT_HASH=ws.object_format, **objects.CARRIER).env
    result = inside.runner.run(argv, env=env, limit=_MAX_ANSWER)
    if result.code:
        raise inside.failure("to read the agent's files", result)
    return parse(result.out)
