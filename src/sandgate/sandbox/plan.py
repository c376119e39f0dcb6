"""Everything that a supervisor is told when it is launched."""

from __future__ import annotations

from typing import NamedTuple

from sandgate.config.load import Loaded
from sandgate.records import Json
from sandgate.sandbox.agents import Agent
from sandgate.sandbox.endpoint import Endpoint
from sandgate.workspace.model import Workspace


class Plan(NamedTuple):
    ws: Workspace
    loaded: Loaded
    endpoint: Endpoint
    container: str
    spec: Json
    agent: Agent | None
    identity: dict[str, str]
    image_env: dict[str, str]
    package_sources: list[str]
    engine_ports: tuple[int, ...]
    links: dict[str, str | None]  # Links to make in the home, or to remove.
    secrets: dict[str, str]
    services: dict[str, int]
    service_env: dict[str, str]
    rescue: bool  # Commands may begin while the first sync is still under way.
