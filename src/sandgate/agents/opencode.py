"""OpenCode."""

from __future__ import annotations

import json

from sandgate.agents.base import Agent, Briefing, Contribution, https_hosts, under
from sandgate.container_paths import AGENTS, FILES, INSTRUCTIONS_FILE, PROGRAMS
from sandgate.serialization import Json

_CONFIG = ".config/opencode"
# It installs this in its config folder at each start, unless the lock file there lists it.
_PLUGIN_KIT = "@opencode-ai/plugin"
_PACKAGES = f"{PROGRAMS}/packages"  # Users' volumes have links that lead through this one.
_LOCK = json.dumps({"packages": {"": {"dependencies": {_PLUGIN_KIT: "*"}}}})
# For each key: OpenCode's name for its provider, and the path that it expects after a base URL.
_PROVIDERS = {
    "anthropic": ("anthropic", "/v1"),
    "openai": ("openai", "/v1"),
    "gemini": ("google", "/v1beta"),
}


def _config(briefing: Briefing) -> str:
    providers = {}
    for name, (provider, path) in _PROVIDERS.items():
        key = briefing.keys.get(name)
        if key:
            options = {"baseURL": key.base_url + path, "apiKey": f"{{env:{key.env}}}"}
            providers[provider] = {"options": options}
    servers: dict[str, Json] = {}
    for name, server in briefing.mcp.items():
        if server.url:
            servers[name] = {"type": "remote", "url": server.url, "oauth": False}
        else:
            servers[name] = {"type": "local", "command": server.command}
    return json.dumps({"instructions": [INSTRUCTIONS_FILE], "provider": providers, "mcp": servers})


class OpenCode(Agent):
    name = "opencode"
    package = "opencode-ai"
    companions = (_PLUGIN_KIT,)

    command = ("opencode",)
    unattended = ("--auto",)
    subcommand = ("run",)
    resume = ("--continue",)

    env = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    hosts = https_hosts(
        "api.anthropic.com",
        "api.openai.com",
        "auth.openai.com",
        "chatgpt.com",
        "generativelanguage.googleapis.com",
        "opencode.ai",
    )
    keys = tuple(_PROVIDERS)
    state = (_CONFIG, ".local/share/opencode", ".local/state/opencode")

    seeds = {f"{_CONFIG}/package-lock.json": _LOCK}
    seed_links = {f"{_CONFIG}/node_modules/{_PLUGIN_KIT}": f"{_PACKAGES}/{_PLUGIN_KIT}"}
    login = ("opencode", "auth", "login")
    callback = 1455
    credentials = (".local/share/opencode/auth.json",)

    imports = under(
        _CONFIG, "AGENTS.md", "agent", "agents", "command", "commands", "skill", "skills"
    )
    moved_by = {".config": "XDG_CONFIG_HOME"}

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(
            image_links={
                "/etc/opencode/opencode.json": f"{FILES}/opencode.json",
                _PACKAGES: f"{AGENTS}/opencode/lib/node_modules",
            },
            files={"opencode.json": _config(briefing)},
        )


AGENT = OpenCode()
