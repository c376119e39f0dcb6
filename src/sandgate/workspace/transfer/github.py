"""The original's repository on GitHub, through the user's own `gh` and git, with their logins."""

from __future__ import annotations

import re
import shutil
from typing import TypeVar

from msgspec import Struct

from sandgate.base import logs, process, serialization
from sandgate.base.errors import SandgateError
from sandgate.git import refs
from sandgate.git.commands import host_environment
from sandgate.workspace.original import Original

T = TypeVar("T")
_TIMEOUT = 120
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
# These variables would make `gh` colour its JSON.
_COLOUR_VARIABLES = ("GH_FORCE_TTY", "CLICOLOR_FORCE")


class _Owner(Struct):
    login: str


class _Branch(Struct):
    name: str


class _Commit(Struct):
    oid: str


class _Repository(Struct, rename="camel"):
    owner: _Owner
    default_branch_ref: _Branch | None


class PullRequest(Struct, rename="camel"):
    url: str
    state: str  # OPEN, MERGED or CLOSED.
    base_ref_name: str
    head_ref_oid: str
    head_repository_owner: _Owner | None
    is_cross_repository: bool
    merge_commit: _Commit | None


def _remote_for(original: Original, branch: str) -> str:
    """The remote that `git push` would use for `branch`."""
    config, remotes = original.config, original.git.lines("remote")
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    for name in (*map(config.get, keys), "origin", *remotes[: len(remotes) == 1]):
        if name and name in remotes:
            return name
    raise SandgateError(
        "the original has no remote to push to",
        "add one with `git remote add origin URL`, or choose one with remote.pushDefault",
    )


class GitHubCli:
    def __init__(self, original: Original, base: str) -> None:
        """Fails unless `gh` can see the repository. `base` decides the remote."""
        self._original = original
        self.remote = _remote_for(original, base)
        printed = self._gh("repo", "view", "--json", "owner,defaultBranchRef")
        repository: _Repository = self._parsed(printed, _Repository)
        default = repository.default_branch_ref
        self.default_branch = default.name if default else ""
        self._fork_owner = self._owner_of_remote()
        if self._fork_owner == repository.owner.login.lower():
            self._fork_owner = ""

    def _owner_of_remote(self) -> str:
        config, key = self._original.config, f"remote.{self.remote}"
        url = config.get(f"{key}.pushurl") or config.get(f"{key}.url", "")
        found = re.search(r"[:/]([\w.-]+)/[\w.-]+/?\Z", url)
        return found[1].lower() if found else ""

    def _gh(self, *args: str, stdin: bytes = b"") -> bytes:
        env = host_environment() | _QUIET
        env = {name: value for name, value in env.items() if name not in _COLOUR_VARIABLES}
        command = f"gh {args[0]} {args[1]}"
        try:
            result = process.run(
                ["gh", *args],
                env=env,
                cwd=self._original.path,
                stdin=stdin,
                timeout=_TIMEOUT,
                logged_as=command,
            )
        except FileNotFoundError:
            raise SandgateError(
                "--pr needs GitHub's `gh`, which is not on PATH",
                "install it and run `gh auth login`, or land the work with --branch",
            ) from None
        if result.code:
            raise SandgateError(
                f"{command} failed: {logs.mask(result.message)}",
                "`gh auth status` checks your login",
            )
        return result.out

    @staticmethod
    def _parsed(printed: bytes, kind: type[T]) -> T:
        try:
            found: T = serialization.decode(printed, kind)
        except serialization.MALFORMED:
            raise SandgateError("gh's answer cannot be read", "upgrade gh") from None
        return found

    def _is_ours(self, found: PullRequest) -> bool:
        """Whether a pull request comes from the user's remote.

        Anybody's fork can have a branch of the same name.
        """
        owner = found.head_repository_owner
        if self._fork_owner:
            return bool(owner and owner.login.lower() == self._fork_owner)
        return not found.is_cross_repository

    def pull_request(self, branch: str) -> PullRequest | None:
        """The branch's open pull request, or else its latest one."""
        fields = ",".join(PullRequest.__struct_encode_fields__)
        printed = self._gh("pr", "list", f"--head={branch}", "--state=all", f"--json={fields}")
        ours = filter(self._is_ours, self._parsed(printed, list[PullRequest]))
        return min(ours, key=lambda found: found.state != "OPEN", default=None)

    def upload(self, branch: str) -> None:
        """Push the branch to the remote, never by force.

        No hook runs, since the agent may have written it. LFS objects, which a hook usually
        uploads, are therefore pushed explicitly.
        """
        original, name = self._original, refs.HEADS + branch
        git = original.git.using(GIT_TERMINAL_PROMPT="1")
        if original.lfs[0].exists() and shutil.which("git-lfs"):
            git.run("lfs", "push", self.remote, name)
        options = ["--porcelain", "--no-follow-tags", "--recurse-submodules=no"]
        options += [] if f"branch.{branch}.remote" in original.config else ["--set-upstream"]
        result = git.attempt("push", *options, "--", self.remote, f"{name}:{name}")
        if b"[rejected]" in result.out:
            raise SandgateError(
                f"{self.remote}'s {branch} has commits that yours lacks",
                f"run `git switch {branch}` and `git pull --no-rebase {self.remote} {branch}`",
            )
        if result.code:
            said = logs.mask(f"{result.message}\n{result.out.decode(errors='replace')}".strip())
            raise SandgateError(f"git could not push {branch} to {self.remote}: {said}")

    def open_pull_request(self, branch: str, into: str, title: str, body: str) -> str:
        """Open a pull request, and return its URL."""
        head = f"{self._fork_owner}:{branch}" if self._fork_owner else branch
        options = (f"--head={head}", f"--base={into}", f"--title={title}", "--body-file=-")
        printed = self._gh("pr", "create", *options, stdin=body.encode(errors="replace"))
        return printed.decode(errors="replace").strip().rpartition("\n")[2]

    def comment(self, url: str, text: str) -> None:
        self._gh("pr", "comment", url, "--body-file=-", stdin=text.encode())
