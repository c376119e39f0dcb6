"""`push` and `undo`: land a workspace's commits in the original, and reverse that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer
from msgspec import structs

from sandgate.base.errors import UsageError
from sandgate.base.serialization import Json
from sandgate.base.text import printable
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, Yes, context, not_empty, refuse_together
from sandgate.cli.output import say
from sandgate.cli.show_commits import commit_lines
from sandgate.cli.show_push import SentBack, Terminal, show_result
from sandgate.operations.commits.named_paths import named_paths
from sandgate.operations.commits.push import push
from sandgate.operations.commits.push_part import Options
from sandgate.operations.commits.undo import commits_of, undo
from sandgate.workspace.transfer.proposal import PushRequest
from sandgate.workspace.transfer.undo import Landed


def push_command(
    paths: Annotated[
        list[str] | None, typer.Argument(help="Land only these files or folders. The rest waits.")
    ] = None,
    workspace: WorkspaceOption = None,
    every: Annotated[
        bool, typer.Option("--all", help="Land each of the project's finished workspaces.")
    ] = False,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the preview.")] = False,
    squash: Annotated[bool, typer.Option("--squash", help="Land one commit.")] = False,
    rebase: Annotated[
        bool, typer.Option("--rebase", help="Land in a straight line, with no merge.")
    ] = False,
    pull_request: Annotated[
        bool, typer.Option("--pr", help="Land on a branch, and open or update its pull request.")
    ] = False,
    message: Annotated[
        str | None, typer.Option("-m", "--message", help="For --squash, --commit-all or --pr.")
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
    check_env: Annotated[
        bool, typer.Option("--check-env", help="Give the check `env_file` and `copy`.")
    ] = False,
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
      agent-push --pr
      agent-push src/login.py
      agent-push --all --check "npm test"
    """
    if message and not (squash or no_commit or commit_all or pull_request):
        raise UsageError("-m has no commit to describe", "add --squash or --commit-all")
    if check_env and not check:
        raise UsageError("--check-env has no check to apply to", "add --check CMD")
    refuse_together({"--rebase": rebase, "--squash": squash}, "a squash is straight already")
    refuse_together({"--rebase": rebase, "--no-commit": no_commit}, "choose one")
    refuse_together({"--pr": pull_request, "--no-commit": no_commit}, "choose one")
    refuse_together({"PATH": bool(paths), "--pick": bool(pick)}, "choose one")
    for_one = {
        "PATH": paths,
        "-w": workspace,
        "--pick": pick,
        "--no-commit": no_commit,
        "-m": message,
    }
    for name, value in (for_one | {"--pr --branch": pull_request and branch}).items():
        refuse_together({"--all": every, name: bool(value)}, "push that workspace by itself")
    options = Options(
        PushRequest(
            branch, squash, message, no_commit, pick or (), sign=not dry_run, rebase=rebase
        ),
        commit_all=commit_all,
        dry_run=dry_run,
        check=check,
        check_env=check_env,
        pull_request=pull_request,
        is_asked=output.can_ask() and not yes,
        accept_flagged=accept_flagged,
    )
    here = context()
    if every:
        from sandgate.cli.show_push_all import (
            push_every,  # One push should not wait for it to load.
        )

        raise typer.Exit(push_every(here, options, yes=yes, as_json=as_json))
    ws = here.repository(workspace)
    options = structs.replace(options, paths=named_paths(here, ws, paths or ()))
    try:
        outcome = push(here, ws, options, Terminal(here, ws, yes=yes, as_json=as_json))
    except SentBack as sent:
        say(f"{sent.cause.capitalize()}. {sent.hint}.")
        raise typer.Exit(1) from None
    show_result(outcome, ws.flag, dry_run=dry_run)


def undo_command(
    workspace: WorkspaceOption = None, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Reverse this workspace's last push, unless that would lose later work.

    Example: sandgate undo --yes
    """

    here = context()
    ws = here.repository(workspace)

    def whose(part: Landed) -> str:
        return printable(part.ws.original.name) if ws.members else "your repository"

    def confirm(parts: Sequence[Landed]) -> None:
        for part in parts:
            where = "the index" if part.push.staged else part.push.branch
            say(f"Undo takes this out of {where} in {whose(part)}:")
            say(commit_lines(commits_of(part)), "  ")
        output.confirm("Undo the push?", yes=yes)

    undone = undo(here, ws, confirm)
    result: Json = {"branch": None, "head": None, "kept": None}
    for each in undone:
        part = each.landed
        found = {"branch": part.push.branch, "head": part.push.before, "kept": each.kept}
        if part.ws.slug == ws.slug:
            result |= found
        else:
            result.setdefault("with", []).append({"project": part.ws.original.name, **found})
        keeper = whose(part) if ws.members else "Your repository"
        say(f"Undone. {keeper} keeps those commits as {each.kept}")
    if as_json:
        output.show_json(result)
