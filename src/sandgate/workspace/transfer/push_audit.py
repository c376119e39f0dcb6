"""What the audit record keeps of a push: its commits, who made each, and its flags."""

from __future__ import annotations

from sandgate.base.serialization import Json
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.workspace.authors import Authors, Runs
from sandgate.workspace.model import Workspace
from sandgate.workspace.transfer.proposal import Proposal

_MOST_COMMITS, _MOST_FLAGS, _LONGEST_PATH = 1000, 200, 300


def _by(runs: Runs) -> Json:
    return {"agent": ", ".join(dict.fromkeys(runs.values())) or None, "runs": list(runs)}


def describe(ws: Workspace, git: HostGit, proposal: Proposal) -> Json:
    """Subjects are left out, since an agent may repeat its prompt in one."""
    push, authors = proposal.push, Authors(ws)
    in_sandbox = {own.id: proposal.sandbox_ids.get(own.id, own.id) for own in proposal.commits}
    by_id = {own.id: authors.runs_of(own, in_sandbox[own.id]) for own in proposal.commits}
    every_run = {run: agent for runs in by_id.values() for run, agent in runs.items()}
    by_label = {own.label: own.id for own in proposal.commits}
    commits = []
    for commit in objects.commits(git, [push.after], filter(None, (push.start, push.before))):
        own = commit.id if commit.id in by_id else by_label.get(commit.label)
        # A squash or a merge brings the work of all of them.
        is_sum = commit.id == push.after and commit.id not in by_id
        is_sum &= proposal.how == "squash" or len(commit.parents) > 1
        runs = every_run if is_sum else by_id.get(own or "", {})
        sandbox_id = None if is_sum else in_sandbox.get(own or "")
        commits.append({"id": commit.id, "sandbox_id": sandbox_id, **_by(runs)})
    return {
        **_by(every_run),
        "how": proposal.how,
        "commits": commits[-_MOST_COMMITS:],
        "flags": [
            {"path": finding.path[:_LONGEST_PATH], "kind": finding.kind}
            for finding in proposal.findings[:_MOST_FLAGS]
        ],
        "flags_accepted": len(proposal.findings),
    }
