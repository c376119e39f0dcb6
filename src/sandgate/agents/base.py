"""What Sandgate knows about an agent. Each agent is a subclass, in a file of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from sandgate.agents.conversations import Move
from sandgate.agents.logins import Shape
from sandgate.base.container_paths import PROGRAMS, PYTHON
from sandgate.base.serialization import Json
from sandgate.config.addresses import MCP_PORT, Rule
from sandgate.config.schema import McpServer, Settings
from sandgate.gateway.credentials.key import Key


class Briefing(Struct, frozen=True):
    """What there is to tell an agent. While the image is built, there is nothing."""

    mcp: Mapping[str, McpServer] = {}
    keys: Mapping[str, Key] = {}
    variables: Mapping[str, str] = {}
    workspace: str = ""  # Its path inside.
    instructions: str = ""  # They are also in INSTRUCTIONS_FILE.
    agent: str | None = None  # The one that the sandbox was started for.

    def mcp_servers(self) -> dict[str, Json]:
        """In the form that most agents read under `mcpServers`. MCP_FILE has them too."""
        found: dict[str, Json] = {}
        for name, server in self.mcp.items():
            if server.url:
                found[name] = {"type": "http", "url": server.url}
            else:
                found[name] = {"command": server.command[0], "args": server.command[1:]}
        return found


class Contribution(Struct):
    """What one agent or tool adds to a sandbox. None of it is a file of the user's or the workspace's."""

    # Built into the image, by absolute path: files that root owns, and links.
    image_files: dict[str, str] = {}
    image_links: dict[str, str] = {}
    # Kept current while the sandbox runs: files in FILES by name, and variables. None unsets one.
    files: dict[str, str] = {}
    variables: dict[str, str | None] = {}
    path: list[str] = []  # Folders that go before the image's own on PATH.
    # Made at the start, in the home, wherever the user has nothing.
    seed_links: dict[str, str] = {}

    @classmethod
    def joined(cls, parts: Iterable[Contribution]) -> Contribution:
        whole = cls()
        for part in parts:
            whole.image_files |= part.image_files
            whole.image_links |= part.image_links
            whole.files |= part.files
            whole.variables |= part.variables
            whole.path += part.path
            whole.seed_links |= part.seed_links
        return whole


class Agent:
    name: str
    package: str | None = None  # On npm.
    companions: Sequence[str] = ()  # Further packages that it would otherwise fetch at each start.

    # Its command line.
    command: Sequence[str]
    unattended: Sequence[str] = ()  # Turns its prompts off.
    attended: Sequence[str] = ()  # Turns them on, where that is not its default.
    subcommand: Sequence[str] = ()  # Goes before the options of a headless run.
    headless: Sequence[str] = ()  # Goes before the prompt.
    resume: Sequence[str] = ()  # Takes up the folder's last conversation.
    has_hooks = False  # It contributes hooks that say what it is doing. See `hooks.py`.

    # What a sandbox that is started for it has. Paths are relative to the home.
    env: Mapping[str, str] = {}
    hosts: Sequence[Rule] = ()  # For the `agent` preset.
    startup_calls: Sequence[str] = ()  # Its screen asks once for each, and no setting stops it.
    keys: Sequence[str] = ()  # The named keys that it can use.
    state: Sequence[str] = ()  # Folders that live in its volume.
    seeds: Mapping[str, str] = {}  # Files that are written only where the user has none.
    seed_links: Mapping[str, str] = {}  # Links that are made only where the user has nothing.
    home_links: Mapping[str, str] = {}  # Links to the files that it contributes.

    # For `login` and `logout`.
    login: Sequence[str] = ()
    device_login: Sequence[str] = ()  # A login that needs no callback, if the usual one does.
    login_env: Mapping[str, str] = {}
    login_note: str = ""  # What the user should know first.
    callback: int | None = None  # The port that its browser login returns to.
    credentials: Sequence[str] = ()  # The files that hold nothing but its login.
    login_fields: Mapping[str, Shape | None] = {}  # By file. None is the whole file.
    renewed_logins: str | None = None  # Matches the objects in them whose refresh token changes.
    logins_add_up = False  # It has a login for each provider, and a new one leaves the others.

    # For dividing a volume that a profile's projects had together. Each is a glob.
    conversations: Sequence[str] = ()  # A file or folder that names the workspace it belongs to.
    traces: Sequence[str] = ()  # One that belongs to the conversation that names it, if any does.
    # For `import`: the user's own instructions, skills and commands, and the variable that can
    # move each top folder elsewhere on the host.
    imports: Sequence[str] = ()
    moved_by: Mapping[str, str] = {}

    @property
    def keys_instead_of_hosts(self) -> Sequence[str]:
        """With any of these it uses the broker, and not the hosts of its logins."""
        return self.keys

    def contribute(self, briefing: Briefing) -> Contribution:
        """Every sandbox asks every built-in agent, since `exec` can run any of them."""
        return Contribution()

    def fork_conversation(self, move: Move) -> list[str] | None:
        """A command that copies the old folder's last conversation, for `resume` in the new."""
        return None

    def argv(
        self, prompt: str | None, extra: Sequence[str], *, ask: bool, resume: bool = False
    ) -> list[str]:
        options = [*(self.attended if ask else self.unattended), *extra]
        options = [*self.resume, *options] if resume else options
        if prompt is None:
            return [*self.command, *options]
        # A leading dash would make the prompt an option.
        text = f" {prompt}" if prompt.startswith("-") else prompt
        return [*self.command, *self.subcommand, *options, *self.headless, text]


def https_hosts(*names: str) -> list[Rule]:
    return [Rule(name, 443) for name in names]


def under(folder: str, *names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names]


def mcp_of(settings: Settings) -> dict[str, McpServer]:
    """The user's servers, and Sandgate's own."""
    asking = McpServer(command=(PYTHON, "-IS", f"{PROGRAMS}/request_access.py"))
    servers = {**settings.mcp, "sandgate-access": asking}
    if settings.databases.admin_url:
        servers["sandgate"] = McpServer(url=f"http://127.0.0.1:{MCP_PORT}/mcp")
    return servers
