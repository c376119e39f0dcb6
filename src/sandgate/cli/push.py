"""push: the preview, the consent, and the landing."""

from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, Yes, not_empty
from sandgate.cli.output import console, say
from sandgate.cli.summary import commit_json, commit_lines
from sandgate.errors import SandgateError, UsageError
from sandgate.git.commands import HostGit
from sandgate.git.refs import HEADS
from sandgate.records import Json
from sandgate.sandbox import access, entry
from sandgate.text import count, printable, some
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import status, unpushed, unsaved
from sandgate.workspace.review.preview import FileStat
from sandgate.workspace.sync.syncing import open_agent_repo, require_settled, sync
from sandgate.workspace.transfer import push
from sandgate.workspace.transfer.push import Proposal, Request

_MOST_FILES = 40
_ATTEMPTS = 10


def stat_lines(stat: list[FileStat], most: int | None = None) -> list[str]:
    shown = stat[:most]
    width = min(56, max((len(printable(file.path)) for file in shown), default=0))
    lines = [
        f"{printable(file.path):<{width}} | "
        + ("binary" if file.added is None else f"+{file.added} -{file.removed}")
        for file in shown
    ]
    if len(shown) < len(stat):
        lines.append(f"and {len(stat) - len(shown):,} more; `sandgate diff --stat` lists them")
    added, removed = (sum(file[n] or 0 for file in stat) for n in (1, 2))  # type: ignore[misc]
    return [*lines, f"{count(len(stat), 'file')} changed, +{added:,} -{removed:,}"]


def _preview(proposal: Proposal, original: Original) -> None:
    landing = proposal.push
    how = "staged, not committed" if landing.staged else proposal.how
    how = how if landing.before or proposal.checked_out else f"a new branch, {how}"
    where = f"{landing.branch} in {context.short(original.path)}"
    say(f"{count(len(proposal.commits), 'commit')} for {where} ({how})", style="bold")
    say(commit_lines(proposal.commits, 50), "  ")
    say()
    say("\n".join(stat_lines(proposal.stat, _MOST_FILES)), "  ")
    if proposal.findings:
        say()
        say("Flagged: read these before you accept them", style="yellow")
        for finding in proposal.findings:
            say(f"{printable(finding.path)}: {printable(finding.reason)}", "  ! ", "yellow")
    say()
    if not proposal.checked_out:
        current = original.branch()
        has = f"has {current} checked out" if current else "is on a detached HEAD"
        console.note(f"the original {has}, which stays as it is; the work goes to {landing.branch}")


def _record(proposal: Proposal | None, dirty: list[str], *, landed: bool) -> Json:
    if not proposal:
        empty: Json = {"commits": [], "files": [], "flags": []}
        return {
            "landed": False,
            "how": "nothing",
            "branch": None,
            "head": None,
            **empty,
            "uncommitted": dirty,
        }
    return {
        "landed": landed,
        "how": proposal.how,
        "branch": proposal.push.branch,
        "head": proposal.push.after,
        "commits": [commit_json(commit) for commit in proposal.commits],
        "files": [file._asdict() for file in proposal.stat],
        "flags": [finding._asdict() for finding in proposal.findings],
        "uncommitted": dirty,
    }


def _settle(
    ws: Workspace, message: str | None, *, commit_all: bool
) -> tuple[str | None, list[str]]:
    """The commit to push, and the paths that stay behind."""
    with access.locked(ws, console) as runner:
        repo = sync(ws, runner, thorough=True)
        require_settled(repo, "push")
        if commit_all:
            if kept := push.commit_uncommitted(
                repo, f"{message or 'Commit the remaining changes'}\n"
            ):
                console.note(f"what was only staged is kept in the sandbox clone as {kept}")
            repo = sync(ws, runner, thorough=True)
        head, work = require_settled(repo, "push").commit, unsaved.find(repo)
        for warning in status.warnings(repo, work):
            console.warn(warning)
    if work.files:
        advice = (
            "--commit-all cannot commit them" if commit_all else "--commit-all commits them first"
        )
        console.warn(
            f"{count(len(work.files), 'uncommitted file')} will stay in the sandbox:"
            f" {some(work.files)}; {advice}"
        )
    return head, work.files


def _propose(
    ws: Workspace, original: Original, git: HostGit, request: Request, head: str | None
) -> Proposal | None:
    with access.locked(ws, console) as runner:
        if proposal := push.Proposer(ws, original, git, request).propose(head):
            return proposal
        for name, commits in list(unpushed.by_ref(open_agent_repo(ws, runner)).items())[:5]:
            console.note(
                f"{printable(name.removeprefix(HEADS))} has {count(len(commits), 'commit')} that"
                f" the original lacks; check it out in the clone, or use --pick {commits[0].id[:7]}"
            )
        return None


def _check_flags(ws: Workspace, proposal: Proposal, *, unread: bool) -> str:
    """Returns how many there are, in words. `unread` means that nobody will be asked about them."""
    flagged = count(len(proposal.findings), "flagged change") if proposal.findings else ""
    if flagged and unread:
        raise SandgateError(
            f"this push has {flagged}, which --yes alone does not pass",
            f"read them in `sandgate diff{ws.flag}`, then pass --yes --accept-flagged",
        )
    return flagged


def _run_check(ws: Workspace, git: HostGit, proposal: Proposal, command: str) -> None:
    from sandgate.sandbox import lifecycle

    say(f"Checking the result in a fresh sandbox: {command}")
    loaded = context.settings_for(ws.original)
    if code := lifecycle.check(ws, git, proposal.push.after, loaded, command, console):
        raise SandgateError(
            f"the check exited with {code}, so nothing landed", "have the agent fix it"
        )


def push_command(
    workspace: Which = None,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the preview.")] = False,
    squash: Annotated[bool, typer.Option("--squash", help="Land one commit.")] = False,
    message: Annotated[
        str | None, typer.Option("-m", "--message", help="For --squash or --commit-all.")
    ] = None,
    no_commit: Annotated[
        bool, typer.Option("--no-commit", help="Stage the changes for you to commit.")
    ] = False,
    branch: Annotated[
        str | None, typer.Option(help="Land on this branch, new or not.", callback=not_empty)
    ] = None,
    pick: Annotated[
        list[str] | None, typer.Option(metavar="REV", help="Only this commit or range. Repeatable.")
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="CMD", help="Land only if this passes in a fresh sandbox.", callback=not_empty
        ),
    ] = None,
    commit_all: Annotated[
        bool, typer.Option("--commit-all", help="First commit the sandbox's uncommitted files.")
    ] = False,
    accept_flagged: Annotated[
        bool, typer.Option("--accept-flagged", help="With --yes, let flagged changes land too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the sandbox's commits, ask, and move them into the original.

    \b
    Examples:
      agent-push
      agent-push --squash -m "Fix the login" --check "npm test"
      agent-push --branch agent/fix-login --yes
    """
    if message and not (squash or no_commit or commit_all):
        raise UsageError("-m has no commit to describe", "add --squash or --commit-all")
    if dry_run and commit_all:
        raise UsageError("--dry-run changes nothing, so it cannot commit", "see `sandgate diff`")
    ws = context.current(workspace)
    entry.fetch_unsynced(ws, console)
    original, landed = Original.of(ws), False
    request = Request(branch, squash, message, no_commit, pick or (), sign=not dry_run)
    if original.half_written and not dry_run:
        with original.changing(ws.home):
            console.note("an earlier push or undo was cut short; its files have been put back")
    head, dirty = _settle(ws, message, commit_all=commit_all)
    unread = not accept_flagged and not dry_run and (yes or not output.can_ask())
    with bridge(ws, original) as git:
        proposal = _propose(ws, original, git, request, head)
        try:
            # If another push lands first, the same commits are previewed again on top of it.
            for attempts_left in reversed(range(_ATTEMPTS)):
                if not proposal:
                    return say(
                        "Nothing to push: the original has had every commit of the sandbox's HEAD."
                    )
                _preview(proposal, original)
                if proposal.obstacle:
                    raise proposal.obstacle
                flagged = _check_flags(ws, proposal, unread=unread)
                if check:
                    _run_check(ws, git, proposal, check)
                if dry_run:
                    return say("A dry run: nothing landed.")
                output.confirm(f"Push, with {flagged}?" if flagged else "Push?", yes=yes)
                try:
                    with access.locked(ws, console):
                        push.land(ws, original, git, proposal)
                    break
                except push.OriginalMoved as error:
                    if not attempts_left:
                        raise
                    console.note(f"{error.cause}; this is the push as it now stands")
                proposal = _propose(ws, original, git, request, head)
            landed = True
        finally:
            if as_json:
                output.show_json(_record(proposal, dirty, landed=landed))
    assert proposal
    done = (
        "Staged in the original"
        if no_commit
        else f"Pushed: {proposal.push.branch} is at {proposal.push.after[:7]}"
    )
    return say(f"{done}. `sandgate undo{ws.flag}` reverses it.")
