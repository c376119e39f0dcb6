"""The system files through which the agents learn about the sandbox. Pure.

None of them is a file of the user's or of the workspace's.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

from sandgate.config.addresses import MCP_PORT, PROXY_PORT
from sandgate.config.schema import McpServer, Settings
from sandgate.credentials.keys import Key
from sandgate.records import Json
from sandgate.sandbox.agents import FILES

GEMINI_WITH_KEY = "/etc/gemini-cli/with-key.json"
_INSTRUCTIONS = f"{FILES}/instructions.md"


def _servers(settings: Settings) -> dict[str, McpServer]:
    own = {"sandgate": McpServer(url=f"http://127.0.0.1:{MCP_PORT}/mcp")}
    return {**settings.mcp, **(own if settings.databases.admin_url else {})}


def _usual_form(server: McpServer) -> Json:
    if server.url:
        return {"type": "http", "url": server.url}
    return {"command": server.command[0], "args": server.command[1:]}


def _quoted(value: object) -> str:
    """A string or a list of them, as both TOML and git's config read it."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "")


def baked(settings: Settings) -> dict[str, str]:
    """For the image. Gemini reads system settings only from files that root owns."""
    tell = f"jq -Rs '{{hookSpecificOutput: {{additionalContext: .}}}}' {_INSTRUCTIONS}"
    gemini = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "hooks": {
            "SessionStart": [{"hooks": [{"name": "sandgate", "type": "command", "command": tell}]}]
        },
        "mcpServers": {name: _usual_form(server) for name, server in _servers(settings).items()},
    }
    with_key = gemini | {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    return {
        "/etc/gemini-cli/settings.json": json.dumps(gemini),
        GEMINI_WITH_KEY: json.dumps(with_key),
        "/etc/claude-code/managed-settings.json": '{"skipDangerousModePermissionPrompt": true}',
        "/etc/ssh/ssh_config.d/sandgate.conf": (
            "Host * !localhost !127.0.0.1 !::1\n"
            f"  ProxyCommand nc -X connect -x 127.0.0.1:{PROXY_PORT} %h %p\n"
            "  StrictHostKeyChecking accept-new\n"
        ),
    }


def _codex(settings: Settings, keys: Mapping[str, Key], workspace: str) -> str:
    rows = [
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "feedback.enabled = false",
        "features.plugins = false",
        "features.daemon_auto_start = false",
        f'projects.{_quoted(workspace)}.trust_level = "trusted"',
    ]
    if key := keys.get("openai"):
        rows += [
            'model_provider = "sandgate"',
            "[model_providers.sandgate]",
            'name = "OpenAI, through Sandgate"',
            f'base_url = "{key.base_url}/v1"',
            f'env_key = "{key.env}"',
            'wire_api = "responses"',
        ]
    for name, server in _servers(settings).items():
        rows.append(f"[mcp_servers.{_quoted(name)}]")
        rows += [f"{k} = {_quoted(v)}" for k, v in _usual_form(server).items() if k != "type"]
    return "\n".join(rows) + "\n"


def _opencode(settings: Settings, keys: Mapping[str, Key]) -> str:
    paths = {
        "anthropic": ("anthropic", "v1"),
        "openai": ("openai", "v1"),
        "gemini": ("google", "v1beta"),
    }
    providers = {
        provider: {"options": {"baseURL": f"{key.base_url}/{path}", "apiKey": f"{{env:{key.env}}}"}}
        for name, (provider, path) in paths.items()
        if (key := keys.get(name))
    }
    servers = {
        name: {"type": "remote", "url": server.url, "oauth": False}
        if server.url
        else {"type": "local", "command": server.command}
        for name, server in _servers(settings).items()
    }
    return json.dumps({"instructions": [_INSTRUCTIONS], "provider": providers, "mcp": servers})


def _gitconfig(identity: Mapping[str, str], keys: Mapping[str, Key]) -> str:
    rows = [
        "[user]",
        *(f"{key.removeprefix('user.')} = {_quoted(v)}" for key, v in identity.items()),
    ]
    if key := keys.get("github"):
        forms = dict.fromkeys((f"{key.upstream}/", "https://github.com/", "git@github.com:"))
        rows += [f'[url "{key.base_url}/"]', *(f"insteadOf = {_quoted(form)}" for form in forms)]
    return "\n".join(rows) + "\n"


def live(
    settings: Settings,
    keys: Mapping[str, Key],
    identity: Mapping[str, str],
    workspace: str,
    instructions: str,
) -> dict[str, str]:
    """Written to a tmpfs at each start and each change. The image links to them."""
    servers = {name: _usual_form(server) for name, server in _servers(settings).items()}
    return {
        "instructions.md": instructions,
        "claude-mcp.json": json.dumps({"mcpServers": servers}),
        "codex.toml": _codex(settings, keys, workspace),
        "codex-requirements.toml": f"additional_developer_instructions = {_quoted(instructions)}\n",
        "opencode.json": _opencode(settings, keys),
        "gitconfig": _gitconfig(identity, keys),
    }
