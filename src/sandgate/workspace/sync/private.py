"""Which of the user's files in the clone never go into the sandbox."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sandgate.config.globs import Globs
from sandgate.errors import SandgateError
from sandgate.git import objects
from sandgate.git.objects import GITLINK, Change
from sandgate.report import Reporter
from sandgate.text import some
from sandgate.workspace import secret_files
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import ignored_among
from sandgate.workspace.sync.plan import is_within
from sandgate.workspace.sync.quarantine import Inbox


def _left_out(repo: AgentRepo, changes: Sequence[Change]) -> set[str]:
    ws, paths = repo.ws, {change.path for change in changes}
    try:
        found = ignored_among(Original.of(ws).git, paths)
    except SandgateError:  # Without the original, its rules cannot be known.
        return paths
    patterns, once_ignored = TransferHistory(ws).hiding, set(repo.state.rules.once_ignored)
    hide = Globs(patterns, ignore_case=True)
    found |= ignored_among(repo.git, paths)
    found |= {path for path in paths if path in hide or is_within(path, once_ignored)}
    return found | set(secret_files.to_hide(ws, repo.git, changes, patterns, Reporter()))


def among(repo: AgentRepo, changes: Iterable[Change]) -> set[str]:
    """The paths that the original's rules, the clone's rules or `hide` leave out.

    A path that the original has given the sandbox is not, nor is content that the agent has had.
    """
    files = [change for change in changes if change.new and change.new.mode != GITLINK]
    if not files:
        return set()
    given = objects.entries_at(repo.git, repo.git.resolve(repo.ws.origin), (c.path for c in files))
    own = [change for change in files if change.path not in given]
    left_out = _left_out(repo, own) if own else set()
    versions = [(path, new.id) for path, _, new in own if new and path in left_out]
    if not versions:
        return set()
    had = set(objects.existing(Inbox(repo.ws).git, (blob for _, blob in versions)))
    return {path for path, blob in versions if blob not in had}


def require_none_in(repo: AgentRepo, tips: Iterable[str]) -> None:
    """Before the user's commits go in. The agent could have lifted the rule that kept a file out."""
    branches = repo.state.branches
    had = [*branches.agreed.tips.values(), *branches.extras.values(), *repo.state.stored.values()]
    given = {*had, *TransferHistory(repo.ws).given}
    new = [tip for tip in tips if tip not in given]
    commits = [commit.id for commit in objects.commits(repo.git, new, given)] if new else []
    if commits and (paths := among(repo, objects.changes_in(repo.git, commits))):
        raise SandgateError(
            f"your commits in the clone hold {some(sorted(paths))}, which an ignore rule or `hide`"
            " keeps out of the sandbox",
            "take that out of them, with `git rm --cached` and `git commit --amend`",
        )
