"""Checks that the settings agree with each other, which no single value can show."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sandgate.agents import registry
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.config.layers import Key
from sandgate.config.load import LoadedSettings
from sandgate.gateway.credentials import keys
from sandgate.images.toolchains import choice
from sandgate.services import throwaway


@contextmanager
def _placed(loaded: LoadedSettings, start: Key) -> Iterator[None]:
    """Adds the file and the line to an error about the settings that start so."""
    try:
        yield
    except UsageError as error:
        places = [entry.origin for key, entry in loaded.layer.items() if key[: len(start)] == start]
        if len(places) == 1:
            error.cause = f"{places[0]}: {error.cause}"
        raise


def check(home: Home, loaded: LoadedSettings) -> None:
    """Raises what a start would."""
    settings = loaded.settings
    with _placed(loaded, ("default_agent",)):
        registry.get(settings, None)
    for name in settings.image.versions:
        with _placed(loaded, ("image", "versions", name)):
            registry.get(settings, name)
    with _placed(loaded, ("image", "tools")):
        choice.typed(settings.image.tools)
    with _placed(loaded, ("secrets",)):
        keys.named(home, settings)
    with _placed(loaded, ("services",)):
        throwaway.plan(settings, [forward.inside for forward in settings.network.forward])
