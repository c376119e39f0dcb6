"""Remembers during which agent's run each commit was made, for the audit record.

The host notes that as a commit passes the quarantine. A commit's own author is no evidence, since
the agent writes that.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.base.paths import WorkspacePaths, digest
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Commit
from sandgate.workspace.model import Workspace

_MOST_KEPT = 2000
Runs = dict[str, str]  # The agent of each run, by the run's id.


class _OpenRuns(Struct):
    runs: Runs = {}


class _Made(Struct):
    id: str
    label: str  # A digest of what stays the same when the commit is rebased or divided.
    runs: Runs


class _Record(Struct):
    commits: list[_Made] = []


def open_runs(sandbox: WorkspacePaths) -> Runs:
    """The runs that have begun and not ended. One that was killed stays until its work is fetched."""
    return (storage.read_unless_damaged(sandbox.open_runs, _OpenRuns) or _OpenRuns()).runs


def set_open_runs(sandbox: WorkspacePaths, runs: Runs) -> None:
    storage.write(sandbox.open_runs, _OpenRuns(runs), durable=False)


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
