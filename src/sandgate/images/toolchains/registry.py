"""Finds a tool by its name."""

from __future__ import annotations

import re

from sandgate.images.toolchains import (
    beam,
    chromium,
    dotnet,
    gh,
    go,
    java,
    node,
    php,
    plain,
    python,
    ruby,
    rust,
)
from sandgate.images.toolchains.base import Toolchain

_LANGUAGES = (go, rust, java, ruby, dotnet, php, node, python, beam, gh, chromium, plain)
KNOWN: dict[str, Toolchain] = {tool.name: tool for module in _LANGUAGES for tool in module.TOOLS}
CACHES = [folder for tool in KNOWN.values() for folder in tool.caches]
_BY_ANY_NAME = {name: tool for tool in KNOWN.values() for name in (tool.name, *tool.aliases)}


def find(name: str) -> Toolchain | None:
    """mise may write a name after its source, as in npm:prettier or aqua:koalaman/shellcheck."""
    return _BY_ANY_NAME.get(re.split("[:/]", name.lower())[-1])
