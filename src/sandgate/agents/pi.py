"""Pi."""

from __future__ import annotations

import json

from sandgate.agents import hooks, logins
from sandgate.agents.base import Agent, Briefing, Contribution, https_hosts, under
from sandgate.agents.conversations import Move, copying, working_in
from sandgate.base.container_paths import FILES, INSTRUCTIONS_FILE
from sandgate.gateway.credentials.key import PLACEHOLDER

_EXTENSION = f"{FILES}/pi.js"
# For each key: Pi's name for the provider, and the path that Pi expects after a base URL.
_PROVIDERS = {
    "anthropic": ("anthropic", ""),
    "openai": ("openai", "/v1"),
    "gemini": ("google", "/v1beta"),
}
_HOOKS = """\
  let said = "";
  pi.on("before_agent_start", ({ prompt }) => {
    const content = reportPrompt(prompt);
    return content && { message: { customType: "sandgate", content, display: true } };
  });
  pi.on("tool_call", (call) => report("tool", { tool_name: call.toolName, tool_input: call.input }));
  pi.on("ui_prompt_start", ({ title }) => report("waiting", { message: title }));
  pi.on("ui_prompt_end", (_, context) => report(context.isIdle() ? "done" : "working"));
  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") said = message.content.map((part) => part.text ?? "").join("");
  });
  pi.on("agent_settled", () => report("done", { last_assistant_message: said }));
"""


def _extension(briefing: Briefing) -> str:
    """The source of an extension that gives Pi the keys, the MCP servers and the hooks.

    They cannot go in Pi's settings files, since those belong to the user.
    """
    calls: list[tuple[str, str, object]] = []
    for name, (provider, path) in _PROVIDERS.items():
        if name in briefing.keys:
            route = {"baseUrl": briefing.keys[name].base_url + path, "apiKey": PLACEHOLDER}
            calls.append(("registerProvider", provider, route))
    calls += [("registerMcpServer", *server) for server in briefing.mcp_servers().items()]
    rows = (f"  pi.{call}({json.dumps(name)}, {json.dumps(what)});\n" for call, name, what in calls)
    return f"{hooks.JAVASCRIPT}export default function (pi) {{\n{''.join(rows)}{_HOOKS}}}\n"


class Pi(Agent):
    name = "pi"
    package = "@earendil-works/pi-coding-agent"

    command = ("pi", "--append-system-prompt", INSTRUCTIONS_FILE)
    # Pi never asks before it runs a command. It asks only whether to trust a project's files.
    unattended = ("--approve",)
    headless = ("-p",)
    resume = ("--continue",)
    has_hooks = True

    env = {"PI_OFFLINE": "1"}
    hosts = https_hosts(
        "api.anthropic.com",
        "api.openai.com",
        "auth.openai.com",
        "chatgpt.com",
        "generativelanguage.googleapis.com",
    )
    keys = tuple(_PROVIDERS)
    state = (".pi",)
    home_links = {".pi/agent/extensions/sandgate.js": _EXTENSION}

    login = ("pi",)
    login_note = "type /login on Pi's screen"
    callback = 1455
    credentials = (".pi/agent/auth.json",)
    login_fields = {".pi/agent/auth.json": logins.BY_PROVIDER}
    renewed_logins = logins.PROVIDERS_THAT_RENEW
    logins_add_up = True

    conversations = (".pi/agent/sessions/*",)
    imports = under(".pi/agent", "AGENTS.md", "prompts", "skills")

    def fork_conversation(self, move: Move) -> list[str]:
        new = f".pi/agent/sessions/-{move.new.replace('/', '-')}--"
        return copying(
            move, ".pi/agent/sessions/*/*.jsonl", mark=working_in(move.old), destination=new
        )

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(files={"pi.js": _extension(briefing)})


AGENT = Pi()
