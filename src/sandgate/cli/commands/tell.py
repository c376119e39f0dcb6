"""`tell` and `review`: give the agent its next prompt, or comments on its work."""

from __future__ import annotations

import sys
from typing import Annotated, NoReturn

import typer

from sandgate.base.errors import UsageError
from sandgate.base.serialization import Json
from sandgate.base.text import count, first_line
from sandgate.cli import output, show_told
from sandgate.cli.options import AsJson, Detach, WorkspaceOption, context
from sandgate.cli.output import say
from sandgate.operations.context import Context
from sandgate.operations.steering import tell
from sandgate.operations.steering.tell import Delivery, Told


def _see_through(here: Context, told: Told, more: Json, *, detach: bool, as_json: bool) -> NoReturn:
    result = show_told.announce(told, waits=not detach)
    if not detach and told.delivery is not Delivery.TYPED:
        result |= show_told.follow(here, told, as_json=as_json)
    if as_json:
        output.show_json(result | more)
    raise typer.Exit(result.get("exit_code", 0))


def tell_command(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="The prompt, or - to read stdin.")
    ] = None,
    workspace: WorkspaceOption = None,
    detach: Detach = False,
    clear: Annotated[
        bool, typer.Option("--clear", help="Take back the prompts that it has not had yet.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give the agent its next prompt, in the same conversation.

    An agent that has ended is resumed. With no TEXT, this sends the prompts that were left unsent.

    \b
    Examples:
      sandgate tell "Add a test for the empty case"
      sandgate tell -w fix-login --detach "Also fix the logout"
    """
    if clear and words:
        raise UsageError("--clear takes no prompt", "run `sandgate tell` again afterwards")
    here = context()
    ws = here.workspace(workspace)
    if clear:
        dropped = tell.clear(ws)
        say(f"Took back {count(len(dropped), 'prompt')}.")
        if as_json:
            output.show_json({"cleared": dropped})
        elif dropped:
            output.result("\n\n".join(dropped))
        return
    text = " ".join(words) if words else None
    if text == "-":
        text = sys.stdin.buffer.read(2 * tell.MAX_BYTES).decode(errors="replace")
    told = tell.tell(here, ws, text, task=first_line(text or ""))
    try:
        _see_through(here, told, {}, detach=detach, as_json=as_json)
    except tell.NotTaken as error:
        error.add_hint(f"the prompt is kept, and `sandgate tell{ws.flag}` sends it")
        raise


def review_command(
    paths: Annotated[list[str] | None, typer.Argument(help="Only these files or folders.")] = None,
    workspace: WorkspaceOption = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Open the agent's diff in git's editor, and send it the comments that you add.

    A line that you add is a comment on the line above it.

    Example: sandgate review -w fix-login
    """
    from sandgate.operations.steering import review  # `tell` should not wait for it to load.

    here = context()
    ws = here.repository(workspace)
    done = review.review(here, ws, paths or [])
    comments = [
        {
            "path": spot.path or None,
            "line": spot.line or None,
            "commit": spot.commit or None,
            "text": text,
        }
        for spot, text in ((each.spot, each.text) for each in done.comments)
    ]
    if not done.told:
        say("No comments, so nothing was sent." if done.has_work else "No changes.")
        if as_json:
            output.show_json({"workspace": ws.name, "comments": []})
        return
    say(f"Your review has {count(len(comments), 'comment')}.")
    try:
        _see_through(here, done.told, {"comments": comments}, detach=detach, as_json=as_json)
    except tell.NotTaken as error:
        review.take_back(done)
        error.add_hint(review.comments_kept(ws))
        raise
