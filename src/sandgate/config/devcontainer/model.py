"""What Sandgate takes from a devcontainer.json."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from sandgate.config.addresses import Publish


class Build(Struct, frozen=True):
    """How to build the image. Paths are relative to the repository's root, and "" is the root."""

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
    tools: dict[str, str]  # The tools that its features ask for, each with its version as written.
    left_out: list[str]  # A message for each part of the file that Sandgate ignores.
    other_features: list[str] = []  # The names of those that are not a language's.
