"""login, logout and import: what lives in an agent's config volume."""

from typing import Annotated

import typer

from sandgate.cli import context, inside, output
from sandgate.cli.options import AgentName, AsJson, Which, Yes
from sandgate.cli.output import console, say
from sandgate.credentials import keys
from sandgate.errors import SandboxError, SandgateError, UsageError
from sandgate.home import Home
from sandgate.sandbox import access, agents, entry, personal, spec, transfer
from sandgate.sandbox.endpoint import discover, endpoint_of
from sandgate.sandbox.engine import Engine, Refused
from sandgate.text import count
from sandgate.workspace import model


def login_command(
    ctx: typer.Context,
    name: AgentName,
    device: Annotated[bool, typer.Option("--device", help="Use a code, not a callback.")] = False,
    workspace: Which = None,
) -> None:
    """Run the agent's own login. It lasts across workspaces, for this profile.

    Unlike a brokered key, a login can be read inside the sandbox.

    Example: sandgate login codex
    """
    loaded = context.settings_for(context.project())
    agent = agents.get(loaded.settings, name)
    if not agent.login:
        raise UsageError(f"{name} has no login command", f"set agents.{name}.login")
    ws = context.current_or_new(workspace)
    if brokered := keys.named(ws.home, loaded.settings).keys() & set(agent.keys):
        console.note(f"while the key '{brokered.pop()}' is named, {name} uses it and not a login")
    with entry.enter(ws, console, name, loaded=loaded) as session:
        if agent.callback and not device:
            try:
                session.ask("callback", port=agent.callback)
            except SandboxError:
                console.note(f"port {agent.callback} is busy on this machine, so this uses a code")
                device = True
        say(f"Logging {name} in, for the profile '{loaded.settings.profile}'.")
        argv = [*(agent.device_login if device else agent.login), *ctx.obj]
        raise typer.Exit(inside.run_to_end(session, argv, {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": ""}))


def logout_command(
    name: AgentName,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also delete its settings and history.")
    ] = False,
    workspace: Which = None,
) -> None:
    """Delete an agent's login, for this profile.

    Example: sandgate logout claude --purge
    """
    home, loaded = Home.find(), context.settings_for(context.project())
    agent, profile = agents.get(loaded.settings, name), loaded.settings.profile
    if purge:
        ws = model.find(home, context.here(), workspace)
        try:
            engine = Engine(endpoint_of(ws) if ws else discover(home))
            for known in model.every(home):
                access.settle(known)
            engine.remove_volume(spec.agent_volume(home.owner, name, profile).name)
        except Refused:
            raise SandgateError(
                f"a sandbox is using {name}'s volume", "run `sandgate stop --all`"
            ) from None
        say(f"Emptied {name}'s volume for the profile '{profile}'.")
        return
    if not agent.credentials:
        raise UsageError(f"Sandgate does not know where {name} keeps its login", "use --purge")
    with entry.enter(context.current_or_new(workspace), console, name, loaded=loaded) as session:
        result = session.control.run(
            ["rm", "-f", *(f"/agent/{file}" for file in agent.credentials)]
        )
    if result.code:
        raise SandgateError(f"cannot delete the login: {result.message}", "use --purge")
    say(f"Logged {name} out of the profile '{profile}'.")


def import_command(
    name: AgentName, yes: Yes = False, workspace: Which = None, as_json: AsJson = False
) -> None:
    """Copy your own instructions, skills and commands into an agent's volume.

    It lists them first. Settings files and credentials are never copied.

    Example: sandgate import claude
    """
    loaded = context.settings_for(context.project())
    agent = agents.get(loaded.settings, name)
    found = personal.find(agent)
    for path in found.files:
        say(f"  ~/{path}")
    for path, reason in found.left_out.items():
        console.note(f"leaving ~/{path} out: {reason}")
    if found.files:
        output.confirm(
            f"Copy {count(len(found.files), 'file')}, replacing any of those names?", yes=yes
        )
        with entry.enter(
            context.current_or_new(workspace), console, name, loaded=loaded
        ) as session:
            transfer.send(session.control, "/agent", found.files)
    if as_json:
        output.show_json({"copied": list(found.files), "left_out": found.left_out})
    say(f"Copied {count(len(found.files), 'file')} for {name}.")
