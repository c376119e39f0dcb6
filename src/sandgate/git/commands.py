"""Runs git, on the host or in the sandbox.

`HostGit` and `InsideGit` are separate types, so that one cannot be used in place of the other.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from sandgate.base import logs, process
from sandgate.base.errors import SandgateError
from sandgate.base.process import Input, Result
from sandgate.git import advice

MIN_VERSION = (2, 38)
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
_SAFE_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false"),
    *("gc.auto=0", "maintenance.auto=false", "core.splitIndex=false", "color.ui=never"),
    *("log.showSignature=false", "i18n.logOutputEncoding=UTF-8"),
)
_OPTIONS = [word for setting in _SAFE_SETTINGS for word in ("-c", setting)]
_ENV = {
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "en",
}
# The agent may have broken the global git config inside, so that file is not read.
_INSIDE_ENV = _ENV | {"GIT_CONFIG_GLOBAL": os.devnull}
# Turns the user's git config off, because an agent's .gitattributes could otherwise run any filter
# or merge driver that the user has configured.
NO_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}


_INSTALL_HINT = "install git {}.{} or later".format(*MIN_VERSION)


class GitError(SandgateError):
    def __init__(self, command: str, result: Result, place: str = "the repository") -> None:
        said = advice.without_labels(result.message)
        cause, hint = f"git {command} failed: {said}", "`--verbose` shows what git was asked"
        lock = re.search(r"Unable to create '(.*\.lock)': File exists", said)
        known = advice.explain(result.message, place)
        self.result, self.lock = result, lock[1] if lock else None
        if self.lock:
            cause = f"git {command} failed: the lock {self.lock} exists"
            hint = "if no git is running there, remove that .lock file and try again"
        elif result.was_killed:
            cause, hint = f"git {command} failed: it was killed", "try again"
        elif known:
            cause, hint = f"{known[0]} (git {command}: {said[:300]})", known[1]
        super().__init__(cause, hint)


def missing_git() -> SandgateError:
    return SandgateError("git is not installed, or not on PATH", _INSTALL_HINT)


@functools.cache
def supported_version() -> str:
    """The version of the host's git. Raises if git is missing, or too old for a push to work."""
    try:
        result = process.run(["git", "--version"], env=host_environment(), cwd=Path("/"))
    except FileNotFoundError:
        raise missing_git() from None
    found = re.search(r"(\d+)\.(\d+)\S*", result.out.decode(errors="replace"))
    if not found:  # On a Mac without the developer tools, `git` is only a stub.
        raise SandgateError(
            f"git does not run: {advice.without_labels(result.message)}", _INSTALL_HINT
        )
    if (int(found[1]), int(found[2])) < MIN_VERSION:
        raise SandgateError(
            f"git {found[0]} is too old to merge without touching your files",
            f"{_INSTALL_HINT}; Ubuntu 22.04 gets one from ppa:git-core/ppa, and a Mac from Homebrew",
        )
    return found[0]


def has_version(major: int, minor: int) -> bool:
    return tuple(map(int, re.findall(r"\d+", supported_version())[:2])) >= (major, minor)


def host_environment() -> dict[str, str]:
    """The user's environment, without variables that could point git at another repository."""
    # Git runs in the clone, where a relative entry of PATH would find the agent's files.
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    return {
        name: path if name == "PATH" else value
        for name, value in os.environ.items()
        if not name.startswith("GIT_")
        or name in _KEPT_VARIABLES
        or name.startswith(("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_SSH", "GIT_SSL_"))
    }


def as_lines(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\n" for word in words))


def as_fields(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\0" for word in words))


def quote_path(path: Path) -> str:
    """Quotes a path for git's lists of alternates, where a colon or newline would split it."""
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


class Runner(Protocol):
    """Runs a program in the sandbox, in the workspace's folder. What comes back is untrusted."""

    def run(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> Result: ...


class Git:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env

    def attempt(
        self,
        *args: str,
        stdin: Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> Result:
        raise NotImplementedError

    def failure(self, command: str, result: Result) -> GitError:
        return GitError(command, result)

    def run(
        self,
        *args: str,
        stdin: Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> bytes:
        result = self.attempt(*args, stdin=stdin, stdout=stdout, limit=limit)
        if result.code:
            raise self.failure(next(a for a in args if a[0] != "-" and "=" not in a), result)
        return result.out

    def text(self, *args: str, stdin: Input = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).removesuffix("\n")

    def lines(self, *args: str, stdin: Input = b"") -> list[str]:
        return os.fsdecode(self.run(*args, stdin=stdin)).split("\n")[:-1]

    def fields(self, *args: str, stdin: Input = b"") -> list[str]:
        """The NUL-terminated fields that a command prints when it is given `-z`."""
        return os.fsdecode(self.run(*args, stdin=stdin)).split("\0")[:-1]

    def optional(self, *args: str) -> str | None:
        result = self.attempt(*args)
        return None if result.code else os.fsdecode(result.out).removesuffix("\n")

    def resolve(self, revision: str) -> str | None:
        return self.optional("rev-parse", "-q", "--verify", "--end-of-options", revision)


class HostGit(Git):
    """Git on the host. It is always told its git dir, so it never finds one that an agent made."""

    def __init__(
        self, git_dir: Path, work_tree: Path | None = None, env: Mapping[str, str] = NO_USER_CONFIG
    ) -> None:
        super().__init__(env)
        self.git_dir = git_dir
        self.work_tree = work_tree
        self.shallow_file = git_dir / "shallow"

    def using(self, **env: str) -> HostGit:
        return HostGit(self.git_dir, self.work_tree, {**self.env, **env})

    def failure(self, command: str, result: Result) -> GitError:
        return GitError(command, result, str(self.work_tree or self.git_dir))

    def command(self, *args: str) -> list[str]:
        tree = [f"--work-tree={self.work_tree}"] if self.work_tree else []
        return ["git", *_OPTIONS, f"--git-dir={self.git_dir}", *tree, *args]

    def attempt(
        self,
        *args: str,
        stdin: Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> Result:
        env = {**host_environment(), **_ENV, **self.env}
        cwd = self.work_tree or self.git_dir.parent
        try:
            argv = self.command(*args)
            shown = f"git {shlex.join(args)} (in {self.work_tree or self.git_dir})"
            return process.run(
                argv, env=env, cwd=cwd, stdin=stdin, stdout=stdout, limit=limit, logged_as=shown
            )
        except FileNotFoundError:
            if cwd.is_dir():
                raise missing_git() from None
            raise SandgateError(f"the folder {cwd} is gone", "move it back") from None

    def initialise(self, object_format: str, *borrowed: Path) -> HostGit:
        """Makes the repository, with no hooks. `borrowed` are object folders that it may read."""
        self.git_dir.mkdir(parents=True, exist_ok=True)
        bare = [] if self.work_tree else ["--bare"]
        self.run("init", "-q", "--template=", f"--object-format={object_format}", *bare)
        if borrowed:
            alternates = as_lines(map(quote_path, borrowed))
            (self.git_dir / "objects/info/alternates").write_bytes(alternates)
        return self


class InsideGit(Git):
    def __init__(self, runner: Runner, flag: str, env: Mapping[str, str] = _INSIDE_ENV) -> None:
        """`flag` is the option, such as " -w NAME", that selects the workspace in a hint."""
        super().__init__(env)
        self.runner, self._flag = runner, flag

    def using(self, **env: str) -> InsideGit:
        return InsideGit(self.runner, self._flag, {**self.env, **env})

    def failure(self, command: str, result: Result) -> GitError:
        error = GitError(command, result)
        error.cause = f"inside the sandbox, {error.cause}"
        if error.lock:
            error.hint = f"wait for the git that holds it; `sandgate stop{self._flag}` clears it"
        elif result.was_killed:
            error.hint = "it may have run out of memory: raise limits.memory, and try again"
        else:
            error.hint = (
                f"`sandgate shell{self._flag}` opens a shell there, and"
                f" `sandgate recreate{self._flag}` gives the agent a new git dir"
            )
        return error

    def attempt(
        self,
        *args: str,
        stdin: Input = b"",
        stdout: IO[bytes] | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> Result:
        argv = ["git", *_OPTIONS, *args]
        began = time.monotonic()
        result = self.runner.run(argv, env=self.env, stdin=stdin, stdout=stdout, limit=limit)
        logs.detail(f"git {shlex.join(args)} (inside): exit {result.code}, {logs.took(began)}")
        return result

    def shell(self, script: str, *args: str, stdin: Input = b"") -> bytes:
        result = self.runner.run(["sh", "-ec", script, "sh", *args], env=self.env, stdin=stdin)
        logs.detail(f"{script} (inside): exit {result.code}")
        if result.code:
            raise SandgateError(f"a step inside the sandbox failed: {result.message}")
        return result.out
