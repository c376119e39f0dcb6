"""OpenAI's Codex."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.agents import hooks
from sandgate.agents.base import Adapter, Agent, Briefing, Contribution, Model, https_hosts, under
from sandgate.agents.conversations import Move, copying, working_in
from sandgate.base.container_paths import FILES
from sandgate.base.errors import UsageError
from sandgate.base.text import quoted
from sandgate.gateway.credentials.key import PLACEHOLDER
from sandgate.gateway.credentials.providers.bedrock import runs_across_regions

_HOOKS: dict[str, hooks.StepKind] = {
    "UserPromptSubmit": "prompt",
    "PreToolUse": "tool",
    "PermissionRequest": "waiting",
    "PostToolUse": "working",
    "Stop": "done",
    "Interrupt": "done",
}


def _requirements(briefing: Briefing) -> str:
    """The text of Codex's requirements.toml.

    The hooks go here, because Codex runs a hook from any other file only after the user has trusted
    it.
    """
    rows = [f"additional_developer_instructions = {quoted(briefing.instructions)}"]
    # This turns off the tools of the apps that are connected to a ChatGPT account.
    rows.append("features.apps = false")
    for event, kind in _HOOKS.items():
        rows += [f"[[hooks.{event}]]", f"[[hooks.{event}.hooks]]", 'type = "command"']
        rows.append(f"command = {quoted(hooks.command(kind))}")
    return "\n".join(rows) + "\n"


def _provider_id(model: Model) -> str:
    """Codex's own providers for Bedrock know which models and features it has."""
    if model.kind != "bedrock":
        return "sandgate"
    return "amazon-bedrock-runtime" if runs_across_regions(model.name) else "amazon-bedrock"


def _choice_of(model: Model) -> list[str]:
    rows = [f"model={quoted(model.name)}"] if model.name else []
    rows += [f'model_provider="{_provider_id(model)}"'] if model.key else []
    return rows + (['web_search="disabled"'] if model.kind == "local" else [])


def _provider_table(model: Model) -> list[str]:
    if not model.key:
        return []
    rows = [f"[model_providers.{_provider_id(model)}]", f'base_url = "{model.openai_url}"']
    if model.kind == "bedrock":  # With a token, it looks for no AWS credentials.
        return [*rows, f'auth = {{command = "/bin/echo", args = ["{PLACEHOLDER}"]}}']
    rows += [f'name = "{model.key.name}, through Sandgate"', 'wire_api = "responses"']
    rows.append(f'env_key = "{model.key.env}"')
    if model.key.built_in == "openai":  # Codex assumes these only of its own provider for OpenAI.
        rows += ["supports_standalone_web_search = true", 'capabilities.remote_compaction = "v2"']
    return rows


def _config(briefing: Briefing) -> str:
    rows = [
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "feedback.enabled = false",
        "features.apps = false",
        "features.plugins = false",
        "features.daemon_auto_start = false",
        f'projects.{quoted(briefing.workspace)}.trust_level = "trusted"',
    ]
    rows += _choice_of(briefing.model) + _provider_table(briefing.model)
    for name, server in briefing.mcp_servers().items():
        rows.append(f"[mcp_servers.{quoted(name)}]")
        rows += [f"{field} = {quoted(value)}" for field, value in server.items() if field != "type"]
        if "command" in server:  # Codex gives a server only the variables that it is told to.
            rows.append(f"env_vars = {quoted(briefing.variable_names)}")
    return "\n".join(rows) + "\n"


class Codex(Agent):
    name = "codex"
    package = "@openai/codex"

    command = ("codex",)
    unattended = ("--dangerously-bypass-approvals-and-sandbox",)
    # Codex's own sandbox needs a user namespace, which ours forbids.
    attended = ("-c", 'sandbox_mode="danger-full-access"')
    subcommand = ("exec",)
    resume = ("resume", "--last")
    has_hooks = True
    adapter = Adapter("@agentclientprotocol/codex-acp", "CODEX_PATH")
    unattended_mode = "agent-full-access"

    hosts = https_hosts("api.openai.com", "auth.openai.com", "chatgpt.com")
    startup_calls = ("raw.githubusercontent.com:443",)  # Codex fetches its announcements there.
    keys = ("openai", "bedrock", "openrouter", "local")
    makers = {"bedrock": ("openai",)}
    usual_models = {"openrouter": "~openai/gpt-latest"}
    state = (".codex",)

    login = ("codex", "login")
    device_login = ("codex", "login", "--device-auth")
    callback = 1455
    credentials = (".codex/auth.json",)
    login_fields = {
        ".codex/auth.json": {
            "OPENAI_API_KEY": "secret",
            "auth_mode|last_refresh": "text",
            "tokens": {"id_token|access_token|refresh_token": "secret", "account_id": "text"},
        }
    }
    renewed_logins = "tokens"

    conversations = under(".codex", "sessions/*/*/*/*", "archived_sessions/*")
    # Codex rebuilds its SQLite databases from the conversations, so they need not be divided.
    traces = under(".codex", "*.sqlite*", "shell_snapshots/*", "memories", "log", "tmp", ".tmp")
    imports = under(".codex", "AGENTS.md", "prompts", "skills")
    folder_variables = {".codex": "CODEX_HOME"}

    def attended_in(self, workspace: str) -> list[str]:
        """Without its own sandbox, Codex asks about each command only in an untrusted project."""
        return ["-c", f'projects={{{quoted(workspace)}={{trust_level="untrusted"}}}}']

    def model_options(self, model: Model) -> list[str]:
        rows = _choice_of(model) if model.is_named or model.name else []
        return [word for row in rows for word in ("-c", row)]

    def argv(
        self, prompt: str | None, extra: Sequence[str], *, ask: bool, resume: bool = False
    ) -> list[str]:
        # Without this option, Codex's interactive `resume` skips the conversations of headless
        # runs.
        if resume and prompt is None:
            extra = ["--include-non-interactive", *extra]
        return super().argv(prompt, extra, ask=ask, resume=resume)

    def acp_argv(self, extra: Sequence[str], *, ask: bool) -> list[str]:
        if ask:  # The adapter asks only where Codex's own sandbox would refuse.
            raise UsageError(
                "in an editor, codex cannot ask before each command",
                "leave --ask out, or use `agent-start codex --ask` on a terminal",
            )
        return super().acp_argv(extra, ask=ask)

    def fork_conversation(self, move: Move) -> list[str]:
        return copying(move, ".codex/sessions/*/*/*/*.jsonl", mark=working_in(move.old))

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(
            image_links={
                "/etc/codex/config.toml": f"{FILES}/codex.toml",
                "/etc/codex/requirements.toml": f"{FILES}/codex-requirements.toml",
            },
            files={
                "codex.toml": _config(briefing),
                "codex-requirements.toml": _requirements(briefing),
            },
        )


AGENT = Codex()
