"""Which of the user's files in the clone never go into the sandbox."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence

from sandgate.base.errors import SandgateError
from sandgate.base.report import Reporter
from sandgate.base.text import list_briefly
from sandgate.config.globs import Globs
from sandgate.git import objects
from sandgate.git.objects import GITLINK, LINK, Change
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.sync import former_rules
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import ignored_among
from sandgate.workspace.sync.quarantine import Inbox

_EDITORS_COPY = re.compile(
    r"\.(?P<swapped>.+)\.(?:sw[a-p]|un~|kate-swp)|#(.+)#|(.+?)(?:~|___jb_\w+___|\.(?:bak|orig|save|tmp))"
)


def _names_to_judge(change: Change) -> set[str]:
    """The paths to test against the ignore rules, to decide whether this change is private.

    An editor's backup or swap file holds its file's content, so that file's name is tested too. A
    link may stand in for an ignored folder, so a path below the link is tested too.
    """
    folder, name = posixpath.split(change.path)
    names = {name}
    if copy := _EDITORS_COPY.fullmatch(name):
        original = copy[copy.lastindex or 0]
        names |= {original, f".{original}"} if copy["swapped"] else {original}
    if change.new and change.new.mode == LINK:
        names.add(f"{name}/file")
    return {posixpath.join(folder, each) for each in names - {".", ".."}}


def _left_out(repo: AgentRepo, changes: Sequence[Change]) -> set[str]:
    # These are slow to load, and most syncs meet no new file of the user's.
    from sandgate.config.load import load
    from sandgate.workspace import secret_files

    ws, names = repo.ws, {change.path: _names_to_judge(change) for change in changes}
    paths = {name for each in names.values() for name in each}
    try:
        found = ignored_among(Original.of(ws).git, paths)
        # A new `hide` rule applies at once, even if the sandbox has not yet been rebuilt for it.
        newest = Globs(load(ws.home, ws.original).settings.hide, ignore_case=True)
    except SandgateError:  # The rules cannot be read, so keep every file out.
        return set(names)
    patterns, links = TransferHistory.load(ws).hiding, {f"{path}/file" for path in names}
    hide = Globs(patterns, ignore_case=True)
    # Git cannot judge a path that leads through a link, as the paths in `links` do in the clone.
    found |= ignored_among(repo.git, paths - links) | former_rules.ignoring(repo, paths)
    found |= {path for path in paths if path in hide or path in newest}
    found.update(secret_files.to_hide(ws, repo.git, changes, patterns, Reporter()))
    return {path for path, each in names.items() if each & found}


def has_had(repo: AgentRepo, blobs: Iterable[str]) -> set[str]:
    """The `blobs` that the agent has been given, or has made."""
    return set(objects.existing(Inbox(repo.ws).git, blobs))


def private_paths(repo: AgentRepo, changes: Iterable[Change]) -> set[str]:
    """The changed paths that must stay out of the sandbox, because of an ignore rule or `hide`.

    Both the original's ignore rules and the clone's count. A path that came from the original is
    exempt, and so is content that the agent has already had.
    """
    files = [change for change in changes if change.new and change.new.mode != GITLINK]
    if not files:
        return set()
    given = objects.entries_at(repo.git, repo.git.resolve(repo.ws.origin), (c.path for c in files))
    own = [change for change in files if change.path not in given]
    left_out = _left_out(repo, own) if own else set()
    versions = [(each.path, each.new.id) for each in own if each.new and each.path in left_out]
    if not versions:
        return set()
    had = has_had(repo, (blob for _, blob in versions))
    return {path for path, blob in versions if blob not in had}


def require_none_in(repo: AgentRepo, tips: Iterable[str]) -> None:
    """Refuse if the user's new commits behind `tips` hold a file that must stay out of the sandbox.

    The user may have committed one by accident, after the agent lifted the rule that ignored it.
    """
    branches = repo.state.branches
    had = [*branches.agreed.tips.values(), *branches.extras.values(), *repo.state.stored.values()]
    given = {*had, *TransferHistory.load(repo.ws).given}
    new = [tip for tip in tips if tip not in given]
    commits = [commit.id for commit in objects.commits(repo.git, new, given)] if new else []
    if commits and (paths := private_paths(repo, objects.changes_in(repo.git, commits))):
        raise SandgateError(
            f"your commits in the clone hold {list_briefly(sorted(paths))}, which an ignore rule or `hide`"
            " keeps out of the sandbox",
            "take that out of them, with `git rm --cached` and `git commit --amend`",
        )
