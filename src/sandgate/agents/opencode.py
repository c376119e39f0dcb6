"""OpenCode."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sandgate.agents import hooks, logins
from sandgate.agents.base import (
    COPILOT_HOSTS,
    Agent,
    Briefing,
    Contribution,
    Model,
    https_hosts,
    under,
)
from sandgate.agents.conversations import Move
from sandgate.agents.models import maker_of
from sandgate.base.container_paths import AGENTS, FILES, INSTRUCTIONS_FILE, PROGRAMS, PYTHON
from sandgate.base.serialization import Json
from sandgate.gateway.credentials.key import PLACEHOLDER, Key

_CONFIG = ".config/opencode"
# OpenCode installs this package in its config folder at each start, unless the lock file there
# lists it.
_PLUGIN_PACKAGE = "@opencode-ai/plugin"
# This path must not change: links in users' existing volumes lead through it.
_PACKAGES = f"{PROGRAMS}/packages"
_LOCK_FILE = json.dumps({"packages": {"": {"dependencies": {_PLUGIN_PACKAGE: "*"}}}})
# For each key: OpenCode's name for its provider, and the path that it expects after a base URL.
_PROVIDERS = {
    "anthropic": ("anthropic", "/v1"),
    "openai": ("openai", "/v1"),
    "gemini": ("google", "/v1beta"),
    "bedrock": ("amazon-bedrock", ""),
    "vertex": ("google-vertex", ""),
    "openrouter": ("openrouter", "/v1"),
    "local": ("local", "/v1"),
}
_ASKED_BY_DEFAULT = ("external_directory", "doom_loop")
_PLUGIN = """
const helpers = new Set(); // A sub-agent has a session of its own.
let said = "";
export const Sandgate = async () => ({
  // These keep it from looking for a login to Google Cloud. A config file cannot hold a function.
  config: async ({ provider = {} }) => {
    for (const name of ["google-vertex", "google-vertex-anthropic"]) {
      const options = provider[name]?.options;
      if (options?.apiKey === "PLACEHOLDER") Object.assign(options, { fetch, generateAuthToken: async () => "-" });
    }
  },
  "chat.message": async ({ sessionID }, { parts }) => {
    const prompt = parts.map((part) => part.text ?? "").join(" ");
    const news = !helpers.has(sessionID) && reportPrompt(prompt);
    const last = parts.findLast((part) => part.type === "text");
    if (news && last) last.text += `\\n\\n${news}`;
  },
  "tool.execute.before": async ({ tool }, { args }) => report("tool", { tool_name: tool, tool_input: args }),
  "experimental.text.complete": async (_, { text }) => void (said = text),
  event: async ({ event: { type, properties: about } }) => {
    if (type === "session.created" && about.info.parentID) helpers.add(about.info.id);
    if (type === "permission.asked") report("waiting", { message: `${about.permission}: ${about.patterns}` });
    if (/^(permission|question)\\.re(plied|jected)$/.test(type)) report("working");
    if (type === "session.idle" && !helpers.has(about.sessionID)) report("done", { last_assistant_message: said });
  },
});
""".replace("PLACEHOLDER", PLACEHOLDER)
# A script that copies a conversation. OpenCode keeps conversations in a database, so the script
# exports one, gives it new ids and imports it. Output goes to a file, because OpenCode cuts short
# what it writes to a pipe.
_FORK_SCRIPT = r"""
import json, os, re, subprocess, sys, tempfile
old, new = sys.argv[1:]
def ask(*words):
    with tempfile.TemporaryFile("w+") as answer:
        subprocess.run(["opencode", *words], stdout=answer, cwd=new, check=True)
        answer.seek(0)
        return answer.read()
listed = json.loads(ask("session", "list", "--format=json") or "[]")
own = [session for session in listed if session["directory"] == old] or sys.exit(3)
text = ask("export", max(own, key=lambda session: session["updated"])["id"])
text = re.sub(r'"((?:ses|msg|prt)_\w{20})\w{6}"', rf'"\g<1>{os.urandom(3).hex()}"', text)
with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
    print(text.replace(json.dumps(old), json.dumps(new)), file=file, flush=True)
    ask("import", file.name)
"""


def _provider_id(key: Key, model: str) -> str:
    if key.built_in == "vertex" and maker_of(model) == "anthropic":
        return "google-vertex-anthropic"
    return _PROVIDERS[key.built_in][0] if key.built_in else f"sandgate-{key.name}"


def _provider(key: Key, model: str) -> Json:
    """The key's entry in the config. It adds `model` to those that OpenCode knows."""
    kind = key.meter or ""
    options: Json = {"baseURL": key.base_url + _PROVIDERS[kind][1], "apiKey": PLACEHOLDER}
    # It hides a model that it calls deprecated, even from a user who names it.
    entry: Json = {"options": options, "models": {model: {"status": "active"}} if model else {}}
    if kind == "local" or not key.built_in:
        packages = {"anthropic": "anthropic", "gemini": "google"}
        entry["npm"] = f"@ai-sdk/{packages.get(kind, 'openai-compatible')}"
    elif kind == "bedrock":
        options["region"] = key.region
    elif kind == "vertex":
        maker = "anthropic/models" if maker_of(model) == "anthropic" else "google"
        options["baseURL"] += f"/v1/publishers/{maker}"
        options |= {"project": key.project, "location": key.region}
    return entry


def _own_name(model: Model) -> str:
    """The model's name without OpenCode's own prefix for the provider, which users may type."""
    if not model.key or model.kind == "openrouter":
        return model.name
    return model.name.removeprefix(f"{_provider_id(model.key, model.name)}/")


def _config(briefing: Briefing) -> str:
    chosen, named = briefing.model, briefing.keys.values()
    providers = {
        _provider_id(key, ""): _provider(key, "") for key in named if key.built_in in _PROVIDERS
    }
    choice: Json = {}
    if chosen.key:
        name = _provider_id(chosen.key, chosen.name)
        providers[name] = _provider(chosen.key, _own_name(chosen))
        # Otherwise it may give side jobs, such as a title, to a model of another provider.
        choice = {"enabled_providers": [name]} if chosen.is_named else {}
    servers: dict[str, Json] = {}
    for name, server in briefing.mcp.items():
        if server.url:
            servers[name] = {"type": "remote", "url": server.url, "oauth": False}
        else:
            servers[name] = {"type": "local", "command": server.command}
    own = {"instructions": [INSTRUCTIONS_FILE], "plugin": [f"file://{FILES}/opencode.mjs"]}
    return json.dumps({**own, **choice, "provider": providers, "mcp": servers})


class OpenCode(Agent):
    name = "opencode"
    package = "opencode-ai"
    companions = (_PLUGIN_PACKAGE,)

    command = ("opencode",)
    unattended = ("--auto",)
    subcommand = ("run",)
    resume = ("--continue",)
    has_hooks = True
    acp = ("acp",)
    # The box has a bar down its left, and an empty row above and below the text. A wide window has
    # a side panel further right.
    input_box = r"┃( {3}.*)?\n *┃  PROBE( {3}.*)?\n *┃( {3}.*)?\n *┃  \w"

    env = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    hosts = https_hosts(
        "api.anthropic.com",
        "api.openai.com",
        "auth.openai.com",
        "chatgpt.com",
        "generativelanguage.googleapis.com",
        "opencode.ai",
        *COPILOT_HOSTS,
    )
    keys = tuple(_PROVIDERS)
    mixes_providers = True
    state = (_CONFIG, ".local/share/opencode", ".local/state/opencode")

    seeds = {f"{_CONFIG}/package-lock.json": _LOCK_FILE}
    seed_links = {f"{_CONFIG}/node_modules/{_PLUGIN_PACKAGE}": f"{_PACKAGES}/{_PLUGIN_PACKAGE}"}
    login = ("opencode", "auth", "login")
    callback = 1455
    credentials = (".local/share/opencode/auth.json",)
    login_fields = {".local/share/opencode/auth.json": logins.BY_PROVIDER}
    renewed_logins = logins.PROVIDERS_THAT_RENEW
    logins_add_up = True

    # The conversations themselves are in a database, which `profiles/division.py` divides row by
    # row.
    conversations = under(".local/share/opencode", "snapshot/*/*")
    traces = under(".local/share/opencode", "opencode.db-*", "log", "storage", "tool-output")
    imports = under(
        _CONFIG, "AGENTS.md", "agent", "agents", "command", "commands", "skill", "skills"
    )
    folder_variables = {".config": "XDG_CONFIG_HOME"}

    def needs_model(self, key: Key) -> bool:
        return not key.built_in

    def model_options(self, model: Model) -> list[str]:
        prefix = f"{_provider_id(model.key, model.name)}/" if model.key else ""
        return ["--model", prefix + _own_name(model)] if model.name else []

    def acp_argv(self, extra: Sequence[str], *, ask: bool) -> list[str]:
        """This subcommand has neither `--model` nor `--auto`, so a config stands in for both."""
        words, config = list(extra), dict[str, object]()
        while option := next((word for word in words[:-1] if word in ("-m", "--model")), None):
            at = words.index(option)
            config["model"], words[at : at + 2] = words[at + 1], []
        if not ask:
            config["permission"] = dict.fromkeys(_ASKED_BY_DEFAULT, "allow")
        variable = f"OPENCODE_CONFIG_CONTENT={json.dumps(config)}"
        return ["env", variable, *self.command, *self.acp, *words]

    def fork_conversation(self, move: Move) -> list[str]:
        return [PYTHON, "-Ic", _FORK_SCRIPT, move.old, move.new]

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(
            image_links={
                "/etc/opencode/opencode.json": f"{FILES}/opencode.json",
                _PACKAGES: f"{AGENTS}/opencode/lib/node_modules",
            },
            files={"opencode.json": _config(briefing), "opencode.mjs": hooks.JAVASCRIPT + _PLUGIN},
        )


AGENT = OpenCode()
