"""What the host asks for. `sandgate.sandbox.profiles.keeper` makes it, and `agents.base` explains the agent's part."""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Order(NamedTuple):
    task: str
    store: str
    project: str  # The volume of the project that the task is about.

    # The agent.
    login_fields: dict[str, Json | None]
    renewed_logins: str | None
    logins_add_up: bool
    credentials: list[str]
    imports: list[str]
    conversations: list[str]
    traces: list[str]

    # For the keeper.
    others: list[str] = []  # The volumes of all the profile's projects.
    undivided: list[str] = []  # Volumes from when projects shared one.
    source: str = ""  # The one of those that this project used.
    slugs: list[str] = []  # How the names of the project's workspaces start.
    inherits_settings: bool = False
    user: tuple[int, int] = (0, 0)
