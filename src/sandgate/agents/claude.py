"""Claude Code."""

from __future__ import annotations

from sandgate.agents.base import Agent, Briefing, Contribution, https_hosts, under
from sandgate.container_paths import HOME, INSTRUCTIONS_FILE, MCP_FILE
from sandgate.credentials.key import PLACEHOLDER


class Claude(Agent):
    name = "claude"
    package = "@anthropic-ai/claude-code"

    command = ("claude", f"--mcp-config={MCP_FILE}")
    unattended = ("--dangerously-skip-permissions",)
    attended = ("--permission-mode=default",)
    headless = ("-p",)
    resume = ("--continue",)

    env = {
        "CLAUDE_CONFIG_DIR": f"{HOME}/.claude",
        "CLAUDE_CODE_SANDBOXED": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "IS_SANDBOX": "1",
    }
    hosts = https_hosts("api.anthropic.com", "platform.claude.com", "claude.ai", "claude.com")
    keys = ("anthropic",)
    state = (".claude",)
    seeds = {".claude/.claude.json": '{"hasCompletedOnboarding": true}\n'}

    login = ("claude", "auth", "login")
    credentials = (".claude/.credentials.json",)

    imports = under(
        ".claude", "CLAUDE.md", "rules", "skills", "commands", "agents", "output-styles"
    )
    moved_by = {".claude": "CLAUDE_CONFIG_DIR"}

    def contribute(self, briefing: Briefing) -> Contribution:
        variables: dict[str, str | None] = {}
        key = briefing.keys.get("anthropic")
        if key and briefing.agent == self.name:
            # It asks before it uses an API key, but not before it uses a token.
            variables = {key.env: None, "ANTHROPIC_AUTH_TOKEN": PLACEHOLDER}
        # WebFetch would first ask Anthropic's API about each host, and not through the broker.
        managed = '{"skipDangerousModePermissionPrompt": true, "skipWebFetchPreflight": true}'
        return Contribution(
            image_files={"/etc/claude-code/managed-settings.json": managed},
            image_links={"/etc/claude-code/CLAUDE.md": INSTRUCTIONS_FILE},
            variables=variables,
        )


AGENT = Claude()
