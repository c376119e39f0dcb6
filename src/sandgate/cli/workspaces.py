"""init, recreate and rm."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, Yes, not_empty
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError, UsageError
from sandgate.home import Home
from sandgate.sandbox import access
from sandgate.text import count, some
from sandgate.workspace import model, moved
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.lifecycle.create import Recipe
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.review import unpushed, unsaved
from sandgate.workspace.sync.shared import status_paths
from sandgate.workspace.sync.syncing import sync

DiscardWork = Annotated[
    bool, typer.Option("--discard-work", help="Go ahead, even if work is lost.")
]


def _adopt(path: Path, source: Path, recipe: Recipe) -> Workspace:
    from sandgate.workspace.lifecycle import adopt, rebuild

    if (root := context.project(path)) and root.is_relative_to(source):
        raise UsageError("--adopt takes the agent's clone", "run it in your own repository")
    populate = functools.partial(adopt.populate_from, source)
    # Its commits sit on the true history, so they come in first, and are then put on snapshots.
    ws = context.make(path, recipe._replace(populate=populate), needs_engine=False, hide_later=True)
    with access.locked(ws):
        rebuild.apply_hide(
            ws, context.settings_for(ws.original).settings.hide, console, running=False
        )
    say(f"Copied the commits and files of {source}. It is unchanged; delete it when you like.")
    return ws


def _reunite(path: Path, clone: Path) -> Workspace | None:
    """If `clone` is the sandbox clone of a project that has gone, its workspaces become this one's."""
    home = Home.find()
    orphans = moved.orphans(home)
    if not (chosen := next((ws for ws in orphans if ws.clone == clone), None)):
        return None
    original = Original(context.project(path) or path)
    taken = {ws.name for ws in model.locate(home, path)[0]}
    if chosen.name in taken or not TransferHistory(chosen).is_about(original):
        return None  # Its work is copied instead, as any clone's is.
    for ws in orphans:
        if ws.original == chosen.original and ws.name not in taken:
            moved.relink(ws, original.path)
    say(f"The workspaces of {chosen.original} now belong to this repository.")
    return chosen.reread()


def init_command(
    path: Annotated[Path | None, typer.Argument(help="The repository. Default: this one.")] = None,
    workspace: Which = None,
    branch: Annotated[
        str | None, typer.Option(help="The base branch. Default: the current.", callback=not_empty)
    ] = None,
    depth: Annotated[int | None, typer.Option(min=1, help="Give only this much history.")] = None,
    adopt: Annotated[
        Path | None, typer.Option(metavar="CLONE", help="Take over a plain clone's work.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a workspace: a sandbox clone of one branch's committed work.

    \b
    Examples:
      sandgate init --branch main --depth 50
      sandgate init --adopt ~/git/sandboxes/project
    """
    where = context.arrive(path.resolve()) if path else context.here()
    if not where.is_dir():
        raise UsageError(f"{path} is not a folder", "give the path of your repository")
    recipe = Recipe(workspace or model.DEFAULT, branch, depth)
    if reunited := adopt and _reunite(where, adopt.resolve()):
        ws = reunited
    elif found := model.find(Home.find(), where, workspace):
        ws = found
        if adopt or depth or branch not in (None, ws.base):
            raise SandgateError(
                f"the workspace '{ws.name}' already exists", "make another with -w NAME"
            )
        say("The workspace already exists.")
    else:
        ws = (
            _adopt(where, adopt.resolve(), recipe)
            if adopt
            else context.make(where, recipe, needs_engine=False)
        )
        say(f"Made a {ws.form} workspace on {ws.base}. Next: `agent-start{ws.flag}`.")
        if behind := status_paths(Original.of(ws).git):
            console.note(f"{count(len(behind), 'uncommitted file')} stayed behind: {some(behind)}")
    if as_json:
        output.show_json({"name": ws.name, "path": ws.clone, "base": ws.base, "form": ws.form})
    else:
        print(ws.clone)


def recreate_command(
    workspace: Which = None, discard_work: DiscardWork = False, as_json: AsJson = False
) -> None:
    """Destroy all that the agent could write, and rebuild it from the settings.

    Commits and uncommitted files stay. The home, the agent's git dir and ignored files go. It also
    repairs a damaged sandbox or clone, and moves to the form and the engine that are now set.

    Example: sandgate recreate
    """
    from sandgate.sandbox import lifecycle

    ws = context.current(workspace)
    ws = lifecycle.recreate(ws, context.settings_for(ws.original), console, discard=discard_work)
    if as_json:
        output.show_json({"name": ws.name, "path": ws.clone, "form": ws.form})
    say(
        f"Recreated as a {ws.form} workspace. `sandgate logout AGENT --purge` also empties an agent's volume."
    )


def _losses(ws: Workspace) -> list[str]:
    try:
        with access.locked(ws, console) as runner:
            repo = sync(ws, runner, thorough=True)
            losses = unsaved.describe(unpushed.by_ref(repo), unsaved.find(repo))
            busy = runner and runner.ask("status").get("commands")
            return losses + (["whatever is running in the sandbox now"] if busy else [])
    except SandgateError as error:
        reason = "; ".join(filter(None, (error.cause, error.hint)))
        return [f"whatever it holds, which cannot be listed: {reason}"]


def rm_command(
    workspace: Which = None,
    discard_work: DiscardWork = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Remove a workspace: its clone, home and databases. Logins stay.

    It refuses while anything exists only there, or could not be read. `sandgate status` lists that.

    Example: sandgate rm -w fix-login --discard-work
    """
    from sandgate.sandbox import entry, lifecycle

    ws = context.current(workspace)
    if not discard_work:
        with suppress(SandgateError):  # The listing meets the same obstacle, and names it.
            entry.look_inside(ws, console)
    with access.starting(ws):
        if not (losses := _losses(ws)) and access.stop(ws):
            losses = _losses(ws)
        if losses:
            say(f"Removing '{ws.name}' loses:")
            for loss in losses:
                say(loss, "  - ")
            if not discard_work:
                raise SandgateError(
                    "the workspace holds work that the original lacks",
                    f"take it with `agent-push{ws.flag}`, deal with it in"
                    f" `sandgate shell{ws.flag}`, or pass --discard-work",
                )
            output.confirm("Discard it?", yes=yes or not output.can_ask())
        access.stop(ws)
        with access.locked(ws):
            lifecycle.remove(ws.reread(), console)
    if as_json:
        output.show_json({"removed": ws.name, "discarded": losses})
    say(f"Removed '{ws.name}'.")
