"""Chooses the agent, the workspace and the key for a start."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec import Struct, structs

from sandgate.agents import models, registry
from sandgate.agents.base import Agent, Model
from sandgate.base.errors import PolicyRefusal, SandgateError, UsageError
from sandgate.base.paths import abbreviated
from sandgate.base.text import variable_name
from sandgate.config.added_keys import AddedKey
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import keys
from sandgate.operations.context import Context
from sandgate.operations.running import model_choice
from sandgate.operations.workspaces.locate import find_or_make
from sandgate.sandbox.protocol import runs
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.workspace.model import Workspace


class ChosenAgent(Struct, frozen=True):
    """Which agent is to run, and where."""

    ws: Workspace
    loaded: LoadedSettings
    agent: Agent
    resumed: AgentRun | None = None  # The earlier run whose conversation the agent continues.
    provider: str = ""  # These two outrank the settings, unless they are empty.
    model: str = ""

    @property
    def settings(self) -> Settings:
        return models.overridden(self.loaded.settings, self.provider, self.model)


class ExportedKey(Struct, frozen=True):
    name: str
    variable: str

    @property
    def add_command(self) -> str:
        return f"sandgate secret add {self.name} --from-env {self.variable}"

    @property
    def how_to_broker(self) -> str:
        return f"{self.variable} is set but stays outside; to broker it: {self.add_command}"


def require_resumable(agent: Agent) -> None:
    if not agent.resume:
        raise UsageError(
            f"Sandgate does not know how {agent.name} resumes a conversation",
            f"set agents.{agent.name}.resume to the arguments for that",
        )


def continuing(ws: Workspace, loaded: LoadedSettings, agent: Agent, run: AgentRun) -> ChosenAgent:
    """The agent as it ran. A key that has been added since must not take its conversation over."""
    choice = ChosenAgent(ws, loaded, agent, run, run.provider, run.model)
    named = keys.all_keys(ws.home, loaded.settings)
    if choice.settings.provider or run.model_key not in named:
        return choice
    usual = models.choose_if_possible(agent, named, choice.settings).key
    return (
        choice if usual == named[run.model_key] else structs.replace(choice, provider=run.model_key)
    )


def _choose_last(
    context: Context, agent: str | None, workspace: str | None, provider: str, model: str
) -> ChosenAgent:
    ws = context.find(workspace)
    run = runs.resumable(ws.paths) if ws else None
    if not ws or not run:
        raise SandgateError("no agent has run in this workspace", "leave --continue out")
    loaded = context.settings_for(ws)
    found = registry.get(loaded.settings, agent or run.agent)
    require_resumable(found)
    if found.name != run.agent or provider not in ("", run.provider, run.model_key):
        return ChosenAgent(ws, loaded, found, run, provider, model)
    same = continuing(ws, loaded, found, run)
    return structs.replace(same, provider=provider or same.provider, model=model or same.model)


def choose(
    context: Context,
    agent: str | None,
    workspace: str | None,
    branch: str | None,
    *,
    resume: bool,
    provider: str = "",
    model: str = "",
) -> ChosenAgent:
    """Choose the agent and its workspace. If the workspace has to be made, `branch` is its base."""
    if resume:
        return _choose_last(context, agent, workspace, provider, model)
    ws = context.find(workspace)
    loaded = context.settings_for(ws) if ws else context.settings()
    found = registry.get(loaded.settings, agent)
    if provider:  # A slip of the pen must not cost a new workspace.
        model_choice.require_permitted(context.home, loaded.settings, provider, model)
        models.require_provider_fits(found, keys.all_keys(context.home, loaded.settings), provider)
    if ws and {*loaded.members} - {str(each.original) for each in ws.read_members()}:
        from sandgate.operations.workspaces.init import with_members  # It is slow to load.

        ws = with_members(context, ws)
    ws = ws or find_or_make(context, workspace, branch)
    return ChosenAgent(ws, loaded, found, None, provider, model)


def exported_key(choice: ChosenAgent) -> ExportedKey | None:
    """Find an API key for the agent in the user's environment variables.

    Returns None if the agent already has a key from the settings or from `secret add`.
    """
    settings, agent = choice.settings, choice.agent
    wanted = [name for name in agent.keys if settings.provider in (None, name)]
    if keys.all_keys(choice.ws.home, settings).keys() & set(wanted):
        return None
    for name in wanted:
        try:
            keys.require_permitted(choice.ws.home, settings, name)
        except PolicyRefusal:
            continue
        variable, provider = variable_name(name, "API_KEY"), keys.BUILT_IN.get(name)
        # Many people export OpenRouter's key for other programs, so it is offered only if named.
        is_likely = name != "openrouter" or settings.provider
        if provider and not provider.default_source and is_likely and os.environ.get(variable):
            return ExportedKey(name, variable)
    return None


def add_exported_key(context: Context, key: ExportedKey) -> None:
    keys.add(context.home, key.name, AddedKey((key.variable, (), None), may_be_built_in=True))


def _require_members_provider(choice: ChosenAgent) -> None:
    """A member's code must not go to another provider than its settings name, unless by a flag."""
    for folder, member in () if choice.provider else choice.loaded.members.items():
        if member.provider not in (None, choice.settings.provider):
            raise UsageError(
                f"{abbreviated(Path(folder))} is set to use the provider '{member.provider}'",
                f"pass --provider, or set `provider: {member.provider}` in this project too",
            )


def settle_model(context: Context, choice: ChosenAgent) -> Model:
    """Raises if the agent cannot work with its provider and model."""
    settings = choice.loaded.settings
    _require_members_provider(choice)
    return model_choice.settle(context.home, settings, choice.agent, choice.provider, choice.model)
