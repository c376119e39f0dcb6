"""Claude Code."""

from __future__ import annotations

import json

from sandgate.agents import hooks
from sandgate.agents.base import Adapter, Agent, Briefing, Contribution, Model, https_hosts, under
from sandgate.agents.conversations import Move, copying, dashed
from sandgate.agents.models import maker_of
from sandgate.base.container_paths import HOME, INSTRUCTIONS_FILE, MCP_FILE
from sandgate.gateway.credentials.key import PLACEHOLDER

_MANAGED_SETTINGS = {
    "skipDangerousModePermissionPrompt": True,
    # WebFetch would otherwise ask Anthropic's API about each host first, in a request that does not
    # go through the broker.
    "skipWebFetchPreflight": True,
    "disableClaudeAiConnectors": True,
    "hooks": hooks.table(
        {
            "UserPromptSubmit": "prompt",
            "PreToolUse": "tool",
            "PermissionRequest": "waiting",
            "Notification:elicitation_dialog": "waiting",
            "PostToolUse": "working",
            "PostToolUseFailure": "working",
            "Stop": "done",
            "StopFailure": "waiting",
            "Notification:idle_prompt": "done",  # No other hook follows an interruption.
        }
    ),
}


def _own_variables(model: Model) -> dict[str, str | None]:
    """The variables that mean something only to Claude Code."""
    key = model.key
    if key and model.kind == "bedrock":
        return {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": key.base_url,
        }
    if key and model.kind == "vertex":
        return {
            "CLAUDE_CODE_USE_VERTEX": "1",
            "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
            "ANTHROPIC_VERTEX_BASE_URL": f"{key.base_url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": key.project,
            "CLOUD_ML_REGION": key.region,
        }
    # It would ask Anthropic whether `/fast` is allowed, in a request that bypasses the broker.
    return {"CLAUDE_CODE_SKIP_FAST_MODE_ORG_CHECK": "1"} if model.kind == "anthropic" else {}


def _shared_variables(model: Model) -> dict[str, str | None]:
    """The variables that other programs read too. Only a sandbox that is for Claude gets them."""
    key, variables = model.key, dict[str, str | None]()
    if model.name:
        variables["ANTHROPIC_MODEL"] = model.name
    if key and model.kind == "bedrock":
        variables["AWS_REGION"] = key.region  # It decides which names the models have.
    elif key and model.kind != "vertex":
        # Claude Code asks for confirmation before it uses an API key, but not before it uses a
        # token, so the placeholder is given as a token.
        variables |= dict.fromkeys((key.env, "ANTHROPIC_API_KEY"))
        variables |= {"ANTHROPIC_AUTH_TOKEN": PLACEHOLDER, "ANTHROPIC_BASE_URL": key.base_url}
    # It gives side jobs to models of other sizes, which these providers know by other names.
    for size in ("fable", "opus", "sonnet", "haiku"):
        variable = f"ANTHROPIC_DEFAULT_{size.upper()}_MODEL"
        if model.kind == "openrouter" and (not model.name or maker_of(model.name) == "anthropic"):
            variables[variable] = f"~anthropic/claude-{size}-latest"
        elif model.name and model.kind in ("openrouter", "local"):
            variables[variable] = model.name
    return variables


class Claude(Agent):
    name = "claude"
    package = "@anthropic-ai/claude-code"

    command = ("claude", f"--mcp-config={MCP_FILE}")
    unattended = ("--dangerously-skip-permissions",)
    attended = ("--permission-mode=default",)
    headless = ("-p",)
    resume = ("--continue",)
    has_hooks = True
    adapter = Adapter("@agentclientprotocol/claude-agent-acp", "CLAUDE_CODE_EXECUTABLE")
    unattended_mode = "bypassPermissions"

    env = {
        "CLAUDE_CONFIG_DIR": f"{HOME}/.claude",
        "CLAUDE_CODE_SANDBOXED": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "IS_SANDBOX": "1",
    }
    hosts = https_hosts("api.anthropic.com", "platform.claude.com", "claude.ai", "claude.com")
    keys = ("anthropic", "bedrock", "vertex", "openrouter", "local")
    makers = dict.fromkeys(("bedrock", "vertex"), ("anthropic",))
    state = (".claude",)
    seeds = {".claude/.claude.json": '{"hasCompletedOnboarding": true}\n'}

    login = ("claude", "auth", "login")
    credentials = (".claude/.credentials.json",)
    login_fields = {
        ".claude/.credentials.json": {
            "claudeAiOauth": {
                "accessToken|refreshToken": "secret",
                "expiresAt|refreshTokenExpiresAt|scopes|clientId": "text",
                "subscriptionType|rateLimitTier": "text",
            }
        },
        ".claude/.claude.json": {
            "primaryApiKey": "secret",
            "oauthAccount": {r"\w+(Uuid|Address|Role|Type|Tier)": "text"},
        },
    }
    renewed_logins = "claudeAiOauth"

    conversations = (".claude/projects/*",)
    traces = under(
        ".claude",
        *("file-history/*", "todos/*", "tasks/*", "teams/*", "plans/*", "session-env/*"),
        *("debug/*", "image-cache/*", "paste-cache/*", "uploads/*", "sessions/*", "jobs/*"),
        *("shell-snapshots", "backups", ".claude.json.backup*", "telemetry", "usage-data"),
    )
    imports = under(
        ".claude", "CLAUDE.md", "rules", "skills", "commands", "agents", "output-styles"
    )
    folder_variables = {".claude": "CLAUDE_CONFIG_DIR"}

    def fork_conversation(self, move: Move) -> list[str]:
        old, new = (f".claude/projects/{dashed(folder)}" for folder in (move.old, move.new))
        return copying(move, f"{old}/*.jsonl", destination=new)

    def contribute(self, briefing: Briefing) -> Contribution:
        variables = _own_variables(briefing.model)
        if briefing.agent == self.name:
            variables |= _shared_variables(briefing.model)
        return Contribution(
            image_files={"/etc/claude-code/managed-settings.json": json.dumps(_MANAGED_SETTINGS)},
            image_links={"/etc/claude-code/CLAUDE.md": INSTRUCTIONS_FILE},
            variables=variables,
        )


AGENT = Claude()
