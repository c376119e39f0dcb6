"""Checks that the settings agree with each other, which no single value can show."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sandgate.agents import registry
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.config.layers import Key
from sandgate.config.loaded import LoadedSettings
from sandgate.gateway.credentials import keys
from sandgate.images.toolchains import choice
from sandgate.services import throwaway


@contextmanager
def _adding_origin(loaded: LoadedSettings, start: Key) -> Iterator[None]:
    """Put the file and line before an error about the setting whose key begins with `start`.

    If several settings' keys begin so, the error is left as it is.
    """
    try:
        yield
    except UsageError as error:
        places = [entry.origin for key, entry in loaded.layer.items() if key[: len(start)] == start]
        if len(places) == 1:
            error.cause = f"{places[0]}: {error.cause}"
        raise


def check(home: Home, loaded: LoadedSettings) -> None:
    """Raise any error about the settings that starting a sandbox would raise later."""
    settings = loaded.settings
    with _adding_origin(loaded, ("default_agent",)):
        registry.get(settings, None)
    for name in settings.image.versions:
        with _adding_origin(loaded, ("image", "versions", name)):
            registry.get(settings, name)
    with _adding_origin(loaded, ("image", "tools")):
        choice.typed(settings.image.tools)
    with _adding_origin(loaded, ("secrets",)):
        keys.all_keys(home, settings)
    with _adding_origin(loaded, ("services",)):
        throwaway.plan(settings, [forward.inside for forward in settings.network.forward])
