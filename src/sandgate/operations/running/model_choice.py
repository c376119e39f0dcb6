"""Settles `--provider` and `--model` before an agent starts."""

from __future__ import annotations

from sandgate.agents import models
from sandgate.agents.base import Agent, Model
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import Home
from sandgate.base.text import list_briefly
from sandgate.config import schema
from sandgate.config.policy import ceilings
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import keys, sources
from sandgate.gateway.credentials.key import Key


def _only_model_of(key: Key, home: Home, settings: Settings) -> str:
    from sandgate.gateway.transport import probe  # It is slow to load.

    answer = probe.free_call(key, sources.read_key(key, home, settings), home, settings)
    offered = answer.models if answer else []
    if len(offered) == 1:
        try:
            return str(schema.MODEL.parse(offered[0]))
        except ValueError:
            pass
    choices = f": it has {list_briefly(offered, 10)}" if offered else ""
    raise UsageError(f"the server of '{key.name}' needs a model{choices}", "pass --model NAME")


def require_permitted(home: Home, settings: Settings, provider: str, model: str) -> None:
    flags = {"--provider": provider, "--model": model}
    what = " ".join(f"{flag} {value}" for flag, value in flags.items() if value)
    ceilings.require(settings, lambda each: ceilings.permits_choice(each, provider, model), what)
    chosen = provider or settings.provider
    if chosen and chosen != keys.LOGIN:
        keys.require_permitted(home, settings, chosen)


def settle(home: Home, settings: Settings, agent: Agent, provider: str, name: str) -> Model:
    """The agent's key and model under those two flags. Raises if they cannot work."""
    require_permitted(home, settings, provider, name)
    if name and not agent.takes_model:
        raise UsageError(
            f"Sandgate does not know how {agent.name} is told a model",
            f"put ${{SANDGATE_MODEL}} in agents.{agent.name}.env, or pass its own option after --",
        )
    is_exempt = not agent.keys and not provider  # An agent from the settings that uses no key.
    if is_exempt:
        return Model(None, name or settings.model or "")
    settings = models.overridden(settings, provider, name)
    model = models.choose(agent, keys.all_keys(home, settings), settings)
    key = model.key
    if key and key.revoked and settings.provider:
        raise SandgateError(
            f"the key '{key.name}' is revoked", f"`sandgate secret add {key.name}` brings it back"
        )
    if key and key.built_in == "local" and not model.name and agent.takes_model:
        return Model(key, _only_model_of(key, home, settings), is_named=True)
    if key and not model.name and agent.needs_model(key):
        raise UsageError(f"{agent.name} needs a model for '{key.name}'", "pass --model NAME")
    return model
