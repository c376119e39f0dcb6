"""What Sandgate takes from a devcontainer.json."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from sandgate.config.addresses import Publish


class Build(Struct, frozen=True):
    """Paths are relative to the repository's root, which is the empty one."""

    dockerfile: str
    context: str
    arguments: dict[str, str]
    target: str | None


class Devcontainer(Struct, frozen=True, kw_only=True):
    path: Path
    image: str | None
    build: Build | None
    env: dict[str, str]  # In the form of the `env` setting.
    ports: list[Publish]
    setup: str  # The create commands, as one script.
    tools: dict[str, str]  # From its features: the version of each, as written.
    left_out: list[str]  # A line for each thing that Sandgate does not do.
