"""start: the main job."""

from __future__ import annotations

from typing import Annotated

import typer

from sandgate.cli import output
from sandgate.cli.options import AsJson, Here, Which, agent_names, context
from sandgate.cli.output import console, say
from sandgate.cli.show_run import sum_up_and_exit
from sandgate.errors import UsageError
from sandgate.launcher import terminal
from sandgate.operations.context import Context
from sandgate.operations.sandbox import start
from sandgate.operations.sandbox.start import Choice, Surroundings
from sandgate.paths import abbreviated
from sandgate.text import count, printable, some


def _offer_key(caller: Context, choice: Choice) -> None:
    """An exported key is never used unasked."""
    key = start.exported_key(choice)
    if not key:
        return
    add = f"sandgate secret add {key.name} --from-env {key.variable}"
    if not output.can_ask():
        console.note(f"{key.variable} is set but stays outside; to broker it: {add}")
    elif caller.is_first_time(f"key {key.name}"):
        say(
            f"{key.variable} is set. Sandgate can broker it: the agent uses it, but cannot read it."
        )
        answer = output.ask("Broker this key, or log in with a subscription? [B/l]")
        if answer[:1] in ("", "b", "y"):
            start.broker(caller, key)
        else:
            say(f"Log in from the agent's screen, or with `sandgate login {choice.agent.name}`.")
            say(f"To use the key later: {add}")


def _announce(choice: Choice, given: Surroundings) -> None:
    settings, behind = given.settings, given.left_behind
    presets = {
        "agent": f"{choice.agent.name}'s own hosts",
        "packages": "package registries",
        "github": "GitHub",
        "open": "the whole public internet",
    }
    reach = [presets[name] for name in settings.network.presets] + [*map(str, given.allowed)]
    mounts = [
        abbreviated(mount.source) + (" (writable)" if mount.writable else "")
        for mount in settings.mounts
    ]
    published = [f"{inner} at localhost:{outer}" for inner, outer in given.published.items()]
    rows = [
        ("Clone", abbreviated(choice.ws.clone)),
        ("Folder", printable(given.folder)),
        ("Tools", printable(", ".join(given.tools))),
        ("Network", some(reach, 8) or "none"),
        ("Keys", f"{some(given.keys)} (added outside the sandbox)" if given.keys else ""),
        ("Forwards", some([f"{forward.host}:{forward.port}" for forward in given.forwards])),
        ("Services", some(list(settings.services))),
        ("Mounts", some(mounts)),
        ("Published", some(published)),
        (
            "Left behind",
            f"{count(len(behind), 'uncommitted file')}: {some(behind)}" if behind else "",
        ),
    ]
    output.fields(rows, say)


def start_command(
    ctx: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[AGENT]", help="claude, codex, opencode, gemini...", autocompletion=agent_names
        ),
    ] = None,
    prompt: Annotated[
        str | None, typer.Option("-p", "--prompt", help="Run headless on this prompt.")
    ] = None,
    detach: Annotated[bool, typer.Option("-d", "--detach", help="Return at once.")] = False,
    ask: Annotated[
        bool, typer.Option("--ask", help="Keep the agent's permission prompts.")
    ] = False,
    here: Here = None,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent in the sandbox. Arguments after -- go to the agent.

    \b
    Examples:
      agent-start claude
      agent-start claude -- --continue
      agent-start -w fix-login codex -p "Fix the login test" --detach
    """
    caller = context()
    choice = start.choose(caller, name, workspace)
    ws, agent = choice.ws, choice.agent.name
    if prompt is None and not detach and not ctx.obj and not terminal.interactive():
        raise UsageError(f"{agent}'s screen needs a terminal", "pass -p PROMPT, or --detach")
    _offer_key(caller, choice)
    task = start.Task(
        prompt=prompt, extra=ctx.obj, ask=ask, detach=detach, here=here, stdout=2 if as_json else 1
    )
    run = start.start(caller, choice, task, lambda given: _announce(choice, given))
    if run:
        sum_up_and_exit(ws, run, as_json=as_json)
    say(f"{agent} is running. Next: `sandgate attach{ws.flag}`, `logs`, `wait` or `stop`.")
    if as_json:
        output.show_json({"workspace": ws.name, "agent": agent, "path": ws.clone})
