"""The questions that `start` and `race` ask before they run an agent.

Without a terminal, each question becomes a message that names the command to run instead.
"""

from __future__ import annotations

from msgspec import structs

from sandgate.base.errors import SandgateError
from sandgate.base.text import count
from sandgate.cli import first_start, output
from sandgate.cli.output import console, say
from sandgate.cli.show_approval import show_change
from sandgate.operations import settings
from sandgate.operations.commits import base
from sandgate.operations.context import Context
from sandgate.operations.running import choosing, start
from sandgate.operations.running.choosing import ChosenAgent
from sandgate.operations.settings import Approval
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.workspace.model import DEFAULT, Workspace


def offer_trust(caller: Context, *, yes: bool) -> None:
    """Show any change to the project's trusted settings, and ask whether to trust it.

    A project that has no settings gets a proposal.

    --yes never trusts a change, because the user typed it before seeing the change.
    """

    def agrees(approval: Approval) -> bool:
        show_change(approval)
        return output.can_ask() and not yes and output.agrees("Trust it?", usually=False)

    console.asks_nothing = yes
    settings.review_change(caller, agrees)
    first_start.offer_settings(caller)


def offer_fixtures(caller: Context, choice: ChosenAgent) -> ChosenAgent:
    """Ask about the hidden files of a workspace that was made while nobody could be asked."""
    if console.can_ask():
        for each in choice.ws.repositories():
            start.ask_about_hidden(caller, each)
        ws = choice.ws.reread()
        return structs.replace(choice, ws=ws, loaded=caller.settings_for(ws))
    return choice


def offer_attach(ws: Workspace, run: AgentRun, *, may_attach: bool, yes: bool) -> bool:
    still_running = f"{run.agent} is still running in this workspace"
    if may_attach and run.awaits_attach and output.can_ask():
        return yes or output.agrees(f"{still_running}. Attach to it?", usually=True)
    if run.in_editor:
        console.note(f"{still_running}, in your editor")
    elif run.interactive or run.detached:
        console.note(f"{still_running}; `sandgate attach{ws.flag}` joins it")
    return False


def offer_branch(caller: Context, ws: Workspace, *, is_new_task: bool, yes: bool) -> str | None:
    """Offer to move the workspace to the branch that the original has checked out.

    Returns the new base branch, or None if the workspace stays on its base.
    """
    drift = base.drift(ws)
    if not drift:
        return None
    if yes and drift.current:
        return drift.current
    if not drift.current or not output.can_ask():
        program = "agent-pull" if ws.lead else "agent-start"
        command = f"{program}{ws.flag} --branch {drift.current or 'BRANCH'}"
        if is_new_task and ws.lead_name == DEFAULT:
            stay = "" if drift.is_deleted else f", and `--branch {drift.base}` keeps it where it is"
            stay = f", or check {drift.base} out there" if ws.lead and stay else stay
            raise SandgateError(drift.summary, f"`{command}` moves it{stay}")
        console.warn(ws.named(f"{drift.summary}; `{command}` moves it"))
        return None
    unpushed = base.count_unpushed(caller, ws)
    along = f", with its {count(unpushed, 'unpushed commit')}" if unpushed else ""
    summary = ws.named(drift.summary)
    say(f"{summary[0].upper()}{summary[1:]}.")
    usually = drift.is_deleted or not unpushed
    moves = output.agrees(f"Move it to {drift.current}{along}?", usually=usually)
    return drift.current if moves else None


def offer_key(caller: Context, choice: ChosenAgent, *, yes: bool) -> None:
    """Offer to broker a key from the user's environment, which is never used without consent."""
    key = choosing.exported_key(choice)
    if not key:
        return
    if not yes and not output.can_ask():
        console.note(key.how_to_broker)
    elif caller.is_first_time(f"key {key.name}"):
        say(
            f"{key.variable} is set. Sandgate can broker it: the agent uses it, but cannot read it."
        )
        answer = "" if yes else output.ask("Broker this key, or log in with a subscription? [B/l]")
        if answer[:1] in ("", "b", "y"):
            choosing.add_exported_key(caller, key)
        else:
            say(f"Log in from the agent's screen, or with `sandgate login {choice.agent.name}`.")
            say(f"To use the key later: {key.add_command}")
