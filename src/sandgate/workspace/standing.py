"""Where a workspace stands: what is unpushed, uncommitted, or would be lost with it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from sandgate.errors import SandgateError
from sandgate.text import count, printable, some
from sandgate.workspace import moves, objects, refs, submodules
from sandgate.workspace.ledger import Ledger, absorbed
from sandgate.workspace.objects import Commit
from sandgate.workspace.original import Original
from sandgate.workspace.side import AgentSide

_INTERNAL = ("refs/remotes/origin/", "refs/sandgate/", "refs/stash")


class Standing(NamedTuple):
    branch: str | None
    head: str | None
    unpushed: list[Commit]
    behind: int | None  # None when the original cannot be read.
    dirty: list[str]


def standing(side: AgentSide) -> Standing:
    ws, git, ledger = side.ws, side.git, Ledger(side.ws)
    host, _ = moves.read(git)
    head = [host.commit] if host.commit else []
    histories, singles, behind = ledger.seen, set[str](), None
    try:
        original = Original.of(ws)
        ledger.resolve_pending(original)
        tip = original.base_tip(ws)
    except SandgateError:
        pass
    else:
        histories, singles = ledger.settled(original, ws.base, tip)
        had = map(ledger.true_id, histories)
        behind = len(objects.commits(original.git, [tip], had)) if tip else 0
        if ledger.seen and ledger.seen[-1:] != head:
            behind += len(objects.commits(git, ledger.seen[-1:], head))
    ahead = objects.commits(git, head, histories) if head and head[0] not in histories else []
    branch = host.head.removeprefix(refs.HEADS) if host.attached else None
    unpushed = [commit for commit in ahead if commit.id not in singles]
    return Standing(branch, host.commit, unpushed, behind, side.dirty())


def nested_repositories(clone: Path) -> list[str]:
    """Folders in which host git would obey the agent. Dependency folders are not searched."""
    found, folders = [], [str(clone)]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as listed:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listed}
        except OSError:
            continue
        bare = "HEAD" in entries and ("commondir" in entries or {"objects", "refs"} <= set(entries))
        if folder != str(clone) and (bare or ".git" in entries):
            found.append(os.path.relpath(folder, clone))
        if "pyvenv.cfg" not in entries or folder == str(clone):
            names = (name for name, is_folder in entries.items() if is_folder)
            folders += [
                f"{folder}/{name}" for name in names if name not in (".git", "node_modules")
            ]
    return sorted(found)


def warnings(side: AgentSide) -> list[str]:
    """What the user should know about the workspace, beyond its commits."""
    state = side.state
    found = state.take_notices()
    if state.busy:
        found.append(f"syncing waits for a {state.busy}")
    refused = {name: why for name, why in state.refused.items() if name != "HEAD"} or state.refused
    found += [f"refused {printable(name)}: {why}" for name, why in list(refused.items())[:5]]
    for reason in dict.fromkeys(state.paused.values()):
        paths = [path for path, why in state.paused.items() if why == reason]
        found.append(f"following is paused for {some(paths)}: {reason}")
    if state.unsynced and not side.inside:
        found.append("the sandbox ended before its last sync; the next start fetches the rest")
    if nested := nested_repositories(side.ws.clone):
        found.append(
            f"nested repository in {some(nested)}: git run there obeys the agent, so keep your"
            " shell and IDE out of it"
        )
    if edited := submodules.edits(side):
        found.append(f"edits in submodules are not pushed: {some(edited)}")
    return found


def unreachable_work(side: AgentSide) -> list[str]:
    """Work that the clone's commits and files do not hold."""
    state = side.state
    found = [f"{printable(name)} (refused: {why})" for name, why in state.refused.items()][:5]
    if state.busy:
        found.append(f"an unfinished {state.busy}")
    if state.unsynced:
        found.append("whatever the agent did after the last sync, which is only on the engine")
    if edited := submodules.edits(side):
        found.append(f"edits in submodules: {some(edited)}")
    clone = side.ws.clone
    nested = [path for path in nested_repositories(clone) if (clone / path / ".git").exists()]
    if side.ws.form == "mirrored":
        changes = objects.changes(side.git, state.agreed.commit, state.work)
        nested = [c.path for c in changes if c.new and c.new.mode == objects.GITLINK]
    if nested:
        found.append(f"nested repositories: {some(nested)}")
    return found


def _stands_in_for(new: Commit, old: Commit) -> bool:
    """An amend or a rebase keeps the author and date, and usually more."""
    alike = new.subject == old.subject or new.tree == old.tree or new.parents == old.parents
    return alike and (new.author, new.time) == (old.author, old.time)


def _unpushed(side: AgentSide) -> dict[str, list[Commit]]:
    """Commits that exist only here, by the first ref that holds them."""
    git, ledger = side.git, Ledger(side.ws)
    every = moves.all_refs(git)
    tips = moves.read(git)[0].tips | side.state.extras
    tips |= {
        n: t for n, t in every.items() if not n.startswith(_INTERNAL) or n.startswith(refs.SAVED)
    }
    stashes = git.lines("log", "-g", "--format=%H", "refs/stash") if "refs/stash" in every else []
    tips |= {f"your stash@{{{number}}}": tip for number, tip in enumerate(stashes)}
    for file in git.git_dir.glob("worktrees/*/HEAD"):
        if refs.is_id(head := file.read_text().strip()):
            tips[f"your worktree {file.parent.name}"] = head
    replaced = {name: tip for name, tip in every.items() if name.startswith(refs.REPLACED)}

    safe, singles = [], set[str]()
    if (side.ws.original / ".git").exists():
        original = Original.of(side.ws)
        ledger.resolve_pending(original)
        safe, current = list(ledger.seen), original.git.resolve("HEAD")
        for push in ledger.pushes:
            ends = filter(None, {original.tip(push.branch), original.tip(side.ws.base), current})
            if any(absorbed(original, push, end, loosely=not push.staged) for end in ends):
                safe += [push.source] if push.source else []
                singles.update(push.picked)
    everything = objects.commits(git, [*tips.values(), *replaced.values()], safe)
    lost = {commit.id for commit in everything} - singles
    if safe and (shared := objects.existing(original.git, lost)):
        options = ("rev-list", "--stdin", "--not", "--all")
        lost -= set(shared) - set(original.git.lines(*options, stdin=objects.revisions(shared)))
    current_work = (
        objects.commits(
            git, [*tips.values(), *safe], ledger.pushes[0].seen if ledger.pushes else ledger.seen
        )
        if replaced
        else []
    )

    parents, found = {commit.id: commit for commit in everything}, {}
    for name, tip in (tips | replaced).items():
        held, waiting = [], [tip]
        while waiting:
            if commit := parents.pop(waiting.pop(), None):
                waiting += commit.parents
                superseded = name in replaced and (
                    len(commit.parents) > 1
                    or any(_stands_in_for(new, commit) for new in current_work)
                )
                if commit.id in lost and not superseded:
                    held.append(commit)
        if held:
            found[name] = held
    return found


def losses(side: AgentSide) -> list[str]:
    """What removing the workspace would destroy. Needs a thorough sync first."""
    found = []
    for name, commits in _unpushed(side).items():
        label = printable(name.removeprefix(refs.HEADS))
        if "stash@{" in name:
            found.append(f"{label}: {printable(commits[0].subject)}")
        else:
            listed = some([f"{commit.id[:7]} {commit.subject}" for commit in commits], 10)
            found.append(f"{count(len(commits), 'unpushed commit')} on {label}: {listed}")
    if dirty := side.dirty():
        found.append(f"{count(len(dirty), 'uncommitted file')}: {some(dirty, 10)}")
    return found + unreachable_work(side)
