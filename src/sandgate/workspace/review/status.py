"""Where a workspace stands: what is unpushed or uncommitted, and what to warn of."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.paths import checkout_journal
from sandgate.base.text import list_briefly, printable
from sandgate.git import objects, ref_store, refs
from sandgate.git.layout import git_dirs
from sandgate.git.objects import Commit
from sandgate.workspace.hazards import REVIEW_FOLDER
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.review.unsaved import Unsaved, refusals
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import damage_error
from sandgate.workspace.sync.review_copies import REASONS
from sandgate.workspace.sync.state import UNSAFE, UnsyncedReason


class WorkspaceStatus(Struct, frozen=True):
    branch: str | None
    head: str | None
    unpushed: list[Commit]
    behind: int | None  # None when the original cannot be read.
    uncommitted: list[str]
    # Files in which the user and the agent have changed the same lines.
    edit_conflicts: list[str] = []


def of(repo: AgentRepo, uncommitted: list[str]) -> WorkspaceStatus:
    ws, git, history = repo.ws, repo.git, TransferHistory.load(repo.ws)
    host, _ = ref_store.read(git)
    latest = repo.state.waiting_tip or host.commit
    head = [latest] if latest else []
    transferred, picked, behind = history.seen, set[str](), None
    try:
        original = Original.of(ws)
        history.resolve_pending(original)
        tip = original.base_tip(ws)
    except SandgateError as error:
        logs.info(f"the original cannot be compared: {error}")
    else:
        settled = history.settled(original, ws.base, tip)
        transferred, picked = settled.histories, settled.singles
        had = [history.true_id(commit) for commit in transferred]
        behind = len(objects.commits(original.git, [tip], had)) if tip and tip not in had else 0
        if history.seen and history.seen[-1:] != head:
            behind += len(objects.commits(git, history.seen[-1:], head))
    ahead = objects.commits(git, head, transferred) if latest and latest not in transferred else []
    unpushed = [commit for commit in ahead if commit.id not in picked]
    # During a rebase or the like, the agent's HEAD holds commits that its branch does not have yet.
    unfinished_head = repo.state.waiting_tip and repo.state.branches.extras.get("HEAD")
    if unfinished_head:
        made = objects.commits(git, [unfinished_head], [*head, *transferred])
        unpushed += [new for new in made if not any(map(new.stands_in_for, unpushed))]
    branch = host.head.removeprefix(refs.HEADS) if host.attached else None
    return WorkspaceStatus(
        branch, host.commit, unpushed, behind, uncommitted, repo.state.files.conflicts
    )


def how_to_settle(flag: str) -> str:
    return (
        f"`sandgate rewind{flag} mine PATH` keeps your version on both sides, and"
        f" `sandgate rewind{flag} agent PATH` the agent's"
    )


def about_conflicts(paths: list[str], flag: str) -> str:
    return f"you and the agent have changed the same lines of {list_briefly(paths)}; {how_to_settle(flag)}"


def _about_files_kept_apart(repo: AgentRepo) -> Iterator[str]:
    files, copies = repo.state.files, f"{REVIEW_FOLDER}/ in the clone shows the agent's version"
    if files.conflicts:
        yield about_conflicts(files.conflicts, repo.ws.flag)
    for why in (*UNSAFE, UnsyncedReason.CLASH, UnsyncedReason.BLOCKED_IN_CLONE):
        if paths := files.kept_apart(why):
            yield f"the clone lacks the agent's change to {list_briefly(paths)}: {REASONS[why]}; {copies}"
    if paths := files.kept_apart(UnsyncedReason.PRIVATE):
        yield f"an ignore rule or `hide` keeps your {list_briefly(paths)} out of the sandbox"
    if paths := files.kept_apart(UnsyncedReason.BLOCKED_INSIDE):
        yield f"the sandbox has not taken your {list_briefly(paths)}: something there is in the way"


def warnings(repo: AgentRepo, found: Unsaved) -> list[str]:
    """What the user should know about the workspace, beyond its commits and files."""
    lines = repo.take_notices()
    ws, state = repo.ws, repo.state
    if state.waiting:
        lines.append(f"syncing waits for a {state.waiting}")
    if state.damage:
        lines.append(damage_error(ws, state.damage).summary)
    if failure := state.branches.clone_failure:
        lines.append(str(failure))
    else:
        refused = list(refusals(repo).items())[:5]
        lines += [f"refused {printable(name)}: {why}" for name, why in refused]
    if failure := state.branches.agent_failure:
        lines.append(f"the agent lacks the clone's latest commits: {failure}")
    lines += _about_files_kept_apart(repo)
    if checkout_journal(git_dirs(ws.original)[0]).exists():
        lines.append("a push or undo was cut short; the next one first puts its files back")
    if state.may_hold_more and not repo.inside:
        lines.append("the sandbox ended before its last sync; the next start fetches the rest")
    for item in found.stranded:
        if item.kind == "submodule":
            lines.append(item.text.replace("submodules:", "submodules are not pushed:", 1))
        elif item.kind not in ("sync", "yours"):
            lines.append(f"no push carries {item.text}")
    return lines
