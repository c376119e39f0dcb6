"""The original, which is the user's own repository, and the bridge between it and the clone."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from sandgate.base import locks, paths, process
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.git import advice, index, packs, refs
from sandgate.git.commands import (
    GitError,
    HostGit,
    host_environment,
    supported_version,
)
from sandgate.git.rollback import Checkouts
from sandgate.workspace import moved
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace

_MAX_REFLOG_ENTRIES = 200


class Original:
    def __init__(self, path: Path) -> None:
        """Open the repository that holds `path`."""
        if not path.is_dir():
            raise SandgateError(f"{path} is not a folder", "check the path, or move it back")
        questions = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        argv = ["git", "rev-parse", "--path-format=absolute", *questions]
        supported_version()
        env = host_environment() | {"LANGUAGE": "en"}
        result = process.run(argv, env=env, cwd=path, logged_as=f"git rev-parse (in {path})")
        if result.code:
            error = GitError("rev-parse", result, str(path))
            raise SandgateError(
                *advice.explain(result.message, str(path)) or (error.cause, error.hint)
            )
        answers = os.fsdecode(result.out).split("\n")
        if len(answers) != len(questions) + 1:
            raise SandgateError(f"git cannot report the folders of {path}", "run `sandgate doctor`")
        self.path, git_dir, self.common = (Path(answer).resolve() for answer in answers[:3])
        self.object_format = answers[3]
        self.git = HostGit(git_dir, self.path, {})
        self.objects = self.common / "objects"

    @classmethod
    def of(cls, ws: Workspace) -> Original:
        if not (ws.original / ".git").exists():
            raise SandgateError(
                f"the original repository is no longer at {ws.original}",
                f"move it back; or, in its new place, run `sandgate init --adopt {ws.clone}`",
            )
        moved.remember(ws)
        return cls(ws.original)

    def include_bridge(self, bridge: HostGit, ws: Workspace) -> Original:
        """Make this object also see a push that has not landed, whose objects are in `bridge`."""
        self.objects = bridge.git_dir / "objects"
        self.git = self.git.using(GIT_OBJECT_DIRECTORY=str(self.objects))
        self.lfs.append(ws.git_dir / "lfs" / "objects")
        return self

    @cached_property
    def lfs(self) -> list[Path]:
        """The folders that may hold the original's LFS objects. New objects go to the first."""
        return [self.common / self.config.get("lfs.storage", "lfs") / "objects"]

    @cached_property
    def config(self) -> dict[str, str]:
        rows = self.git.fields("config", "-z", "--list", "--show-scope")
        # The `command` scope holds Sandgate's own overrides, which are not the user's settings.
        own = (row for scope, row in zip(rows[::2], rows[1::2], strict=True) if scope != "command")
        pairs = (row.partition("\n") for row in own)
        return {name: value if newline else "true" for name, newline, value in pairs}

    @property
    def identity(self) -> dict[str, str]:
        fallback = {"user.name": "Sandgate agent", "user.email": "agent@sandgate.invalid"}
        return {
            key: self.config.get(key) or os.environ.get(f"GIT_AUTHOR_{key[5:].upper()}", value)
            for key, value in fallback.items()
        }

    @property
    def preferences(self) -> dict[str, str]:
        """The user's git settings that are copied to the clone."""
        excludes = self.config.get("core.excludesfile")
        return self.identity | ({"core.excludesfile": excludes} if excludes else {})

    @property
    def checkouts(self) -> Checkouts:
        git_locks = index.checkout_locks(self.git.git_dir, self.common)
        return Checkouts(self.git, paths.checkout_journal(self.git.git_dir), locks=git_locks)

    @property
    def half_written(self) -> bool:
        return paths.checkout_journal(self.git.git_dir).exists()

    @contextmanager
    def changing(self, home: Home) -> Iterator[None]:
        """Lock the original, so that only one workspace at a time changes it.

        Any files that an interrupted push or undo left half written are put back first.
        """
        home.make(home.locks)
        file = home.original_lock(self.common)
        with (
            locks.hold_and_remove(file, locks.Rank.ORIGINAL) as held,
            locks.passed_to_children(held),
        ):
            self.checkouts.recover()
            yield

    @property
    def partial(self) -> bool:
        return any(key.endswith((".promisor", ".partialclone")) for key in self.config)

    def branch(self) -> str | None:
        head = self._look_up("symbolic-ref", "-q", "HEAD")
        return head.removeprefix(refs.HEADS) if head else None

    def tip(self, branch: str) -> str | None:
        """The branch's commit, or None if there is no such branch.

        A damaged branch raises an error, so that it is not mistaken for an absent one.
        """
        tip = self.git.optional("show-ref", "--verify", "--hash", refs.HEADS + branch)
        # Only with --quiet does the exit code tell an absent branch from a damaged one.
        return tip or self._look_up("show-ref", "--verify", "--quiet", refs.HEADS + branch) or None

    def _reflog(self, ref: str, since: int) -> list[tuple[int, str, str]]:
        """The time, commit and message of each entry in the ref's reflog since that Unix time."""
        options = ("--walk-reflogs", "--date=unix", "--format=%H %gd %gs")
        listed = (
            self.git.optional("log", *options, f"--max-count={_MAX_REFLOG_ENTRIES}", ref, "--")
            or ""
        )
        moves = re.findall(r"^(\w+) \S*@\{(\d+)\} (.*)", listed, re.MULTILINE)
        return [(int(when), tip, why) for tip, when, why in moves if int(when) >= since]

    def former_tips(self, branch: str, since: int) -> list[tuple[int, str]]:
        """The time and commit of each move that the user made to the branch since that time."""
        moves = self._reflog(refs.HEADS + branch, since)
        return [(when, tip) for when, tip, why in moves if not why.startswith("sandgate: ")]

    def was_reset_at(self, commit: str, since: int) -> bool:
        moves = self._reflog("HEAD", since)
        return any((tip, why) == (commit, "reset: moving to HEAD") for _, tip, why in moves)

    def _look_up(self, *args: str) -> str | None:
        """Run a git query for a ref. Returns None for exit code 1, which means no such ref."""
        result = self.git.attempt(*args)
        if result.code > 1:
            raise self.git.failure(args[0], result)
        return None if result.code else os.fsdecode(result.out).removesuffix("\n")

    def default_branch(self) -> tuple[str, str] | None:
        """The name and tip of the branch that others are usually compared with."""
        pointed_at = self.git.optional("symbolic-ref", "-q", f"{refs.ORIGIN}HEAD") or ""
        names = [pointed_at.removeprefix(refs.ORIGIN), self.config.get("init.defaultbranch", "")]
        for name in filter(None, [*names, "main", "master"]):
            tip = self.tip(name)
            if tip:
                return name, tip
        return None

    def base_tip(self, ws: Workspace) -> str | None:
        """The original's commit that the workspace follows. None while the base has no commit."""
        tip = self.tip(ws.base)
        if tip or self.branch() == ws.base:
            return tip
        if ws.detached:
            return self.git.resolve("HEAD") if not self.branch() else None
        raise SandgateError(
            f"the original no longer has the branch '{ws.base}'",
            f"move the workspace to another: `agent-pull{ws.flag} --branch NAME`",
        )

    def shallow(self) -> list[str]:
        return packs.read_shallow(self.common / "shallow")

    def uncommitted(self) -> list[str]:
        return [row[3:] for row in self.git.fields(*index.STATUS)]

    def busy(self) -> str:
        return refs.operation_in_progress(os.listdir(self.git.git_dir))


@contextmanager
def changing_all(home: Home, originals: Iterable[Original]) -> Iterator[None]:
    with ExitStack() as stack:
        for original in sorted(originals, key=lambda each: str(home.original_lock(each.common))):
            stack.enter_context(original.changing(home))
        yield


@contextmanager
def bridge(ws: Workspace, original: Original, *borrowed: Path) -> Iterator[HostGit]:
    """A throwaway repository with the objects of both the original and the clone.

    It has the config and attributes of neither. Merges and reviews happen here, so the original
    stays untouched until the user agrees, and hidden files never reach the clone.
    """
    folder = ws.paths.bridges / f"{os.getpid()}-{os.urandom(4).hex()}"
    try:
        git = HostGit(folder).initialise(
            ws.object_format, original.objects, clone_git(ws).git_dir / "objects", *borrowed
        )
        packs.write_shallow(folder / "shallow", original.shallow())
        yield git
    finally:
        shutil.rmtree(folder, ignore_errors=True)
