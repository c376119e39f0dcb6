"""Qwen Code."""

from __future__ import annotations

import json

from sandgate.agents import hooks
from sandgate.agents.base import Agent, Briefing, Contribution, https_hosts, under
from sandgate.agents.conversations import Move, copying, dashed
from sandgate.base.container_paths import FILES, INSTRUCTIONS_FILE

# For each key: Qwen's name for that kind of API, and a model, which `-- --model NAME` overrides.
_SETTINGS_BY_KEY = {
    "openai": ("openai", "gpt-5.4"),
    "anthropic": ("anthropic", "claude-sonnet-4-6"),
}
_API_KEY_FIELDS = {r"[A-Z_]+_API_KEY": "secret"}
_HOOKS = hooks.table(
    {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "tool",
        "Notification:permission_prompt": "waiting",
        "PostToolUse": "working",
        "PostToolUseFailure": "working",
        "Stop": "done",
    }
)


def _defaults(briefing: Briefing) -> str:
    """The text of Qwen's system defaults, which the user's own Qwen settings override."""
    servers = {
        name: {"httpUrl": server["url"]} if "url" in server else server
        for name, server in briefing.mcp_servers().items()
    }
    print_instructions = (
        f"jq -Rs '{{hookSpecificOutput: {{additionalContext: .}}}}' {INSTRUCTIONS_FILE}"
    )
    settings: dict[str, object] = {
        "$version": 4,
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "mcpServers": servers,
        "hooks": {
            "SessionStart": [{"hooks": [{"type": "command", "command": print_instructions}]}],
            **_HOOKS,
        },
    }
    name = next((name for name in _SETTINGS_BY_KEY if name in briefing.keys), None)
    if name:
        kind, model = _SETTINGS_BY_KEY[name]
        settings |= {"security": {"auth": {"selectedType": kind}}, "model": {"name": model}}
    return json.dumps(settings)


class Qwen(Agent):
    name = "qwen"
    package = "@qwen-code/qwen-code"

    command = ("qwen",)
    unattended = ("--yolo",)
    attended = ("--approval-mode=default",)
    headless = ("-p",)
    resume = ("--continue",)
    has_hooks = True

    env = {"QWEN_CODE_SUPPRESS_YOLO_WARNING": "1"}
    hosts = https_hosts(
        *("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"),
        *("coding.dashscope.aliyuncs.com", "coding-intl.dashscope.aliyuncs.com"),
    )
    keys = tuple(_SETTINGS_BY_KEY)
    state = (".qwen",)

    login = ("qwen",)
    login_note = "type /auth on Qwen Code's screen. A key that you give it there stays inside"
    credentials = under(".qwen", "oauth_creds.json", ".env")
    login_fields = {
        ".qwen/oauth_creds.json": {
            "access_token|refresh_token|id_token": "secret",
            "token_type|expiry_date": "text",
            "resource_url": r"portal\.qwen\.ai",
        },
        ".qwen/.env": _API_KEY_FIELDS,
        ".qwen/settings.json": {
            "env": _API_KEY_FIELDS,
            "security": {"auth": {"selectedType": "text"}},
            "model": {"name": "text"},
            "modelProviders": {
                r"[\w-]+": {
                    "id|name|envKey": "text",
                    "baseUrl": r"https://(coding(-intl)?\.dashscope|dashscope(-intl)?)\.aliyuncs\.com/[\w/-]*",
                }
            },
        },
    }
    renewed_logins = ""  # The refresh token is at the top level of the file, in no named object.

    conversations = under(".qwen", "projects/*", "tmp/*")
    traces = under(".qwen", "debug/*", "todos/*", "file-history/*", "plans/*")
    imports = under(".qwen", "QWEN.md", "commands", "skills", "agents")

    def fork_conversation(self, move: Move) -> list[str]:
        old, new = (f".qwen/projects/{dashed(folder)}/chats" for folder in (move.old, move.new))
        return copying(move, f"{old}/*.jsonl", destination=new)

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(
            image_links={"/etc/qwen-code/system-defaults.json": f"{FILES}/qwen.json"},
            files={"qwen.json": _defaults(briefing)},
        )


AGENT = Qwen()
