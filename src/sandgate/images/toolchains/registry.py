"""Finds a tool by its name."""

from __future__ import annotations

from sandgate.images.toolchains import chromium, dotnet, gh, go, java, node, php, python, ruby, rust
from sandgate.images.toolchains.base import Toolchain

_LANGUAGES = (go, rust, java, ruby, dotnet, php, node, python, gh, chromium)
KNOWN: dict[str, Toolchain] = {tool.name: tool for module in _LANGUAGES for tool in module.TOOLS}
CACHES = [folder for tool in KNOWN.values() for folder in tool.caches]
_BY_ANY_NAME = {name: tool for tool in KNOWN.values() for name in (tool.name, *tool.aliases)}


def find(name: str) -> Toolchain | None:
    return _BY_ANY_NAME.get(name.lower())
