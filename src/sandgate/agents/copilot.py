"""GitHub's Copilot CLI."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sandgate.agents import hooks
from sandgate.agents.base import (
    COPILOT_HOSTS,
    USUAL_MODELS,
    Agent,
    Briefing,
    Contribution,
    Model,
    https_hosts,
    under,
)
from sandgate.agents.conversations import Move, copying, working_in
from sandgate.agents.logins import GITHUBS_HOSTS
from sandgate.base.container_paths import FILES
from sandgate.gateway.credentials.key import PLACEHOLDER, Key

_MCP_FILE = "copilot-mcp.json"
_INSTRUCTIONS_FOLDER = "/etc/copilot"
_HOOKS: dict[str, hooks.StepKind] = {
    "userPromptSubmitted": "prompt",
    "preToolUse": "tool",
    "notification": "waiting",
    "postToolUse": "working",
    "postToolUseFailure": "working",
    "agentStop": "done",
}
# Copilot's own --continue takes the last conversation of any folder, and so of any project. This
# script resumes the last conversation of the current folder instead.
_RESUME_IN_THIS_FOLDER = """
last=$(ls -t ~/.copilot/session-state/*/workspace.yaml | xargs -r grep -lxF "cwd: $PWD" | head -n 1)
[ -n "$last" ] || { echo "copilot has no conversation in this folder" >&2; exit 1; }
exec "$@" --resume="$(basename "${last%/*}")"
"""


def _policy() -> str:
    table = {
        event: [{"type": "command", "bash": hooks.command(kind)}] for event, kind in _HOOKS.items()
    }
    table["notification"][0]["matcher"] = "permission_prompt|elicitation_dialog"
    return json.dumps({"version": 1, "hooks": table})


def _model_variables(model: Model) -> dict[str, str | None]:
    variables: dict[str, str | None] = {"COPILOT_MODEL": model.name} if model.name else {}
    if not model.key:
        return variables
    is_anthropic = model.kind == "anthropic"
    return variables | {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_TYPE": "anthropic" if is_anthropic else "openai",
        "COPILOT_PROVIDER_BASE_URL": model.base_url if is_anthropic else model.openai_url,
        "COPILOT_PROVIDER_API_KEY": PLACEHOLDER,
        "COPILOT_PROVIDER_WIRE_API": "responses" if model.speaks_responses else None,
    }


class Copilot(Agent):
    name = "copilot"
    package = "@github/copilot"

    # Copilot's built-in MCP server is turned off, since it acts on every repository of the account.
    # Its web_fetch refuses the addresses that names have inside, so Sandgate's `fetch` replaces it.
    command = (
        "copilot",
        "--excluded-tools=web_fetch",
        "--disable-builtin-mcps",
        f"--additional-mcp-config=@{FILES}/{_MCP_FILE}",
    )
    unattended = ("--yolo",)
    headless = ("-p",)
    # This is a wrapper, so `argv` puts it before the command, unlike other agents' `resume`.
    resume = ("sh", "-c", _RESUME_IN_THIS_FOLDER, "sh")
    has_hooks = True
    acp = ("--acp",)
    image_paste = "@{path} "

    env = {"COPILOT_AUTO_UPDATE": "false", "COPILOT_CUSTOM_INSTRUCTIONS_DIRS": _INSTRUCTIONS_FOLDER}
    hosts = https_hosts(*COPILOT_HOSTS)
    keys = ("anthropic", "openai", "bedrock", "openrouter", "local")
    makers = {"bedrock": ("openai",)}
    usual_models = USUAL_MODELS
    state = (".copilot",)

    login = ("copilot", "login", "--device-code")  # A browser's callback would not be relayed.
    login_note = "Copilot's token opens your repositories to any sandbox that you allow GitHub"
    credentials = (".copilot/config.json",)
    login_fields = {
        ".copilot/config.json": {
            "copilotTokens|copilot_tokens|authTokens": {rf"{GITHUBS_HOSTS}:[\w.:-]+": "secret"},
            "loggedInUsers|lastLoggedInUser|logged_in_users|last_logged_in_user": {
                "host": GITHUBS_HOSTS,
                "login": "text",
            },
            "storeTokenPlaintext|store_token_plaintext": "text",
        }
    }

    conversations = (".copilot/session-state/*",)
    traces = under(".copilot", "session-store.db*", "command-history-state.json", "logs")
    imports = under(".copilot", "copilot-instructions.md", "agents", "skills")
    folder_variables = {".copilot": "COPILOT_HOME"}

    def needs_model(self, key: Key) -> bool:
        return True

    def model_options(self, model: Model) -> list[str]:
        return ["--model", model.name] if model.is_named and model.name else []

    def argv(
        self, prompt: str | None, extra: Sequence[str], *, ask: bool, resume: bool = False
    ) -> list[str]:
        """Also sets COPILOT_ALLOW_ALL, since no option stops Copilot asking to trust the folder."""
        trusting = [] if ask else ["env", "COPILOT_ALLOW_ALL=true"]
        resuming = self.resume if resume else ()
        return [*resuming, *trusting, *super().argv(prompt, extra, ask=ask)]

    def fork_conversation(self, move: Move) -> list[str]:
        return copying(move, ".copilot/session-state/*/events.jsonl", mark=working_in(move.old))

    def contribute(self, briefing: Briefing) -> Contribution:
        servers = {name: found | {"tools": ["*"]} for name, found in briefing.mcp_servers().items()}
        return Contribution(
            image_files={"/etc/github-copilot/policy.d/sandgate.json": _policy()},
            image_links={
                f"{_INSTRUCTIONS_FOLDER}/.github/instructions/sandgate.instructions.md": f"{FILES}/copilot.md"
            },
            files={
                _MCP_FILE: json.dumps({"mcpServers": servers}),
                "copilot.md": briefing.instructions,
            },
            variables=_model_variables(briefing.model),
        )


AGENT = Copilot()
