"""The commits that exist only in a workspace, on any branch, stash or kept ref."""

from __future__ import annotations

from sandgate.base.text import count, list_briefly, printable
from sandgate.git import objects, ref_store, refs
from sandgate.git.commands import HostGit
from sandgate.git.objects import Commit
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.sync.agent_repo import AgentRepo

_MOST_LISTED = 12
_INTERNAL = (refs.ORIGIN, "refs/sandgate/", "refs/stash")


def _tips_of_work(git: HostGit, every: dict[str, str]) -> dict[str, str]:
    """The tips of everything in the clone that the user or the agent made."""
    tips = {
        n: t for n, t in every.items() if not n.startswith(_INTERNAL) or n.startswith(refs.SAVED)
    }
    stashes = git.lines("log", "-g", "--format=%H", "refs/stash") if "refs/stash" in every else []
    tips |= {f"your stash@{{{number}}}": tip for number, tip in enumerate(stashes)}
    for file in git.git_dir.glob("worktrees/*/HEAD"):
        if refs.is_id(head := file.read_text().strip()):
            tips[f"your worktree {file.parent.name}"] = head
    branches = {name: tip for name, tip in every.items() if name.startswith(refs.HEADS)}
    return refs.Refs(ref_store.head_of(git), branches).tips | tips


def by_ref(repo: AgentRepo) -> dict[str, list[Commit]]:
    """The commits that exist only in the workspace, each under the first ref that holds it."""
    ws, git, history = repo.ws, repo.git, TransferHistory.load(repo.ws)
    every = ref_store.all_refs(git)
    tips = _tips_of_work(git, every) | repo.state.branches.extras
    replaced = {name: tip for name, tip in every.items() if name.startswith(refs.REPLACED)}
    if {*tips.values(), *replaced.values()} <= set(history.given) and (
        ws.original / ".git"
    ).exists():
        return {}
    original = Original.of(ws) if (ws.original / ".git").exists() else None
    pushes = history.surviving(original) if original else []
    safe = [*history.given, *(push.source for push in pushes if push.source)] if original else []
    own = {c.id: c for c in objects.commits(git, [*tips.values(), *replaced.values()], safe)}
    picked = {commit for push in pushes for commit in push.picked}
    lost = own.keys() - picked
    if original and (shared := objects.existing(original.git, lost)):
        options = ("rev-list", "--stdin", "--not", "--all")
        lost -= set(shared) - set(original.git.lines(*options, stdin=objects.revisions(shared)))
    start = history.pushes[0].seen if history.pushes else history.seen
    successors = objects.commits(git, [*tips.values(), *safe], start) if replaced else []
    successors += [own[commit] for commit in picked & own.keys()]

    def superseded(old: Commit) -> bool:
        return len(old.parents) > 1 or any(new.stands_in_for(old) for new in successors)

    found: dict[str, list[Commit]] = {}
    for name, tip in (tips | replaced).items():
        waiting = [tip]
        while waiting:
            if commit := own.pop(waiting.pop(), None):
                waiting += commit.parents
                if commit.id in lost and not (name in replaced and superseded(commit)):
                    found.setdefault(name, []).append(commit)
    return found


def without(found: dict[str, list[Commit]], known: list[Commit]) -> dict[str, list[Commit]]:
    ids = {commit.id for commit in known}
    rest = {name: [c for c in commits if c.id not in ids] for name, commits in found.items()}
    return {name: commits for name, commits in rest.items() if commits}


def describe(found: dict[str, list[Commit]]) -> list[str]:
    lines, groups = [], list(found.items())
    for name, commits in groups[:_MOST_LISTED]:
        label = printable(name.removeprefix(refs.HEADS))
        if "stash@{" in name:
            lines.append(f"{label}: {printable(commits[0].subject)}")
        else:
            listed = list_briefly([f"{commit.id[:7]} {commit.subject}" for commit in commits], 10)
            lines.append(f"{count(len(commits), 'unpushed commit')} on {label}: {listed}")
    rest = groups[_MOST_LISTED:]
    if rest:
        total = count(sum(len(commits) for _, commits in rest), "unpushed commit")
        names = [name.removeprefix(refs.HEADS) for name, _ in rest]
        lines.append(f"{total} on {count(len(rest), 'other ref')}: {list_briefly(names)}")
    return lines
