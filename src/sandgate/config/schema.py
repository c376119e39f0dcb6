"""Every setting, with its type, default and description.

The file reader, the JSON Schema and the settings reference all come from these classes. Each
field is `Annotated[type, description]`; a `Scalar` in a type says how its text is parsed.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated as A
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Struct, field

from sandgate.base import units
from sandgate.config import addresses, globs


class Scalar(Struct, frozen=True):
    name: str
    parse: Callable[[str], Any]
    show: Callable[[Any], Any] = str
    json_types: tuple[str, ...] = ("string",)


def _matching(name: str, pattern: str, advice: str) -> Scalar:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(advice)
        return text.strip()

    return Scalar(name, parse)


def _parse_url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\s\"']", text):
        raise ValueError("write a URL that starts with http:// or https://")
    if parts.username or parts.query or parts.fragment or parts.port == 0:
        raise ValueError("write the URL without a user, password, query or fragment")
    return text.strip().rstrip("/")


def _parse_count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text.strip()):
        raise ValueError("write a whole number above zero")
    return int(text)


def _parse_cpus(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,4}", text.strip()) or float(text) < 0.01:
        raise ValueError("write a number of cores, such as 2 or 0.5")
    return float(text)


def _parse_devcontainer(text: str) -> str | bool:
    word = text.strip()
    if word.lower() in ("false", "no", "off"):
        return False
    if word.lower() in ("auto", "true", "yes", "on"):
        return "auto"
    if not word or word.startswith(("/", "~")) or ".." in word.split("/"):
        raise ValueError("write auto, false, or a path inside the repository")
    return word


def _parse_in_project(text: str) -> str:
    path = posixpath.normpath(text.strip())
    parts = path.casefold().split("/")
    if (
        path.startswith(("/", "~"))
        or {".", "..", ".git"} & set(parts)
        or re.search(r"[*?\\]", path)
    ):
        raise ValueError("write the path of one file or folder, from the repository's root")
    return path


def _parse_read_only(text: str) -> addresses.Rule | str:
    word = text.strip().lower()
    return word if word in get_args(Preset) else addresses.Rule.parse(text)


def _write_dollars(usd: float) -> str:
    return f"{usd:f}".rstrip("0").rstrip(".") + "usd"


Preset = Literal["agent", "packages", "github", "open"]
# How a start's summary names what each preset opens. `gateway/policy/rules.py` has the hosts.
PRESET_HOSTS: dict[Preset, str] = {
    "agent": "{agent}'s own hosts",
    "packages": "package registries",
    "github": "GitHub",
    "open": "the whole public internet",
}
_NUMBER = ("integer", "string")
NAME = _matching("name", r"[A-Za-z0-9][\w.-]{0,39}", "use up to 40 letters, digits, _ . or -")
Name = A[str, NAME]
Variable = A[str, _matching("variable", r"[A-Za-z_]\w*", "that is not a variable's name")]
Package = A[str, _matching("package", r"[\w@][\w@/.:=+~^-]*", "that is not a package's name")]
Image = A[str, _matching("image", r"\w[\w./:@-]*", "that is not an image's name")]
Tool = A[
    str,
    _matching("tool", r"[A-Za-z][\w.-]*(@[\w.]+)?", "write NAME or NAME@VERSION, such as go@1.24"),
]
Platform = A[str, _matching("platform", r"linux/\w+(/\w+)?", "write one such as linux/amd64")]
ClusterName = A[
    str, _matching("name", r"[a-z0-9][a-z0-9.-]*", "use small letters, digits, - and .")
]
ToolPattern = A[str, _matching("tool", r"[\w./:*-]+", "write a tool's name; * stands for any text")]
Header = A[str, _matching("header", r"[\w-]+", "that is not a header's name")]
Inside = A[str, _matching("path inside", r"(/(?!\.\.?(/|$))[^/:]+)+/?", "write an absolute path")]
InHome = A[
    str, _matching("path", r"(?!.*\.\.)\.?[\w-][\w./-]*", "write a folder relative to the home")
]
InProject = A[str, Scalar("path", _parse_in_project)]
Url = A[str, Scalar("URL", _parse_url)]
Size = A[int, Scalar("size", units.parse_size, units.show_size)]
Duration = A[int, Scalar("duration", units.parse_duration, units.show_duration)]
Dollars = A[float, Scalar("dollars", units.parse_dollars, _write_dollars)]
Rate = A[float, Scalar("dollars", units.parse_price, _write_dollars)]
MODEL = _matching(
    "model", r"[\w~@/.][\w.:/@~+\[\]-]{0,199}", "write a model's name as its provider does"
)
ModelName = A[str, MODEL]
Region = A[str, _matching("region", r"[a-z][a-z0-9-]{1,30}", "write one such as eu-west-1")]
AwsProfile = A[str, _matching("profile", r"[\w.@+=,:/ -]{1,200}", "that is not a profile's name")]
CloudProject = A[
    str, _matching("project", r"[a-z0-9][a-z0-9.:-]{0,99}", "write the project's id, not its name")
]
Tokens = A[int, Scalar("number", units.parse_tokens, int, _NUMBER)]
Count = A[int, Scalar("number", _parse_count, int, _NUMBER)]
Cpus = A[float, Scalar("number", _parse_cpus, float, ("number", "string"))]
Port = A[int, Scalar("port", addresses.parse_port, int, _NUMBER)]
Rule = A[addresses.Rule, Scalar("rule", addresses.Rule.parse)]
RuleOrPreset = A[addresses.Rule | str, Scalar("rule or preset", _parse_read_only)]
Branches = A[str, _matching("branch pattern", r"(?!refs/)[^\s~^:\\]+", "write one such as agent/*")]
Repository = A[str, _matching("repository", r"[\w.-]+/[\w.-]+", "write OWNER/NAME")]
Forward = A[addresses.Forward, Scalar("forward", addresses.Forward.parse, str, _NUMBER)]
Publish = A[addresses.Publish, Scalar("port", addresses.Publish.parse, str, _NUMBER)]
Pattern = A[str, Scalar("pattern", globs.parse_pattern)]
Devcontainer = A[
    str | bool, Scalar("path", _parse_devcontainer, lambda value: value, ("string", "boolean"))
]
# A list of words, or one string that is split as a shell would split it.
Command = A[tuple[str, ...], "command"]
FlagOrCommand = A[Command | bool, "flag or command"]
FlagOrBranches = A[tuple[Branches, ...] | bool, "flag or list"]

DEFAULT_BASE = "node:22-bookworm-slim"
DEFAULT_HIDE = (
    *(".env", ".env.local", ".env.production", ".env.*.local", ".netrc", ".pgpass"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
)


class Mount(Struct, frozen=True):
    source: A[Path, "A file or folder on the host."]
    target: A[Inside, "Where it appears inside."]
    writable: A[bool, "Let the agent change it."] = False


class Limits(Struct, frozen=True):
    memory: A[Size | None, "Default: 4g, or three quarters of a smaller engine's memory."] = None
    cpus: A[Cpus | None, "Default: 4, or all the cores of a smaller engine."] = None
    pids: A[Count, "Processes and threads."] = 2048
    time: A[Duration | None, "How long one sandbox may run."] = None
    disk: A[Size | None, "The workspace, home, agent volume and `/tmp` together. Polled."] = None
    egress: A[Size | None, "Bytes that one sandbox may send out."] = None
    spend: A[Dollars | None, "What one workspace's model calls may cost, such as `5usd`."] = None
    tokens: A[Tokens | None, "Their input and output tokens together, such as `2m`."] = None


class Registries(Struct, frozen=True):
    npm: A[Url | None, "An npm mirror."] = None
    python: A[Url | None, "A Python index, for pip and uv."] = None
    apt: A[Url | None, "A Debian mirror."] = None
    go: A[Url | None, "A Go module proxy."] = None
    cargo: A[Url | None, "A sparse index that stands in for crates.io."] = None
    maven: A[Url | None, "A mirror of Maven Central, for Maven and Gradle."] = None
    conda: A[Url | None, "A mirror of the conda-forge channel, which most tools come from."] = None


class ImageSettings(Struct, frozen=True):
    base: A[Image, "Any image with glibc 2.28 or later, and a shell."] = DEFAULT_BASE
    tools: A[
        tuple[Tool, ...],
        "Such as `go@1.24`. `auto` reads the project's files; `[]` turns that off.",
    ] = ("auto",)
    devcontainer: A[
        Devcontainer, "`auto` uses the project's, once trusted. Or a path, or `false`."
    ] = "auto"
    apt: A[tuple[Package, ...], "Debian packages to add."] = ()
    npm: A[tuple[Package, ...], "npm packages to install globally."] = ()
    dockerfile: A[Path | None, "Instructions to run on top, as root, with no build context."] = None
    ca_certs: A[tuple[Path, ...], "PEM certificates to trust, at build and run."] = ()
    registries: A[Registries, ""] = Registries()
    versions: A[Mapping[Name, Package], "Pins an agent's version: `claude: 2.1.0`."] = {}


class Network(Struct, frozen=True):
    presets: A[
        tuple[Preset, ...],
        "Groups of allowed hosts. `[]` leaves only what is named.",
    ] = ("agent", "packages")
    allow: A[
        tuple[Rule, ...], "`host`, `*.domain` or an address; ports 80 and 443, or `:PORT`."
    ] = ()
    read_only: A[
        tuple[RuleOrPreset, ...], "Allowed for GET and HEAD only. It beats any allow."
    ] = ()
    deny: A[tuple[Rule, ...], "Beats any allow. Without a port it covers every port."] = ()
    forward: A[tuple[Forward, ...], "`PORT`, `INSIDE:PORT` or `INSIDE:HOST:PORT`."] = ()
    publish: A[tuple[Publish, ...], "`PORT` or `OUTSIDE:INSIDE`, on the host's loopback."] = ()


class Source(Struct, frozen=True):
    from_env: A[Variable | None, "A variable of the host that holds the value."] = None
    from_command: A[Command, "A command on the host that prints the value."] = ()
    from_keyring: A[Name | None, "An entry of the system keyring, under `sandgate`."] = None


class Secret(Struct, frozen=True):
    from_env: A[Variable | None, "A variable of the host that holds the key."] = None
    from_command: A[Command, "A command on the host that prints the key."] = ()
    from_keyring: A[Name | None, "An entry of the system keyring; by default, this name."] = None
    upstream: A[Url | None, "The only place the key goes. Known for the built-in names."] = None
    header: A[Header | None, "The header that carries it. Default: `Authorization`."] = None
    prefix: A[str | None, "Text before the key. Default: `Bearer `, without `header`."] = None
    env: A[Variable | None, "Gets the placeholder inside. Default: `NAME_API_KEY`."] = None
    url_env: A[Variable | None, "Gets the base URL inside. Default: `NAME_BASE_URL`."] = None
    hosts: A[tuple[Rule, ...], "It is added to HTTPS requests for these, which it allows."] = ()
    refresh: A[Duration | None, "How long a value lasts, before its source is read again."] = None
    meter: A[
        Literal["anthropic", "openai", "gemini"] | None,
        "Count its tokens, as that provider's API reports them. The default for those names.",
    ] = None
    push: A[FlagOrBranches, "For `github`: allow `git push`, or only to these branches."] = False
    api: A[
        Literal["none", "read", "full"],
        "A model's key serves only model calls, unless `full`. For `github`, `read` lets `gh` read.",
    ] = "none"
    repos: A[tuple[Repository, ...], "For `github`: further repositories that it serves."] = ()
    region: A[
        Region | None, "For `bedrock` and `vertex`. Default: your AWS region, or `global`."
    ] = None
    aws_profile: A[AwsProfile | None, "For `bedrock`: a profile of the AWS CLI."] = None
    project: A[CloudProject | None, "For `vertex`: the id of the project that pays."] = None


class Price(Struct, frozen=True):
    input: A[Rate, "For a million input tokens."]
    output: A[Rate, "For a million output tokens."]
    cache_read: A[Rate | None, "For a million that are read from the cache. Default: `input`."] = (
        None
    )
    cache_write: A[Rate | None, "For a million that are written to it. Default: `input`."] = None


class Service(Struct, frozen=True):
    image: A[Image, "Postgres, MySQL, MariaDB, SQL Server and Redis are known by this name."]
    port: A[Port | None, "Where it listens. Required for other images."] = None
    env: A[Mapping[Variable, str], "Variables for the service."] = {}
    password: A[bool, "`false` lets any client in the sandbox log in without one."] = True
    ready: A[str | None, "A shell command, run in the service, that succeeds once it is up."] = None
    seed: A[Path | None, "SQL, or Redis commands, to load."] = None
    memory: A[Size | None, "Its memory limit. Default: 1g, or 2g for SQL Server."] = None
    timeout: A[Duration, "How long to wait for it."] = 90
    platform: A[
        Platform | None, "Such as `linux/amd64`, for an image that the engine must emulate."
    ] = None


class Containers(Struct, frozen=True):
    enabled: A[bool, "Gives the sandbox an engine of its own, for Docker and Compose."] = False
    images: A[tuple[Image, ...], "Copied in from your engine, so no registry is needed."] = ()


class Kubernetes(Struct, frozen=True):
    context: A[str | None, "One of `kubectl`'s. Default: its current one."] = None
    namespace: A[ClusterName | None, "Default: that context's."] = None
    registry: A[Image | None, "The repository that the image is pushed to."] = None
    image: A[Image | None, "A ready-made image, as `sandgate build` has pushed it."] = None
    pull_secret: A[ClusterName | None, "The Secret with which the nodes pull it."] = None
    storage_class: A[ClusterName | None, "For each workspace's claim. Default: the cluster's."] = (
        None
    )
    storage: A[Size, "The size of that claim."] = 10 * 1024**3
    timeout: A[Duration, "How long a pod may take to start."] = 600


class Engine(Struct, frozen=True):
    kubernetes: A[Kubernetes | None, "Runs sandboxes as pods on a cluster."] = None


class DatabaseSource(Struct, frozen=True):
    from_env: A[Variable | None, "A variable of the host that holds the URL."] = None
    from_command: A[Command, "A command on the host that prints the URL."] = ()
    from_keyring: A[Name | None, "An entry of the system keyring, under `sandgate`."] = None
    data: A[bool, "Allow its rows to be cloned, not only its schema."] = False

    @property
    def source(self) -> Source:
        return Source(self.from_env, self.from_command, self.from_keyring)


class Databases(Struct, frozen=True):
    admin_url: A[Source | None, "A Postgres login that can create roles and databases."] = None
    sources: A[Mapping[Name, DatabaseSource], "Databases that may be cloned."] = {}
    extensions: A[tuple[Name, ...], "Installed in every task database."] = ()
    ttl: A[Duration, "How long a task database lasts."] = 4 * 3600
    max_ttl: A[Duration, "The longest life that may be asked for."] = 24 * 3600
    quota: A[Count, "Task databases per workspace."] = 10
    sql_timeout: A[Duration, "The time limit of `db sql` and `run_sql`."] = 15


class CustomAgent(Struct, frozen=True):
    command: A[Command, "How to start it. Only an agent that has `acp` can do without."] = ()
    npm: A[Package | None, "The package that provides it."] = None
    state: A[tuple[InHome, ...], "Folders of the home that hold its login and history."] = ()
    allow: A[tuple[Rule, ...], "Its hosts, for the `agent` preset."] = ()
    headless: A[Command, "Arguments that go before a `-p` prompt."] = ()
    unattended: A[Command, "Arguments that turn its prompts off; `--ask` omits them."] = ()
    resume: A[Command, "Arguments that resume its last conversation, for `--continue`."] = ()
    acp: A[Command, "The whole command that speaks ACP, for `sandgate acp`."] = ()
    login: A[Command, "The command that `sandgate login` runs."] = ()
    callback: A[Port | None, "The localhost port that its browser login returns to."] = None
    device_login: A[Command, "A login that needs no callback, for `login --device`."] = ()
    credentials: A[tuple[InHome, ...], "The files of its login, which `logout` deletes."] = ()
    imports: A[tuple[InHome, ...], "What `sandgate import` copies from your home."] = ()
    keys: A[tuple[Name, ...], "The brokered keys that it uses."] = ()
    env: A[Mapping[Variable, str], "Its variables. Values are templates: see agents.md."] = {}
    files: A[Mapping[InHome, str], "Files for its home. Values are templates too."] = {}

    def problem(self) -> tuple[str, str] | None:
        """The cause and the way out, if the fields do not fit together."""
        return None if self.command or self.acp else ("needs `command`", "say how to start it")


class McpServer(Struct, frozen=True):
    command: A[Command, "A stdio server that runs inside."] = ()
    url: A[Url | None, "An HTTP server: inside, on a forwarded port, or on an allowed host."] = None
    host_command: A[Command, "A stdio server that runs on your machine, with your rights."] = ()
    host_env: A[tuple[Variable, ...], "Variables of yours that `host_command` gets."] = ()
    oauth: A[bool, "The host calls `url`, with the login of `sandgate login NAME`."] = False
    tools: A[
        tuple[ToolPattern, ...],
        "Required for both of those: the tools that agents get, such as `get_*`.",
    ] = ()
    timeout: A[Duration, "How long one of those servers may take to answer."] = 120

    @property
    def is_on_host(self) -> bool:
        return bool(self.host_command or self.oauth)

    def problem(self) -> tuple[str, str] | None:
        """The cause and the way out, if the fields do not fit together."""
        if self.is_on_host and not self.tools:
            return "needs `tools`", 'name the tools that agents may call, or all of them with ["*"]'
        if self.tools and not self.is_on_host:
            return (
                "cannot limit its tools inside the sandbox",
                "use `host_command` or `oauth`, or remove `tools`",
            )
        if self.host_env and not self.host_command:
            return "has `host_env`, but no `host_command`", "`env` sets the variables inside"
        if self.oauth and not addresses.is_private_enough(self.url or ""):
            return "needs an HTTPS `url` for `oauth`", "plain HTTP will do only on localhost"
        return None


class Settings(Struct, frozen=True):
    default_agent: A[Name, "A built-in agent, or one of `agents`."] = "claude"
    provider: A[
        Name | None, "The key through which agents reach their model, or `login` for none."
    ] = None
    model: A[ModelName | None, "The model, as that provider names it. Default: the agent's."] = None
    prices: A[Mapping[ModelName, Price], "What models cost you, in place of list prices."] = {}
    work_dir: A[Path | None, "Where sandbox clones go. Default: `~/sandboxes`."] = None
    workspace: A[Literal["auto", "shared", "mirrored"], "It has no effect, and can be removed."] = (
        "auto"
    )
    start_in: A[
        Literal["root", "here"], "`here` starts commands in the sub-folder that you are in."
    ] = "root"
    profile: A[Name, "Each profile has its own logins and history."] = "default"
    hide: A[
        tuple[Pattern, ...],
        'Committed paths that the sandbox never gets. `"!PATH"` is an exception; `[]` hides nothing.',
    ] = DEFAULT_HIDE
    env: A[Mapping[Variable, str], "Variables inside. A value can hold `${NAME}`."] = {}
    env_file: A[tuple[InProject, ...], "Dotenv files of the original, for more variables."] = ()
    copy: A[tuple[InProject, ...], "Ignored files of the original that each workspace gets."] = ()
    show: A[
        tuple[InProject, ...], "Ignored paths of the sandbox that are copied out to the clone."
    ] = ()
    mounts: A[tuple[Mount, ...], "Host folders to show inside."] = ()
    with_: A[
        tuple[Path, ...],
        "Further repositories, such as `../api`. Inside, they are beside this one.",
    ] = field(default=(), name="with")
    instructions: A[str, "Added to every agent's standing instructions."] = ""
    setup: A[str, "A shell command that runs inside, once per workspace."] = ""
    on_start: A[str, "A shell command that runs at each start, once the services are up."] = ""
    editor: A[Command, "What `sandgate open` runs."] = ()
    notify: A[
        FlagOrCommand, "`auto` uses the desktop and the terminal. A command gets JSON on stdin."
    ] = True
    clipboard: A[
        Literal["none", "write"],
        "`write` lets the sandbox set your clipboard. It can never read it.",
    ] = "none"
    limits: A[Limits, ""] = Limits()
    engine: A[Engine, ""] = Engine()
    runtime: A[
        Name | None, "The engine's runtime, such as `runsc` for gVisor, or a runtime class."
    ] = None
    image: A[ImageSettings, ""] = ImageSettings()
    network: A[Network, ""] = Network()
    secrets: A[Mapping[Name, Secret], "Keys that the broker adds to requests."] = {}
    services: A[Mapping[Name, Service], "Throwaway containers on the sandbox's loopback."] = {}
    containers: A[Containers, ""] = Containers()
    databases: A[Databases, ""] = Databases()
    agents: A[Mapping[Name, CustomAgent], "Further agents."] = {}
    mcp: A[Mapping[Name, McpServer], "MCP servers for every agent."] = {}
    # No file sets this. It comes along so that what a command adds can be held to the same policy.
    ceilings: tuple["Ceiling", ...] = ()


class Ceiling(Struct, frozen=True):
    """One policy file."""

    path: Path
    values: Settings
    written: Mapping[str, str]  # The file and line of each key that it has, such as `limits.time`.


# Sections whose keys merge one by one across files. Any other entry is replaced whole.
SECTIONS = (Settings, Limits, ImageSettings, Registries, Network, Containers, Databases, Engine)
