"""OpenAI's Codex."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.agents import hooks
from sandgate.agents.base import Agent, Briefing, Contribution, https_hosts, under
from sandgate.agents.conversations import Move, copying, working_in
from sandgate.base.container_paths import FILES
from sandgate.base.text import quoted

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
    key = briefing.keys.get("openai")
    if key:
        rows += [
            'model_provider = "sandgate"',
            "[model_providers.sandgate]",
            'name = "OpenAI, through Sandgate"',
            f'base_url = "{key.base_url}/v1"',
            f'env_key = "{key.env}"',
            'wire_api = "responses"',
        ]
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

    hosts = https_hosts("api.openai.com", "auth.openai.com", "chatgpt.com")
    startup_calls = ("raw.githubusercontent.com:443",)  # Codex fetches its announcements there.
    keys = ("openai",)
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

    def argv(
        self, prompt: str | None, extra: Sequence[str], *, ask: bool, resume: bool = False
    ) -> list[str]:
        # Without this option, Codex's interactive `resume` skips the conversations of headless
        # runs.
        if resume and prompt is None:
            extra = ["--include-non-interactive", *extra]
        return super().argv(prompt, extra, ask=ask, resume=resume)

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
