"""Where a workspace stands: what is unpushed or uncommitted, and what to warn of."""

from __future__ import annotations

from msgspec import Struct

from sandgate.errors import SandgateError
from sandgate.git import objects, ref_store, refs
from sandgate.git.layout import git_dirs
from sandgate.git.objects import Commit
from sandgate.paths import checkout_journal
from sandgate.text import printable, some
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.review.unsaved import Unsaved
from sandgate.workspace.sync.agent_repo import AgentRepo, Damaged


class WorkspaceStatus(Struct, frozen=True):
    branch: str | None
    head: str | None
    unpushed: list[Commit]
    behind: int | None  # None when the original cannot be read.
    uncommitted: list[str]


def of(repo: AgentRepo, unsaved: Unsaved) -> WorkspaceStatus:
    ws, git, history = repo.ws, repo.git, TransferHistory(repo.ws)
    host, _ = ref_store.read(git)
    latest = repo.state.busy_tip or host.commit
    head = [latest] if latest else []
    crossed, picked, behind = history.seen, set[str](), None
    try:
        original = Original.of(ws)
        history.resolve_pending(original)
        tip = original.base_tip(ws)
    except SandgateError:
        pass
    else:
        crossed, picked, _ = history.settled(original, ws.base, tip)
        had = [history.true_id(commit) for commit in crossed]
        behind = len(objects.commits(original.git, [tip], had)) if tip and tip not in had else 0
        if history.seen and history.seen[-1:] != head:
            behind += len(objects.commits(git, history.seen[-1:], head))
    ahead = objects.commits(git, head, crossed) if latest and latest not in crossed else []
    unpushed = [commit for commit in ahead if commit.id not in picked]
    midway = repo.state.busy_tip and repo.state.extras.get("HEAD")  # Of a rebase or a bisect.
    if midway:
        made = objects.commits(git, [midway], [*head, *crossed])
        unpushed += [new for new in made if not any(map(new.stands_in_for, unpushed))]
    branch = host.head.removeprefix(refs.HEADS) if host.attached else None
    return WorkspaceStatus(branch, host.commit, unpushed, behind, unsaved.files)


def warnings(repo: AgentRepo, found: Unsaved) -> list[str]:
    """What the user should know about the workspace, beyond its commits and files."""
    ws, state = repo.ws, repo.state
    lines = state.take_notices()
    if state.busy:
        lines.append(f"syncing waits for a {state.busy}")
    if state.damage:
        lines.append(Damaged(ws, state.damage).summary)
    if state.blocked:
        lines.append("; ".join(filter(None, state.blocked)))
    else:
        refused = {n: why for n, why in state.refused.items() if n != "HEAD"} or state.refused
        lines += [f"refused {printable(name)}: {why}" for name, why in list(refused.items())[:5]]
    if state.lagging:
        lines.append("the agent lacks the clone's latest commits: " + "; ".join(state.lagging))
    for reason in dict.fromkeys(state.paused.values()):
        paths = [path for path, why in state.paused.items() if why == reason]
        lines.append(f"following is paused for {some(paths)}: {reason}")
    if checkout_journal(git_dirs(ws.original)[0]).exists():
        lines.append("a push or undo was cut short; the next one first puts its files back")
    if state.unsynced and not repo.inside:
        lines.append("the sandbox ended before its last sync; the next start fetches the rest")
    if found.obeying:
        lines.append(
            f"nested repository in {some(found.obeying)}: git run there obeys the agent, so keep"
            " your shell and IDE out of it"
        )
    for item in found.stranded:
        if item.kind == "submodule":
            lines.append(item.text.replace("submodules:", "submodules are not pushed:", 1))
        elif item.kind != "sync":
            lines.append(f"no push carries {item.text}")
    return lines
