"""The agents, as data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandgate.config.addresses import Rule
from sandgate.config.schema import Settings
from sandgate.errors import UsageError

HOME = "/home/agent"
FILES = "/run/sandgate"


class Agent(NamedTuple):
    name: str
    command: tuple[str, ...]
    package: str | None = None
    unattended: tuple[str, ...] = ()
    headless: tuple[str, ...] = ()  # Goes before the prompt.
    subcommand: tuple[str, ...] = ()  # Goes before the options of a headless run.
    state: tuple[str, ...] = ()  # Folders of the home that live in its volume.
    seeds: Mapping[str, str] = {}  # Written only where the user has no such file.
    hosts: tuple[Rule, ...] = ()
    keys: tuple[str, ...] = ()  # The secrets that it can use.
    env: Mapping[str, str] = {}
    login: tuple[str, ...] = ()
    device_login: tuple[str, ...] = ()
    callback: int | None = None  # Where its browser login returns to.
    credentials: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()  # The user's own instructions, skills and commands.

    def argv(self, prompt: str | None, extra: Sequence[str], *, ask: bool) -> list[str]:
        options = [*(() if ask else self.unattended), *extra]
        if prompt is None:
            return [*self.command, *options]
        # A leading dash would make the prompt an option.
        text = f" {prompt}" if prompt.startswith("-") else prompt
        return [*self.command, *self.subcommand, *options, *self.headless, text]


def _hosts(names: str) -> tuple[Rule, ...]:
    return tuple(Rule(name, 443) for name in names.split())


def _under(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


_ANTHROPIC = _hosts("api.anthropic.com platform.claude.com claude.ai claude.com")
_OPENAI = _hosts("api.openai.com auth.openai.com chatgpt.com")
_GOOGLE = _hosts(
    "generativelanguage.googleapis.com oauth2.googleapis.com cloudcode-pa.googleapis.com www.googleapis.com"
)

BUILT_IN = {
    agent.name: agent
    for agent in (
        Agent(
            "claude",
            ("claude", f"--mcp-config={FILES}/claude-mcp.json"),
            "@anthropic-ai/claude-code",
            unattended=("--dangerously-skip-permissions",),
            headless=("-p",),
            state=(".claude",),
            seeds={".claude/.claude.json": '{"hasCompletedOnboarding": true}\n'},
            hosts=_ANTHROPIC,
            keys=("anthropic",),
            env={
                "CLAUDE_CONFIG_DIR": f"{HOME}/.claude",
                "CLAUDE_CODE_SANDBOXED": "1",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
                "IS_SANDBOX": "1",
            },
            login=("claude", "auth", "login"),
            device_login=("claude", "auth", "login"),
            credentials=(".claude/.credentials.json",),
            setup=_under(".claude", "CLAUDE.md rules skills commands agents output-styles"),
        ),
        Agent(
            "codex",
            ("codex",),
            "@openai/codex",
            unattended=("--dangerously-bypass-approvals-and-sandbox",),
            subcommand=("exec",),
            state=(".codex",),
            hosts=_OPENAI,
            keys=("openai",),
            login=("codex", "login"),
            device_login=("codex", "login", "--device-auth"),
            callback=1455,
            credentials=(".codex/auth.json",),
            setup=_under(".codex", "AGENTS.md prompts skills"),
        ),
        Agent(
            "opencode",
            ("opencode",),
            "opencode-ai",
            unattended=("--auto",),
            subcommand=("run",),
            state=(".config/opencode", ".local/share/opencode", ".local/state/opencode"),
            hosts=(*_ANTHROPIC[:1], *_OPENAI, *_GOOGLE[:1], *_hosts("opencode.ai")),
            keys=("anthropic", "openai", "gemini"),
            env={"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"},
            login=("opencode", "auth", "login"),
            device_login=("opencode", "auth", "login"),
            callback=1455,
            credentials=(".local/share/opencode/auth.json",),
            setup=_under(
                ".config/opencode", "AGENTS.md agent agents command commands skill skills"
            ),
        ),
        Agent(
            "gemini",
            ("gemini",),
            "@google/gemini-cli",
            unattended=("--yolo",),
            headless=("-p",),
            state=(".gemini",),
            hosts=_GOOGLE,
            keys=("gemini",),
            env={"GEMINI_CLI_TRUST_WORKSPACE": "true", "NO_BROWSER": "true"},
            login=("gemini",),
            device_login=("gemini",),
            credentials=_under(".gemini", "oauth_creds.json gemini-credentials.json"),
            setup=_under(".gemini", "GEMINI.md commands skills agents"),
        ),
    )
}


def known(settings: Settings) -> dict[str, Agent]:
    custom = {
        name: Agent(
            name,
            found.command,
            found.npm,
            found.unattended,
            found.headless,
            state=tuple(folder.rstrip("/") for folder in found.state),
            hosts=found.allow,
            login=found.login,
            device_login=found.login,
            callback=found.callback,
        )
        for name, found in settings.agents.items()
    }
    return BUILT_IN | custom


def get(settings: Settings, name: str | None) -> Agent:
    agents, name = known(settings), name or settings.default_agent
    name = name if name in agents else name.lower()
    if name not in agents:
        raise UsageError(
            f"there is no agent called '{name}'",
            f"use one of {', '.join(agents)}, or define it under `agents` in the settings",
        )
    return agents[name]
