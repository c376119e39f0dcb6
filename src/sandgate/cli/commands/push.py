"""push and undo: the preview, the consent, and the result."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Which, Yes, context, not_empty
from sandgate.cli.output import console, say
from sandgate.cli.show_commits import commit_json, commit_lines, stat_lines
from sandgate.errors import UsageError
from sandgate.git.objects import Commit
from sandgate.operations.commits.push import Options, Outcome, push
from sandgate.operations.commits.undo import undo
from sandgate.paths import abbreviated
from sandgate.serialization import Json
from sandgate.text import count, printable
from sandgate.workspace.original import Original
from sandgate.workspace.transfer.push import Proposal, Request
from sandgate.workspace.uptake import Push

_MOST_FILES = 40


def _as_json(outcome: Outcome) -> Json:
    found: Json = {
        "landed": outcome.landed,
        "how": "nothing",
        "branch": None,
        "head": None,
        "commits": [],
        "files": [],
        "flags": [],
        "uncommitted": outcome.uncommitted,
    }
    proposal = outcome.proposal
    if proposal:
        found["how"] = proposal.how
        found["branch"] = proposal.push.branch
        found["head"] = proposal.push.after
        found["commits"] = [commit_json(commit) for commit in proposal.commits]
        found["files"] = [file._asdict() for file in proposal.stat]
        found["flags"] = [finding._asdict() for finding in proposal.findings]
    return found


class _Terminal:
    """The reviewer of a push."""

    def __init__(self, *, yes: bool, as_json: bool) -> None:
        self._yes = yes
        self._as_json = as_json

    def preview(self, proposal: Proposal, original: Original) -> None:
        landing = proposal.push
        how = "staged, not committed" if landing.staged else proposal.how
        if not landing.before and not proposal.checked_out:
            how = f"a new branch, {how}"
        where = f"{landing.branch} in {abbreviated(original.path)}"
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
            console.note(
                f"the original {has}, which stays as it is; the work goes to {landing.branch}"
            )

    def confirm(self, proposal: Proposal) -> None:
        flagged = count(len(proposal.findings), "flagged change")
        output.confirm(f"Push, with {flagged}?" if proposal.findings else "Push?", yes=self._yes)

    def conclude(self, outcome: Outcome) -> None:
        if self._as_json:
            output.show_json(_as_json(outcome))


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
    nobody_is_asked = yes or not output.can_ask()
    options = Options(
        Request(branch, squash, message, no_commit, pick or (), sign=not dry_run),
        commit_all=commit_all,
        dry_run=dry_run,
        check=check,
        refuse_flagged=nobody_is_asked and not accept_flagged and not dry_run,
    )
    here = context()
    ws = here.workspace(workspace)
    outcome = push(here, ws, options, _Terminal(yes=yes, as_json=as_json))
    reverse = f"`sandgate undo{ws.flag}` reverses it."
    if not outcome.proposal:
        say("Nothing to push: the original has had every commit of the sandbox's HEAD.")
    elif dry_run:
        say("A dry run: nothing landed.")
    elif no_commit:
        say(f"Staged in the original. {reverse}")
    else:
        landing = outcome.proposal.push
        say(f"Pushed: {landing.branch} is at {landing.after[:7]}. {reverse}")


def undo_command(workspace: Which = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Reverse this workspace's last push, unless that would lose later work.

    Example: sandgate undo --yes
    """

    def confirm(landed: Push, commits: list[Commit]) -> None:
        say(f"Undo takes this out of {'the index' if landed.staged else landed.branch}:")
        say(commit_lines(commits), "  ")
        output.confirm("Undo the push?", yes=yes)

    here = context()
    undone = undo(here, here.workspace(workspace), confirm)
    if as_json:
        output.show_json(undone)
    say(f"Undone. The original keeps those commits as {undone.kept}")
