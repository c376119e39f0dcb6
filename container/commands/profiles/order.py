"""The task that the host gives to the keeper or the follower.

`sandgate.sandbox.profiles.keeper` makes the order.
"""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Order(NamedTuple):
    task: str
    store: str
    project: str  # The volume of the project that the task is about.

    # These describe the agent. `sandgate.agents.base.Agent` explains each of them.
    login_fields: dict[str, Json | None]
    keys_in_settings: dict[str, str]
    renewed_logins: str | None
    logins_add_up: bool
    credentials: list[str]
    imports: list[str]
    conversations: list[str]
    traces: list[str]

    # For the keeper.
    others: list[str] = []  # The volumes of all the profile's projects.
    undivided: list[str] = []  # Agent volumes that all of the profile's projects shared.
    source: str = ""  # The undivided volume that this project used.
    slugs: list[str] = []  # The prefixes of the names of the project's workspaces.
    inherits_settings: bool = False
    user: tuple[int, int] = (0, 0)
