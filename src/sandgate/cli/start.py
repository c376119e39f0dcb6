"""start: the main job."""

import os
import time
from typing import Annotated

import typer

from sandgate.cli import context, inside, output, summary
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.config.load import Loaded
from sandgate.config.schema import Source
from sandgate.credentials import keys
from sandgate.errors import SandgateError, UsageError
from sandgate.gateway.policy import rules
from sandgate.sandbox import access, agents, entry, terminal
from sandgate.sandbox.agents import Agent
from sandgate.sandbox.control import Session
from sandgate.text import count, some
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync.shared import status_paths
from sandgate.workspace.transfer import pull


def _offer_key(ws: Workspace, loaded: Loaded, agent: Agent, *, interactive: bool) -> None:
    """An exported key is never used unasked."""
    if keys.named(ws.home, loaded.settings).keys() & set(agent.keys):
        return
    for name in agent.keys:
        variable = keys.usual_variable(name)
        if not os.environ.get(variable):
            continue
        add = f"sandgate secret add {name} --from-env {variable}"
        if not interactive:
            console.note(f"{variable} is set but stays outside; to broker it: {add}")
        elif context.first_time(f"key {name}"):
            say(
                f"{variable} is set. Sandgate can broker it: the agent uses it, but cannot read it."
            )
            if output.ask("Broker this key, or log in with a subscription? [B/l]")[:1] in (
                "",
                "b",
                "y",
            ):
                keys.add(ws.home, name, Source(from_env=variable), {})
            else:
                say(f"Log in from the agent's screen, or with `sandgate login {agent.name}`.")
                say(f"To use the key later: {add}")
        return


def _catch_up(session: Session, original: Original) -> None:
    ws = session.ws
    try:
        if session.info["commands"] or not pull.is_behind(ws, original):
            return
        with access.locked(ws) as runner:
            pulled = pull.pull(ws, runner, console, only_if_trivial=True)
    except SandgateError as error:
        console.note(f"the sandbox has not caught up with the original: {error.cause}")
        return
    if pulled.how == "skipped":
        console.note(f"the original has moved too; `agent-pull{ws.flag}` joins the two")
    elif pulled.commits:
        say(f"Caught up with {ws.base}: {count(pulled.commits, 'commit')}.")


def _announce(session: Session, loaded: Loaded, agent: Agent, original: Original) -> None:
    ws, settings = session.ws, loaded.settings
    network = rules.gather(ws, loaded, (), ())
    presets = {
        "agent": f"{agent.name}'s own hosts",
        "packages": "package registries",
        "github": "GitHub",
        "open": "the whole public internet",
    }
    named = [e for e in network.policy.entries if e.action == "allow" and "preset" not in e.source]
    reach = [*map(presets.__getitem__, settings.network.presets), *(str(e.rule) for e in named)]
    brokered = [name for name, key in keys.named(ws.home, settings).items() if not key.revoked]
    mounts = [f"{context.short(m.source)}{' (writable)' * m.writable}" for m in settings.mounts]
    published = [
        f"{inner} at localhost:{outer}" for inner, outer in session.info["published"].items()
    ]
    behind = status_paths(original.git)
    rows = [
        ("Clone", context.short(ws.clone)),
        ("Network", some(reach, 8) or "none"),
        ("Keys", brokered and f"{some(brokered)} (added outside the sandbox)"),
        ("Forwards", some([f"{f.host}:{f.port}" for f in network.forwards.values()])),
        ("Services", some(list(settings.services))),
        ("Mounts", some(mounts)),
        ("Published", some(published)),
        ("Left behind", behind and f"{count(len(behind), 'uncommitted file')}: {some(behind)}"),
    ]
    output.fields(((label, str(text or "")) for label, text in rows), say)


def start_command(
    ctx: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="claude, codex, opencode, gemini...")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option("-p", "--prompt", help="Run headless on this prompt.")
    ] = None,
    detach: Annotated[bool, typer.Option("-d", "--detach", help="Return at once.")] = False,
    ask: Annotated[
        bool, typer.Option("--ask", help="Keep the agent's permission prompts.")
    ] = False,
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
    loaded = context.settings_for(context.project())
    agent = agents.get(loaded.settings, name)
    ws = context.current_or_new(workspace)
    if prompt is None and not detach and not ctx.obj and not terminal.interactive():
        raise UsageError(f"{agent.name}'s screen needs a terminal", "pass -p PROMPT, or --detach")
    _offer_key(ws, loaded, agent, interactive=output.can_ask())
    argv, original = agent.argv(prompt, ctx.obj, ask=ask), Original.of(ws)
    with entry.enter(ws, console, agent.name, loaded=loaded) as session:
        ws = session.ws
        _catch_up(session, original)
        _announce(session, loaded, agent, original)
        fields = {
            "agent": agent.name,
            "head": ws.git.resolve("HEAD"),
            "interactive": prompt is None,
        }
        if detach:
            screen = ["sh", "/opt/sandgate/detached.sh"] if prompt is None else []
            session.ask("begin", fields=fields, argv=[*screen, *argv])
            session.leave()
            say(
                f"{agent.name} is running. Next: `sandgate attach{ws.flag}`, `logs`, `wait` or `stop`."
            )
            if as_json:
                output.show_json({"workspace": ws.name, "agent": agent.name, "path": ws.clone})
            return
        started = time.time()
        session.ask("begin", fields=fields, argv=None)
        code = terminal.run(session, argv, headless=prompt is not None, stdout=2 if as_json else 1)
        outcome = session.leave(code)
    code = inside.explain(outcome, code)
    run = fields | outcome | {"exit_code": code, "started": started, "finished": time.time()}
    summary.show(ws, run, as_json=as_json)
    raise typer.Exit(code)
