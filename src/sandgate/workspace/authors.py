"""Remembers during which agent's run each commit was made, for the audit record.

The host notes that as a commit passes the quarantine. A commit's own author is no evidence, since
the agent writes that.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.base.paths import WorkspacePaths, digest
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Commit
from sandgate.workspace.model import Workspace

_MOST_KEPT, _MOST_RUNS = 2000, 50
Runs = dict[str, str]  # The agent of each run, by the run's id.


class _StoredRuns(Struct):
    runs: Runs = {}


class _Made(Struct):
    id: str
    label: str  # A digest of what stays the same when the commit is rebased or divided.
    runs: Runs


class _Record(Struct):
    commits: list[_Made] = []


def _read_runs(file: Path) -> Runs:
    return (storage.read_unless_damaged(file, _StoredRuns) or _StoredRuns()).runs


def open_runs(sandbox: WorkspacePaths) -> Runs:
    """The runs that have begun and not ended. One that was killed stays until its work is fetched."""
    return _read_runs(sandbox.open_runs)


def set_open_runs(sandbox: WorkspacePaths, runs: Runs) -> None:
    storage.write(sandbox.open_runs, _StoredRuns(runs), durable=False)


def _label(commit: Commit) -> str:
    return digest(repr(commit.label), 16)


class Authors:
    def __init__(self, ws: Workspace) -> None:
        self._file = ws.paths.authors
        self._made = (storage.read_unless_damaged(self._file, _Record) or _Record()).commits
        self._by_id = {each.id: each.runs for each in self._made}
        self._by_label = {each.label: each.runs for each in self._made}

    def runs_of(self, commit: Commit, sandbox_id: str) -> Runs:
        """Empty for a commit that no agent was running for, such as one made in the clone."""
        return self._by_id.get(sandbox_id) or self._by_label.get(_label(commit), {})

    def made_in(self, run: str) -> list[str]:
        return [each.id for each in self._made if run in each.runs]

    def add(self, commits: Iterable[Commit], runs: Runs) -> None:
        # A commit that an agent has only rebased or amended has the earlier agent as an author too.
        new = [
            _Made(commit.id, _label(commit), self.runs_of(commit, commit.id) | runs)
            for commit in commits
            if commit.id not in self._by_id
        ]
        if new:
            with logs.ignoring(OSError):
                storage.write(self._file, _Record([*self._made, *new][-_MOST_KEPT:]), durable=False)


def note(ws: Workspace, git: HostGit, tips: set[str], known: Iterable[str]) -> None:
    """Credit the commits that have just come from the sandbox to the runs that are open."""
    runs = open_runs(ws.sandbox) if tips else {}
    if runs:
        Authors(ws).add(objects.commits(git, tips, known)[-_MOST_KEPT:], runs)


def note_files(ws: Workspace, git: HostGit, sample: str, tree: str) -> None:
    """Remember which runs have changed files since the last time that all were committed."""
    file, running = ws.paths.uncommitted_authors, open_runs(ws.sandbox)
    before = _read_runs(file)
    if not before and not running:
        return
    is_committed = git.resolve(f"{sample}^^{{tree}}") == tree
    runs = {} if is_committed else dict([*(before | running).items()][-_MOST_RUNS:])
    if runs != before:
        with logs.ignoring(OSError):
            storage.write(file, _StoredRuns(runs), durable=False)


def credit_uncommitted(ws: Workspace, git: HostGit, commit: str) -> None:
    """For the commit that `--commit-all` makes of the files that those runs have left."""
    if runs := _read_runs(ws.paths.uncommitted_authors):
        Authors(ws).add(objects.commits_by_id(git, [commit]), runs)
