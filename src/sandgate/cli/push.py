"""push: the preview, the consent, and the landing."""

from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, Yes
from sandgate.cli.output import console, say
from sandgate.cli.summary import commit_json, commit_lines
from sandgate.errors import SandgateError, UsageError
from sandgate.records import Json
from sandgate.sandbox import access, entry
from sandgate.text import count, printable, some
from sandgate.workspace import losses, push, standing
from sandgate.workspace.git import HostGit
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.push import Proposal, Request
from sandgate.workspace.refs import HEADS
from sandgate.workspace.review import FileStat
from sandgate.workspace.sync import require_settled, sync

_MOST_FILES = 40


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


def _propose(
    ws: Workspace, original: Original, git: HostGit, request: Request, *, commit_all: bool
) -> tuple[Proposal | None, list[str]]:
    with access.locked(ws) as runner:
        side = sync(ws, runner)
        require_settled(side, "push")
        if commit_all and side.dirty():
            push.commit_uncommitted(side, f"{request.message or 'Commit the remaining changes'}\n")
            side = sync(ws, runner)
        head, dirty = require_settled(side, "push").commit, side.dirty()
        for warning in standing.warnings(side):
            console.warn(warning)
        if dirty:
            console.warn(
                f"{count(len(dirty), 'uncommitted file')} will stay in the sandbox: {some(dirty)};"
                " --commit-all commits them first"
            )
        if not (proposal := push.Proposer(ws, original, git, request).propose(head)):
            for name, commits in list(losses.unpushed(side).items())[:5]:
                console.note(
                    f"{printable(name.removeprefix(HEADS))} has {count(len(commits), 'commit')} that"
                    f" the original lacks; check it out in the clone, or use --pick {commits[0].id[:7]}"
                )
        return proposal, dirty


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
    branch: Annotated[str | None, typer.Option(help="Land on this branch, new or not.")] = None,
    pick: Annotated[
        list[str] | None, typer.Option(metavar="REV", help="Only this commit or range. Repeatable.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="CMD", help="Land only if this passes in a fresh sandbox.")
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
    with bridge(ws, original) as git:
        proposal, dirty = _propose(ws, original, git, request, commit_all=commit_all)
        try:
            if not proposal:
                return say(
                    "Nothing to push: the original has had every commit of the sandbox's HEAD."
                )
            _preview(proposal, original)
            if proposal.obstacle:
                raise proposal.obstacle
            flagged = count(len(proposal.findings), "flagged change") if proposal.findings else ""
            if flagged and not accept_flagged and not dry_run and (yes or not output.can_ask()):
                raise SandgateError(
                    f"this push has {flagged}, which --yes alone does not pass",
                    f"read them in `sandgate diff{ws.flag}`, then pass --yes --accept-flagged",
                )
            if check:
                _run_check(ws, git, proposal, check)
            if dry_run:
                return say("A dry run: nothing landed.")
            output.confirm(f"Push, with {flagged}?" if flagged else "Push?", yes=yes)
            with ws.lock():
                push.land(ws, original, git, proposal)
            landed = True
        finally:
            if as_json:
                output.show_json(_record(proposal, dirty, landed=landed))
    done = (
        "Staged in the original"
        if no_commit
        else f"Pushed: {proposal.push.branch} is at {proposal.push.after[:7]}"
    )
    return say(f"{done}. `sandgate undo{ws.flag}` reverses it.")
