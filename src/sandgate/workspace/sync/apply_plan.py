"""Writes the files that a sync's plan calls for, and records what each side then holds."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence

from sandgate.base.filetree import tree
from sandgate.base.text import list_briefly
from sandgate.git import index, merges, objects
from sandgate.git.commands import as_fields
from sandgate.git.objects import Change, TreeEntry
from sandgate.workspace.sync import agent_report, former_rules, kept_files, private, safe_clone
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles, as_writes, ignored_among
from sandgate.workspace.sync.plan import Side, SyncPlan, Version, agreed_after
from sandgate.workspace.sync.state import UnsyncedReason

_MOST_LEFT_BEHIND = 5000
_LIST_EXISTING = """xargs -0 sh -c 'for path; do
  if [ -f "$path" ] || [ -L "$path" ]; then printf "%s\\0" "$path"; fi
done' sh"""


class GitFacts:
    """Answers the planner's questions with git. It implements `plan.Facts`."""

    def __init__(self, repo: AgentRepo, host: Side) -> None:
        self._repo, self._host, git = repo, host, repo.git
        self.contains = functools.cache(functools.partial(objects.contains, git))
        self.changes = functools.cache(functools.partial(objects.changes, git))
        self.entries_at = functools.partial(objects.entries_at, git)
        self.merged = functools.partial(merges.merge_files, git)
        self.unwritten = functools.partial(index.unwritten, git)

    def private(self, versions: Mapping[str, TreeEntry]) -> set[str]:
        return private.private_paths(
            self._repo, (Change(p, None, new) for p, new in versions.items())
        )

    def _clashing(self, changes: Sequence[Change]) -> set[str]:
        """The changed paths that the clone's disk cannot tell from another path, such as by case.

        A file that is already in the clone keeps its place when another spelling of its name
        arrives.
        """
        if not changes or not index.folds_case(self._repo.git):
            return set()
        present = set(objects.listing(self._repo.git, self._host.files))
        leaving = {change.path for change in changes if not change.new}
        arriving = {change.path for change in changes if not change.old}
        newcomers = arriving & index.clashing(present - leaving | arriving)
        return newcomers | (index.clashing(present) & {change.path for change in changes})

    def withheld(self, changes: Iterable[Change]) -> dict[str, UnsyncedReason]:
        changes = list(changes)
        clashing = dict.fromkeys(self._clashing(changes), UnsyncedReason.CLASH)
        return clashing | safe_clone.unsafe(self._repo, changes)


def still_inside(repo: AgentRepo, paths: set[str]) -> set[str]:
    """The `paths` that exist in the sandbox. If it is not running, all are assumed to exist."""
    if not paths or not repo.inside:
        return paths
    return set(tree.fields(repo.inside.shell(_LIST_EXISTING, stdin=as_fields(paths))))


def write_to_clone(repo: AgentRepo, clone: CloneFiles, changes: Sequence[Change]) -> set[str]:
    """Apply `changes` to the clone's files. Returns the paths that could not be written."""
    rules = [change for change in changes if former_rules.is_ignore_file(change.path)]
    if rules:
        former_rules.remember(repo, repo.state.files.clone)
    refused = clone.write(rules)
    # A file also leaves the agent's sample when a new rule ignores it. If the sandbox still has the
    # file, the clone keeps its copy.
    gone = ignored_among(repo.git, (change.path for change in changes if not change.new))
    staying = still_inside(repo, gone)
    if staying:
        left = repo.state.rules.left_behind | {
            each.path: each.old.id for each in changes if each.old and each.path in staying
        }
        latest = dict(list(left.items())[-_MOST_LEFT_BEHIND:])
        repo.update(rules=repo.state.rules.but(left_behind=latest))
    done = staying | {change.path for change in rules}
    refused |= clone.write([change for change in changes if change.path not in done])
    clone.record({change.path: change.new for change in changes if change.path not in refused})
    return refused


def write_inside(repo: AgentRepo, changes: Sequence[Change]) -> set[str]:
    """Apply `changes` to the agent's files.

    Returns the paths that could not be written. An ignored file that is in the way is copied to the
    host, and then removed.
    """
    assert repo.inside
    if not changes:
        return set()
    repo.send_blobs(change.new.id for change in changes if change.new)
    written = agent_report.write(repo.ws, repo.inside, as_writes(changes))
    refused, in_the_way = written.refused, written.ignored
    if in_the_way:
        folder = kept_files.take_out(repo.ws, repo.inside, in_the_way)
        repo.notify(
            f"the sandbox's ignored {list_briefly(in_the_way)} had to make way; {folder} has a copy"
        )
        waiting = set(refused)
        again = [change for change in changes if change.path in waiting]
        refused = agent_report.write(repo.ws, repo.inside, as_writes(again)).refused
    return set(refused) & {change.path for change in changes}


def _tree_with(
    repo: AgentRepo, start: str, old: Mapping[str, Version], new: Mapping[str, Version]
) -> str:
    return objects.edit_tree(repo.git, start, {p: new[p] for p in new if new[p] != old[p]})


def record(
    repo: AgentRepo,
    plan: SyncPlan,
    *,
    planned_from: str,
    refused_in_clone: Collection[str],
    refused_inside: Collection[str] | None,
) -> None:
    """Update the state with what each side holds after an attempt to carry out `plan`.

    `planned_from` is the tree of the agent's files from which the plan was made. `refused_inside`
    is None if no attempt was made to write to the sandbox.
    """
    paths, files = plan.paths, repo.state.files
    apart = {path: each.apart for path, each in paths.items() if each.apart}
    apart |= dict.fromkeys(refused_inside or (), UnsyncedReason.BLOCKED_INSIDE)
    apart |= dict.fromkeys(refused_in_clone, UnsyncedReason.BLOCKED_IN_CLONE)
    for_agent = {change.path: change.new for change in plan.to_agent}
    clone_before = {path: each.clone for path, each in paths.items()}
    agent_before = {path: each.agent for path, each in paths.items()}
    clone_after = clone_before | {
        change.path: change.new for change in plan.to_clone if change.path not in refused_in_clone
    }
    agent_after = dict(agent_before)
    if refused_inside is not None:
        agent_after |= {p: new for p, new in for_agent.items() if p not in refused_inside}
    bases = {p: agreed_after(each, clone_after[p], agent_after[p]) for p, each in paths.items()}
    base = objects.edit_tree(
        repo.git, _tree_with(repo, planned_from, agent_before, bases), plan.unjudged
    )
    waiting = {path: new for path, new in for_agent.items() if agent_after[path] != new}
    repo.update_files(
        base=base,
        clone=_tree_with(repo, files.clone, clone_before, clone_after),
        merged=objects.edit_tree(repo.git, files.sample.tree, waiting),
        apart=apart,
        is_writing=False,
    )
