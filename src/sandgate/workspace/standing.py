"""Where a workspace stands: what is unpushed or uncommitted, and what to warn of."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from sandgate.errors import SandgateError
from sandgate.text import printable, some
from sandgate.workspace import moves, objects, refs, submodules
from sandgate.workspace.ledger import Ledger
from sandgate.workspace.objects import Commit
from sandgate.workspace.original import Original
from sandgate.workspace.side import AgentSide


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
        histories, singles, _ = ledger.settled(original, ws.base, tip)
        had = map(ledger.true_id, histories)
        behind = len(objects.commits(original.git, [tip], had)) if tip else 0
        if ledger.seen and ledger.seen[-1:] != head:
            behind += len(objects.commits(git, ledger.seen[-1:], head))
    ahead = objects.commits(git, head, histories) if head and head[0] not in histories else []
    branch = host.head.removeprefix(refs.HEADS) if host.attached else None
    unpushed = [commit for commit in ahead if commit.id not in singles]
    return Standing(branch, host.commit, unpushed, behind, side.dirty())


def nested_repositories(clone: Path, *, everywhere: bool = False) -> list[str]:
    """Folders in which host git would obey the agent. Dependency folders take long to search."""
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
        if everywhere or "pyvenv.cfg" not in entries or folder == str(clone):
            passed = (".git",) if everywhere else (".git", "node_modules")
            folders += [
                f"{folder}/{n}" for n, is_folder in entries.items() if is_folder and n not in passed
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
