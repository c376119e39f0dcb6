"""Qwen Code."""

from __future__ import annotations

import json
import re

from sandgate.agents import hooks
from sandgate.agents.base import (
    USUAL_MODELS,
    Agent,
    Briefing,
    Contribution,
    Model,
    https_hosts,
    under,
)
from sandgate.agents.conversations import Move, copying, dashed
from sandgate.base.container_paths import FILES, INSTRUCTIONS_FILE
from sandgate.gateway.credentials.key import Key

# Those of Model Studio, and of its Coding Plan and Token Plan.
_HOSTS = (
    *(f"{name}.aliyuncs.com" for name in ("dashscope", "dashscope-intl", "dashscope-us")),
    *(f"{name}.dashscope.aliyuncs.com" for name in ("cn-hongkong", "coding", "coding-intl")),
    *(f"token-plan.{region}.maas.aliyuncs.com" for region in ("cn-beijing", "ap-southeast-1")),
)
_API_KEY_FIELDS = {r"[A-Z_]+_API_KEY": "secret"}
_OWN_KEYS = (
    r'"(BAILIAN\w+|DASHSCOPE|DEEPSEEK|IDEALAB|MINIMAX|MODELSCOPE|MOONSHOT|ZAI)_API_KEY"'
    r'|"QWEN_CUSTOM_API_KEY\w*"|"auth"\s*:\s*\{[^{}]*"apiKey"'
)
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


def _auth_type(model: Model) -> str:
    """Over Chat Completions, Qwen Code sends `max_tokens`, which OpenAI's newer models refuse."""
    if model.kind == "anthropic":
        return "anthropic"
    return "openai-responses" if model.speaks_responses else "openai"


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
    model = briefing.model
    if model.key and model.name:
        kind = _auth_type(model)
        url = model.base_url if kind == "anthropic" else model.openai_url
        entry = {"id": model.name, "baseUrl": url, "envKey": model.key.env}
        settings["modelProviders"] = {kind: [entry]}
        settings |= {"security": {"auth": {"selectedType": kind}}, "model": {"name": model.name}}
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
    acp = ("--acp",)
    image_paste = "@{path} "

    env = {"QWEN_CODE_SUPPRESS_YOLO_WARNING": "1"}
    hosts = https_hosts(*_HOSTS)
    keys = ("openai", "anthropic", "bedrock", "openrouter", "local")
    makers = {"bedrock": ("openai",)}
    usual_models = USUAL_MODELS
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
                    "baseUrl": rf"https://({'|'.join(map(re.escape, _HOSTS))})/[\w/-]*",
                }
            },
        },
    }
    keys_in_settings = dict.fromkeys(
        under(".qwen", "settings.json", "settings.json.orig"), _OWN_KEYS
    )
    renewed_logins = ""  # The refresh token is at the top level of the file, in no named object.

    conversations = under(".qwen", "projects/*", "tmp/*")
    traces = under(".qwen", "debug/*", "todos/*", "file-history/*", "plans/*")
    imports = under(".qwen", "QWEN.md", "commands", "skills", "agents")

    def needs_model(self, key: Key) -> bool:
        return True

    def model_options(self, model: Model) -> list[str]:
        if not model.is_named or not model.name:
            return []
        return [*(["--auth-type", _auth_type(model)] if model.key else []), "--model", model.name]

    def fork_conversation(self, move: Move) -> list[str]:
        old, new = (f".qwen/projects/{dashed(folder)}/chats" for folder in (move.old, move.new))
        return copying(move, f"{old}/*.jsonl", destination=new)

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(
            image_links={"/etc/qwen-code/system-defaults.json": f"{FILES}/qwen.json"},
            files={"qwen.json": _defaults(briefing)},
        )


AGENT = Qwen()
