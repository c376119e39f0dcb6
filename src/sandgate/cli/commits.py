"""pull, undo and reset."""

from contextlib import nullcontext
from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, Yes, not_empty
from sandgate.cli.output import console, say
from sandgate.git import objects
from sandgate.sandbox import access, entry
from sandgate.text import count
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync.state import SyncState
from sandgate.workspace.transfer import pull, reset, undo


def _prepare(ws: Workspace) -> None:
    """Before anything more enters the sandbox, `hide` must be in force."""
    entry.fetch_unsynced(ws, console)
    hide = context.settings_for(ws.original).settings.hide
    if TransferHistory(ws).hide != list(hide):
        from sandgate.workspace.lifecycle import rebuild

        entry.look_inside(ws, console)
        with access.starting(ws), access.locked(ws) as runner:
            rebuild.apply_hide(ws, hide, console, running=bool(runner))


def pull_command(
    workspace: Which = None,
    branch: Annotated[
        str | None,
        typer.Option(
            help="Make this the base branch, and move the work onto it.", callback=not_empty
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring the original's new commits into the sandbox, running or not.

    Example: agent-pull
    """
    from sandgate.home import Home
    from sandgate.workspace import model
    from sandgate.workspace.lifecycle.create import Recipe

    if not model.locate(Home.find(), context.here())[0]:
        made = context.make(
            context.here(), Recipe(workspace or model.DEFAULT, branch), needs_engine=False
        )
        say(f"Made the sandbox clone {context.short(made.clone)}")
    ws = context.current(workspace)
    _prepare(ws)
    with access.locked(ws, console) as runner:
        if branch and branch != ws.base:
            ws = pull.rebase_onto(ws, branch)
            console.note(f"the base branch is now {branch}: pull reads it, and push lands on it")
        try:
            pulled = pull.pull(ws, runner, console)
        finally:
            for notice in SyncState(ws).take_notices():
                console.warn(notice)
    if as_json:
        output.show_json(pulled._asdict() | {"base": ws.base})
    if pulled.how == "up-to-date":
        say(f"The sandbox is up to date with {ws.base}.")
    else:
        say(f"Pulled {count(pulled.commits, 'commit')} from {ws.base} ({pulled.how}).")


def undo_command(workspace: Which = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Reverse this workspace's last push, unless that would lose later work.

    Example: sandgate undo --yes
    """
    from sandgate.cli.summary import commit_lines

    ws = context.current(workspace)
    original = Original.of(ws)
    with access.locked(ws, console), original.changing(ws.home):
        push = undo.last_push(ws, original)
    git = TransferHistory(ws).with_archive(original)
    commits = objects.commits(git, [push.after], filter(None, [push.start]))
    say(f"Undo takes this out of {'the index' if push.staged else push.branch}:")
    say(commit_lines(commits), "  ")
    output.confirm("Undo the push?", yes=yes)
    with access.locked(ws, console):
        kept = undo.undo(ws, original, push)
    if as_json:
        output.show_json({"branch": push.branch, "head": push.before, "kept": kept})
    say(f"Undone. The original keeps those commits as {kept}")


def reset_command(workspace: Which = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Return the sandbox to the original's state. What it drops is kept under a ref.

    Example: sandgate reset
    """
    ws = context.current(workspace)
    output.confirm(
        "Reset the sandbox? Its work is kept under a ref.", yes=yes or not output.can_ask()
    )
    _prepare(ws)
    entry.look_inside(ws, console)
    # A mirrored agent's files can be reached only while its sandbox runs.
    session = entry.enter(ws, console) if ws.reread().form == "mirrored" else None
    with session or nullcontext():
        with access.locked(ws, console) as runner:
            kept = reset.reset(ws, runner, console)
        if session:
            session.leave()
    if as_json:
        output.show_json({"head": ws.git.resolve("HEAD"), "kept": kept})
    say(f"The sandbox now matches {ws.base}.")
    if kept:
        say(f"To get the dropped work back, run in the sandbox clone: git merge {kept}")
