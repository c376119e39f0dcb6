"""Chooses the key and the model for an agent, and refuses a pair that cannot work. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from msgspec import structs

from sandgate.agents.base import Agent, Model
from sandgate.base.errors import UsageError
from sandgate.base.text import nearest
from sandgate.config.addresses import Rule
from sandgate.config.policy.ceilings import permits_choice
from sandgate.config.schema import Settings
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import LOGIN, METERED

_MAKERS = {
    "anthropic": r"claude|anthropic|^(opus|sonnet|haiku|fable)",
    "openai": r"gpt|openai|^o\d",
    "google": r"gemini",
}
_MAKERS_NAMES = {"anthropic": "Anthropic", "openai": "OpenAI", "google": "Google"}


def maker_of(model: str) -> str:
    """Empty if the name does not tell."""
    return next((maker for maker, sign in _MAKERS.items() if re.search(sign, model.lower())), "")


def overridden(settings: Settings, provider: str, model: str) -> Settings:
    """The settings under `--provider` and `--model`. Their `model` is only for their `provider`."""
    if not all(permits_choice(ceiling, provider, model) for ceiling in settings.ceilings):
        return settings  # The policy has changed since the run chose them.
    is_same = not provider or settings.provider in (None, provider)
    return structs.replace(
        settings,
        provider=provider or settings.provider,
        model=model or (settings.model if is_same else None),
    )


def _makers_through(agent: Agent, key: Key) -> Sequence[str]:
    """The makers whose models the agent can use with this key. Empty means any."""
    provider = METERED.get(key.built_in)
    # An upstream of the user's may be a gateway that offers other makers' models too.
    if provider and provider.maker and key.upstream == provider.upstream:
        return [provider.maker]
    return agent.makers.get(key.built_in, ())


def _fits(agent: Agent, key: Key, model: str) -> bool:
    makers = _makers_through(agent, key)
    return not makers or maker_of(model) in ("", *makers)


def require_provider_fits(agent: Agent, keys: Mapping[str, Key], provider: str) -> None:
    """Raises UsageError if the agent could not use the provider, even if it had a key."""
    if provider == LOGIN:
        return
    key = keys.get(provider)
    kind = key.meter if key else provider
    if kind not in METERED:
        names = dict.fromkeys([*METERED, *(name for name in keys if keys[name].meter), LOGIN])
        close = None if key else nearest(provider, names)
        raise UsageError(
            f"there is no model provider called '{provider}'",
            f"did you mean `{close}`?" if close else f"use one of {', '.join(names)}",
        )
    if not agent.can_use(provider, kind):
        choices = [*agent.keys, *([LOGIN] if agent.login else [])]
        raise UsageError(
            f"{agent.name} cannot use the provider '{provider}'",
            f"give --provider one of {', '.join(choices)}, or start another agent"
            if choices
            else f"name that key under agents.{agent.name}.keys",
        )


def _named_key(agent: Agent, keys: Mapping[str, Key], provider: str) -> Key:
    require_provider_fits(agent, keys, provider)
    if provider not in keys:
        raise UsageError(
            f"no key is named '{provider}'", f"add it with `sandgate secret add {provider}`"
        )
    return keys[provider]


def _usual_key(agent: Agent, keys: Mapping[str, Key], model: str) -> Key | None:
    """The first of the agent's keys that is named, and if possible one that offers the model."""
    named = [keys[name] for name in agent.keys if name in keys and agent.takes_unasked(keys[name])]
    return next((key for key in named if _fits(agent, key, model)), named[0] if named else None)


def choose(agent: Agent, keys: Mapping[str, Key], settings: Settings) -> Model:
    """Raises UsageError if the agent cannot use the settings' provider or model."""
    name, provider = settings.model or "", settings.provider
    if provider == LOGIN:
        return Model(None, name, is_named=True)
    key = _named_key(agent, keys, provider) if provider else _usual_key(agent, keys, name)
    if key and not _fits(agent, key, name):
        makers = " and ".join(f"{_MAKERS_NAMES[each]}'s" for each in _makers_through(agent, key))
        raise UsageError(
            f"{agent.name} can use only {makers} models through '{key.name}', and not {name}",
            "choose another with --model or --provider",
        )
    usual = agent.usual_models.get(key.built_in, "") if key else ""
    return Model(key, name or usual, is_named=bool(name or provider))


def choose_if_possible(agent: Agent, keys: Mapping[str, Key], settings: Settings) -> Model:
    """For setting up a sandbox, which holds every agent, whatever the settings were written for."""
    for tried in (settings, structs.replace(settings, model=None)):
        try:
            return choose(agent, keys, tried)
        except UsageError:
            continue
    return Model()


def own_hosts(agent: Agent, keys: Mapping[str, Key], settings: Settings) -> Sequence[Rule]:
    """The hosts that the preset `agent` allows.

    An agent that reaches its model through the broker gets none of its own, because it does not
    need them and all of them accept uploads.
    """
    is_brokered = settings.provider not in (None, LOGIN) or bool(
        choose_if_possible(agent, keys, settings).key
    )
    return () if is_brokered and not agent.keeps_hosts_with_key else agent.hosts
