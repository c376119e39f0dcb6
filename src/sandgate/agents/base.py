"""What Sandgate knows about an agent. Each agent is a subclass, in a file of its own."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from sandgate.agents.conversations import Move
from sandgate.agents.logins import Shape
from sandgate.base.container_paths import ADAPTERS, PROGRAMS, PYTHON, RUNTIME
from sandgate.base.serialization import Json
from sandgate.config.addresses import HOST_MCP_PATH, MCP_PORT, Rule
from sandgate.config.schema import McpServer, Settings
from sandgate.gateway.credentials.key import Key


class Model(Struct, frozen=True):
    """How an agent reaches its model. `models.py` chooses it."""

    key: Key | None = None  # None means the agent's own login.
    name: str = ""  # Empty leaves it to the agent.
    is_named: bool = False  # The user has named the provider or the model.

    @property
    def kind(self) -> str:
        """The built-in provider whose API the key speaks. Empty with no key."""
        return (self.key.meter or "") if self.key else ""

    @property
    def base_url(self) -> str:
        return self.key.base_url if self.key else ""

    @property
    def speaks_responses(self) -> bool:
        """For an API like OpenAI's. Chat Completions is the safer guess for other services."""
        return self.key is not None and self.key.built_in in ("openai", "bedrock")

    @property
    def openai_url(self) -> str:
        return self.base_url + ("/openai/v1" if self.kind == "bedrock" else "/v1")


# The hosts of a Copilot plan. The gateway keeps them to its login and its model.
COPILOT_HOSTS = ("*.githubcopilot.com", "api.github.com", "github.com")
# For an agent that has no default of its own.
USUAL_MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai": "gpt-5.4",
    "bedrock": "openai.gpt-5.5",
    "openrouter": "~anthropic/claude-sonnet-latest",
}


class Briefing(Struct, frozen=True):
    """The facts about a sandbox from which an agent's files and variables are made.

    While the image is built there is no sandbox yet, so every field keeps its empty default.
    """

    mcp: Mapping[str, McpServer] = {}
    keys: Mapping[str, Key] = {}
    variables: Mapping[str, str] = {}
    workspace: str = ""  # The workspace's path inside the sandbox.
    # The agent's standing instructions, as also written to INSTRUCTIONS_FILE.
    instructions: str = ""
    agent: str | None = None  # The name of the agent that the sandbox was started for.
    variable_names: Sequence[str] = ()  # Those of `variables`, of the tools, and of `env`.
    model: Model = Model()  # For the agent that is being set up.

    def mcp_servers(self) -> dict[str, Json]:
        """The MCP servers, in the form that most agents read under `mcpServers`.

        The same mapping is written to MCP_FILE.
        """
        found: dict[str, Json] = {}
        for name, server in self.mcp.items():
            if server.url:
                found[name] = {"type": "http", "url": server.url}
            else:
                found[name] = {"command": server.command[0], "args": server.command[1:]}
        return found


class Contribution(Struct):
    """The files, links and variables that one agent or tool adds to a sandbox.

    None of them replaces a file of the user's or of the workspace's.
    """

    # Built into the image, by absolute path: files that root owns, and links.
    image_files: dict[str, str] = {}
    image_links: dict[str, str] = {}
    # Kept current while the sandbox runs: files in the folder FILES, by name, and environment
    # variables. A variable whose value is None is unset.
    files: dict[str, str] = {}
    variables: dict[str, str | None] = {}
    path: list[str] = []  # Folders that go before the image's own on PATH.
    # Links that are made in the home when the sandbox starts, unless the path exists already.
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


class Adapter(Struct, frozen=True):
    """A program on npm that speaks the Agent Client Protocol for an agent that does not."""

    package: str  # Its command has the package's name, without the scope.
    variable: str  # It runs the program that this variable names, as the agent.
    env: Mapping[str, str] = {}

    def argv(self, of_agent: Sequence[str]) -> list[str]:
        """`adapted.sh` lets the agent have arguments, for which the variable has no room."""
        variables = {
            **self.env,
            self.variable: f"{PROGRAMS}/adapted.sh",
            "SANDGATE_ADAPTED": shlex.join(of_agent),
        }
        program = f"{ADAPTERS}/node_modules/.bin/{self.package.rpartition('/')[2]}"
        return ["env", *map("=".join, variables.items()), f"{RUNTIME}/node", program]


class Agent:
    name: str
    package: str | None = None  # The agent's package on npm.
    # Further npm packages that the agent would otherwise fetch at each start.
    companions: Sequence[str] = ()

    # The parts of the agent's command line, which `argv` puts together.
    command: Sequence[str]
    unattended: Sequence[str] = ()  # Options that turn the agent's permission prompts off.
    attended: Sequence[str] = ()  # Options that turn the prompts on, if they are off by default.
    subcommand: Sequence[str] = ()  # Goes before the options of a headless run.
    headless: Sequence[str] = ()  # Goes before the prompt.
    resume: Sequence[str] = ()  # Arguments that continue the folder's last conversation.
    has_hooks = False  # Whether hooks report what the agent is doing. See `hooks.py`.
    # A pattern for the agent's screen when PROBE is all that its input box holds. It must match no
    # field of a menu or a dialog. Most agents draw the box as one row between two rules.
    input_box = r"─.*\n *(?:[\u276f\u203a>*]\s+)?PROBE\n *─"

    # For an editor. An agent has either arguments that make it speak the Agent Client Protocol, or
    # an adapter.
    acp: Sequence[str] = ()
    adapter: Adapter | None = None
    unattended_mode: str = ""  # The protocol's mode with no prompts, if `unattended` cannot set it.
    has_hooks_in_editor = True  # Whether its hooks report each tool call there too.
    image_paste = "{path}"  # The pasted text that makes the agent attach the image at that path.

    # What a sandbox gets when it is started for this agent. Paths are relative to the home.
    env: Mapping[str, str] = {}
    hosts: Sequence[Rule] = ()  # The hosts that the network preset `agent` allows.
    # Hosts that the agent contacts at each interactive start, whatever its settings say. A refusal
    # of one of them is expected.
    startup_calls: Sequence[str] = ()
    keys: Sequence[str] = ()  # The names of the keys that the agent can use, the likeliest first.
    keeps_hosts_with_key = False
    # For a cloud's key: the makers whose models the agent can use there, if that is not all.
    makers: Mapping[str, Sequence[str]] = {}
    usual_models: Mapping[str, str] = {}  # For each key with which the agent has no default.
    takes_model = True
    mixes_providers = False  # It can use any of its keys and logins, and switch between them.
    state: Sequence[str] = ()  # Folders that are kept in the agent's own volume.
    seeds: Mapping[str, str] = {}  # Files that are written only where the user has none.
    seed_links: Mapping[str, str] = {}  # Links that are made only where the user has nothing.
    home_links: Mapping[str, str] = {}  # Links from the home to files that `contribute` provides.

    # For `login` and `logout`.
    login: Sequence[str] = ()
    device_login: Sequence[str] = ()  # A login that needs no callback, if the usual one does.
    login_env: Mapping[str, str] = {}
    login_note: str = ""  # What the user should know before logging in.
    callback: int | None = None  # The port that the agent's browser login redirects to.
    credentials: Sequence[str] = ()  # The files that hold nothing but the agent's login.
    # For each file, the fields that make up the login (see `logins.py`). None means the whole file.
    login_fields: Mapping[str, Shape | None] = {}
    # For a settings file: a pattern for what comes before the value of a key that a login has put
    # there. `logout` empties those values, even where the file has comments and cannot be parsed.
    keys_in_settings: Mapping[str, str] = {}
    # A pattern for the names of the objects in those files whose refresh token is replaced at each
    # renewal.
    renewed_logins: str | None = None
    # Whether the agent has a login for each provider, so that a new login leaves the others in
    # place.
    logins_add_up = False

    # Globs for dividing an agent volume that all of a profile's projects share, so that each
    # project gets its own part. See `container/commands/profiles/division.py`.
    #
    # Files or folders that each hold a conversation, and name the workspace that it belongs to.
    conversations: Sequence[str] = ()
    # Files or folders that a conversation leaves behind, such as logs. Each goes to the project
    # whose conversation refers to it, if there is one.
    traces: Sequence[str] = ()
    # For `import`: where the user's own instructions, skills and commands are, and for each top
    # folder the environment variable that can move it elsewhere on the host.
    imports: Sequence[str] = ()
    folder_variables: Mapping[str, str] = {}

    def can_use(self, name: str, kind: str) -> bool:
        """Whether the agent can use the key `name`, which speaks the API of the provider `kind`."""
        return kind in self.keys

    def takes_unasked(self, key: Key) -> bool:
        """Whether one of `keys` serves with no `--provider`. The user may describe another API."""
        return bool(key.built_in and key.meter)

    def needs_model(self, key: Key) -> bool:
        """Whether the agent has no model for this key unless the user names one."""
        return False

    def model_options(self, model: Model) -> list[str]:
        """Options that choose the model, where `contribute` cannot outrank the agent's settings."""
        return []

    def contribute(self, briefing: Briefing) -> Contribution:
        """The files and variables that set this agent up in a sandbox.

        Every sandbox calls this for every built-in agent, since `exec` can run any of them.
        """
        return Contribution()

    def fork_conversation(self, move: Move) -> list[str] | None:
        """A command that copies the old folder's last conversation, to be resumed in the new one.

        None means that this agent's conversations cannot be copied.
        """
        return None

    def attended_in(self, workspace: str) -> list[str]:
        """Further options that turn the prompts on, which must name the workspace's path."""
        return []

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

    def acp_argv(self, extra: Sequence[str], *, ask: bool) -> list[str]:
        """The command that speaks the Agent Client Protocol."""
        usual = self.argv(None, [*extra, *self.acp], ask=ask)
        argv = [*self.command, *extra] if self.unattended_mode else usual
        return self.adapter.argv(argv) if self.adapter else argv


def https_hosts(*names: str) -> list[Rule]:
    return [Rule(name, 443) for name in names]


def under(folder: str, *names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names]


def mcp_servers_for(settings: Settings) -> dict[str, McpServer]:
    """The MCP servers that the settings name, together with Sandgate's own."""
    access_server = McpServer(command=(PYTHON, "-IS", f"{PROGRAMS}/request_access.py"))
    on_host = {
        name: McpServer(url=f"http://127.0.0.1:{MCP_PORT}{HOST_MCP_PATH}{name}")
        for name, server in settings.mcp.items()
        if server.is_on_host
    }
    servers = {**settings.mcp, **on_host, "sandgate-access": access_server}
    if settings.databases.admin_url:
        servers["sandgate"] = McpServer(url=f"http://127.0.0.1:{MCP_PORT}/mcp")
    return servers
