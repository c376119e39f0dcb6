"""Makes the commits that a push adds, such as a merge, with the user's identity and signature."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from sandgate.base import process
from sandgate.base.errors import SandgateError
from sandgate.git import combine
from sandgate.git.commands import HostGit, host_environment
from sandgate.workspace.original import Original


def as_user(bridge: HostGit, original: Original, *, sign: bool) -> combine.Committer:
    """Commits as the user would, with the original's identity and signing, into the bridge."""
    elsewhere = {"GIT_OBJECT_DIRECTORY": str(bridge.git_dir / "objects")}
    signs = original.config.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1")
    if not (sign and signs):
        return combine.plain_committer(original.git.using(**elsewhere))

    def commit(
        tree: str, parents: Sequence[str | None], message: bytes, author: Mapping[str, str]
    ) -> str:
        # Signing may wait on a passphrase or a touch, so it runs with no deadline.
        import git as gitpython

        inherited = dict.fromkeys(os.environ.keys() - host_environment().keys())
        options = [word for parent in parents if parent for word in ("-p", parent)]
        argv = original.git.command("commit-tree", "-S", *options, tree)
        with process.scratch_file(message) as text:
            try:
                runner = gitpython.Git(original.path)
                with runner.custom_environment(**elsewhere, **author):
                    return str(runner.execute(argv, istream=text, env=inherited))  # type: ignore[call-overload]
            except gitpython.GitCommandError as error:
                raise SandgateError(
                    f"git could not sign the commit: {error.stderr.strip()}",
                    "check that `git commit` can sign in the original",
                ) from None

    return commit
