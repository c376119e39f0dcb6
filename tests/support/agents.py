"""What the tests know of each built-in agent."""

from support.servers import Model

# The brackets keep the search from finding its own command line.
SEARCH = (
    f"grep -rls '[m]{Model.KEY[1:]}' /proc/[0-9]*/environ /home /agent /run /tmp /workspace /etc"
)
COMMIT = "echo hi >made.txt && git add made.txt && git commit -qm 'From the agent'"
KEYS = {
    "claude": "anthropic",
    "codex": "openai",
    "opencode": "anthropic",
    "gemini": "gemini",
    "copilot": "anthropic",
    "pi": "anthropic",
    "qwen": "anthropic",
}
MODEL = {"opencode": ["-m", "anthropic/claude-sonnet-4-6"], "gemini": ["-m", "gemini-2.5-pro"]}
PROMPTS = {
    "claude": "bypass permissions",
    "codex": "OpenAI Codex",
    "opencode": "Ask anything",
    "gemini": "Type your message",
    "copilot": "commands",
    "pi": "claude-",
    "qwen": "Type your message",
}


def start(world, agent, *flags, **options):
    return world.run(
        "agent-start", agent, "-p", "go", *flags, "--", *MODEL.get(agent, ()), **options
    )
