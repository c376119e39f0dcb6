"""Pi."""

from __future__ import annotations

import json

from sandgate.agents import hooks, logins
from sandgate.agents.base import (
    COPILOT_HOSTS,
    USUAL_MODELS,
    Adapter,
    Agent,
    Briefing,
    Contribution,
    Model,
    https_hosts,
    under,
)
from sandgate.agents.conversations import Move, copying, working_in
from sandgate.base.container_paths import FILES, INSTRUCTIONS_FILE
from sandgate.base.serialization import Json
from sandgate.gateway.credentials.key import PLACEHOLDER, Key

_EXTENSION = f"{FILES}/pi.js"
# For each key: Pi's name for the provider, and the path that Pi expects after a base URL.
_PROVIDERS = {
    "anthropic": ("anthropic", ""),
    "openai": ("openai", "/v1"),
    "gemini": ("google", "/v1beta"),
    "bedrock": ("amazon-bedrock", ""),
    "vertex": ("google-vertex", ""),
    "openrouter": ("openrouter", "/v1"),
    "local": ("local", "/v1"),
}
# Pi cannot be given a provider without a model.
_NAMED_PROVIDERS_MODELS = USUAL_MODELS | dict.fromkeys(("gemini", "vertex"), "gemini-4-argon")
_APIS = {"anthropic": "anthropic-messages", "gemini": "google-generative-ai"}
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


def _provider_id(key: Key) -> str:
    return _PROVIDERS[key.built_in][0] if key.built_in else f"sandgate-{key.name}"


def _provider(key: Key, model: str) -> Json:
    kind = key.meter or ""
    entry: Json = {"baseUrl": key.base_url + _PROVIDERS[kind][1], "apiKey": PLACEHOLDER}
    if model and (kind == "local" or not key.built_in):  # Pi knows no models for these.
        described = {"id": model, "name": model, "reasoning": False, "input": ["text"]}
        free = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
        sizes = {"cost": free, "contextWindow": 128_000, "maxTokens": 8192}
        entry |= {"api": _APIS.get(kind, "openai-completions"), "models": [described | sizes]}
    return entry


def _extension(briefing: Briefing) -> str:
    """The source of an extension that gives Pi the keys, the MCP servers and the hooks.

    They cannot go in Pi's settings files, since those belong to the user.
    """
    calls: list[tuple[str, str, object]] = []
    for key in briefing.keys.values():
        if key.built_in in _PROVIDERS or key == briefing.model.key:
            model = briefing.model.name if key == briefing.model.key else ""
            calls.append(("registerProvider", _provider_id(key), _provider(key, model)))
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
    adapter = Adapter("pi-acp", "PI_ACP_PI_COMMAND", {"PI_ACP_ENABLE_EMBEDDED_CONTEXT": "true"})

    env = {"PI_OFFLINE": "1", "AWS_BEDROCK_FORCE_HTTP1": "1"}
    hosts = https_hosts(
        "api.anthropic.com",
        "api.openai.com",
        "auth.openai.com",
        "chatgpt.com",
        "generativelanguage.googleapis.com",
        *COPILOT_HOSTS,
    )
    keys = tuple(_PROVIDERS)
    mixes_providers = True
    usual_models = {
        "bedrock": "global.anthropic.claude-sonnet-4-6"
    }  # Its own works only in the US.
    makers = {"vertex": ("google",)}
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

    def needs_model(self, key: Key) -> bool:
        return not key.built_in

    def model_options(self, model: Model) -> list[str]:
        name = model.name or (_NAMED_PROVIDERS_MODELS.get(model.kind) if model.is_named else "")
        provider = ["--provider", _provider_id(model.key)] if model.key else []
        return [*provider, "--model", name] if name else []

    def fork_conversation(self, move: Move) -> list[str]:
        new = f".pi/agent/sessions/-{move.new.replace('/', '-')}--"
        return copying(
            move, ".pi/agent/sessions/*/*.jsonl", mark=working_in(move.old), destination=new
        )

    def contribute(self, briefing: Briefing) -> Contribution:
        return Contribution(files={"pi.js": _extension(briefing)})


AGENT = Pi()
