"""The options with which `start` and `race` choose a provider and a model."""

from __future__ import annotations

from sandgate.base.errors import UsageError, parse_argument
from sandgate.base.text import count
from sandgate.config import schema

PROVIDER_HELP = "The key to use, such as bedrock or local; or login."
MODEL_HELP = "The model, as that provider names it."


def parse_choice(provider: str | None, model: str | None) -> tuple[str, str]:
    """Each is empty if it was not given."""
    return (
        "" if provider is None else parse_argument(schema.NAME.parse, provider),
        "" if model is None else parse_argument(schema.MODEL.parse, model),
    )


def _for_each(option: str, given: list[str] | None, agents: int) -> list[str | None]:
    values: list[str | None] = [value for text in given or () for value in text.split(",")]
    if len(values) not in (0, 1, agents):
        raise UsageError(
            f"{option} has {count(len(values), 'value')} for {count(agents, 'agent')}",
            "give one for all, or one for each",
        )
    return values if len(values) == agents else (values or [None]) * agents


def parse_choices(
    providers: list[str] | None, models: list[str] | None, agents: int
) -> list[tuple[str, str]]:
    """The provider and the model of each entry of a race."""
    pairs = zip(
        _for_each("--provider", providers, agents),
        _for_each("--model", models, agents),
        strict=True,
    )
    return [parse_choice(*pair) for pair in pairs]
