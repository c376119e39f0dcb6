"""Google's Gemini CLI."""

from __future__ import annotations

import json

from sandgate.agents import hooks
from sandgate.agents.base import Agent, Briefing, Contribution, Model, https_hosts, under
from sandgate.agents.conversations import Move, copying
from sandgate.base.container_paths import FILES, INSTRUCTIONS_FILE, MANAGED
from sandgate.base.paths import digest
from sandgate.gateway.credentials.key import PLACEHOLDER

_SETTINGS_VARIABLE = "GEMINI_CLI_SYSTEM_SETTINGS_PATH"
# Gemini distrusts a file unless only root can write each folder above it, so /etc will not do.
_SETTINGS = f"{MANAGED}/gemini-cli/settings.json"
_AUTH_TYPES = {"gemini": "gemini-api-key", "vertex": "vertex-ai"}  # For each key.
_HOOKS = hooks.table(
    {
        "BeforeAgent": "prompt",
        "BeforeTool": "tool",
        "Notification": "waiting",
        "AfterTool": "working",
        "AfterAgent": "done",
    }
)


def _variables(model: Model, *, is_started: bool) -> dict[str, str | None]:
    file = f"{MANAGED}/gemini-cli/with-{model.kind}.json" if model.key else _SETTINGS
    variables: dict[str, str | None] = {_SETTINGS_VARIABLE: file}
    if not is_started:  # Other programs read the rest too.
        return variables
    if model.name:
        variables["GEMINI_MODEL"] = model.name
    if model.kind == "gemini":
        variables |= {"GEMINI_API_KEY": PLACEHOLDER, "GOOGLE_GEMINI_BASE_URL": model.base_url}
    if model.kind == "vertex":  # With a key, it looks for no login, and names no project.
        variables |= {"GOOGLE_API_KEY": PLACEHOLDER, "GOOGLE_VERTEX_BASE_URL": model.base_url}
    return variables


class Gemini(Agent):
    name = "gemini"
    package = "@google/gemini-cli"

    command = ("gemini",)
    unattended = ("--yolo",)
    headless = ("-p",)
    resume = ("--resume", "latest")
    has_hooks = True
    acp = ("--acp",)
    has_hooks_in_editor = False
    image_paste = "@{path} "
    input_box = r"^\W?[ ]?[>*] PROBE\W*$"

    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "NO_BROWSER": "true"}
    hosts = https_hosts(
        "generativelanguage.googleapis.com",
        "oauth2.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "www.googleapis.com",
    )
    keys = tuple(_AUTH_TYPES)
    makers = {"vertex": ("google",)}
    state = (".gemini",)

    home_links = {
        ".gemini/extensions/sandgate/gemini-extension.json": f"{FILES}/gemini-extension.json",
        ".gemini/extensions/sandgate/GEMINI.md": INSTRUCTIONS_FILE,
    }
    login = ("gemini",)
    login_note = (
        "Google no longer lets a personal account log in to Gemini CLI; only an organisation's"
        " licence does. With a personal account, use an API key: `sandgate secret add gemini`"
    )
    login_env = {_SETTINGS_VARIABLE: _SETTINGS}
    credentials = under(".gemini", "oauth_creds.json", "gemini-credentials.json")
    login_fields = {
        ".gemini/oauth_creds.json": {
            "access_token|refresh_token|id_token": "secret",
            "token_type|expiry_date": "text",
            "scope": r"(openid ?|https://www\.googleapis\.com/auth/[\w.-]+ ?)+",
        },
        # This file is encrypted, so it is shared whole. It holds an API key.
        ".gemini/gemini-credentials.json": None,
        ".gemini/google_accounts.json": {"active": "text"},
        ".gemini/settings.json": {"security": {"auth": {"selectedType": "text"}}},
    }

    conversations = under(".gemini", "tmp/*", "history/*")
    imports = under(".gemini", "GEMINI.md", "commands", "skills", "agents")

    def fork_conversation(self, move: Move) -> list[str]:
        """Puts the copy in a folder that is named by the digest of the new path.

        Gemini finds such a folder, and moves it to a name of its own choice.
        """
        old, new = digest(move.old, 64), digest(move.new, 64)
        pattern, destination = ".gemini/tmp/*/chats/session-*.jsonl", f".gemini/tmp/{new}/chats"
        return copying(move, pattern, mark=old, destination=destination, names={old: new})

    def contribute(self, briefing: Briefing) -> Contribution:
        """Gemini reads system settings only from files that root owns, so they go in the image.

        The MCP servers and the instructions can change, so they come as an extension. A hook would
        put the instructions before the first prompt, and Gemini would then drop that prompt when it
        resumes.
        """
        extension = {"name": "sandgate", "version": "1.0.0", "mcpServers": briefing.mcp_servers()}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            # It refuses the addresses that names have inside. Sandgate's `fetch` tool replaces it.
            "tools": {"exclude": ["web_fetch"]},
            "hooks": _HOOKS,
            "hooksConfig": {"notifications": False},
        }
        files = {"/etc/gemini-cli/settings.json": json.dumps(settings)}
        for kind, auth_type in _AUTH_TYPES.items():
            with_key = settings | {"security": {"auth": {"selectedType": auth_type}}}
            files[f"/etc/gemini-cli/with-{kind}.json"] = json.dumps(with_key)
        return Contribution(
            image_files=files,
            files={"gemini-extension.json": json.dumps(extension)},
            variables=_variables(briefing.model, is_started=briefing.agent == self.name),
        )


AGENT = Gemini()
