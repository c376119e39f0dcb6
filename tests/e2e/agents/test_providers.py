"""The real agents, through stand-ins for Bedrock, Vertex, OpenRouter and a local server."""

import json

import pytest
from support import clouds
from support.agents import COMMIT, SEARCH
from support.llama import Llama
from support.tiers import in_ci
from support.world import eventually

CLAUDE_ON_BEDROCK = "eu.anthropic.claude-sonnet-4-6"
# The agent, the provider, and the model if one is named.
PAIRS = [
    ("claude", "bedrock", ""),
    ("claude", "vertex", "claude-sonnet-4-6"),
    ("claude", "openrouter", ""),
    ("codex", "bedrock", ""),
    (
        "claude",
        "bedrock",
        "arn:aws:bedrock:eu-west-1:111111111111:application-inference-profile/a1",
    ),
    ("claude", "openrouter", "z-ai/glm-5"),
    ("claude", "anthropic", "claude-sonnet-4-6"),
    ("codex", "openai", "gpt-5.5"),
    ("codex", "bedrock", "global.openai.gpt-6-sol"),
    ("codex", "openrouter", ""),
    ("gemini", "gemini", "gemini-2.5-pro"),
    ("gemini", "vertex", "gemini-2.5-pro"),
    *((agent, "bedrock", CLAUDE_ON_BEDROCK) for agent in ("opencode", "pi")),
    *((agent, "vertex", "gemini-2.5-pro") for agent in ("opencode", "pi")),
    ("opencode", "vertex", "claude-sonnet-4-6"),
    *((agent, "bedrock", "") for agent in ("opencode", "pi", "copilot", "qwen")),
    *((agent, "openrouter", "z-ai/glm-5") for agent in ("opencode", "pi", "copilot", "qwen")),
    *((agent, "openai", "gpt-5.5") for agent in ("opencode", "pi", "copilot", "qwen")),
    *((agent, "local", "") for agent in ("claude", "codex", "opencode", "pi", "copilot", "qwen")),
]


@pytest.fixture
def provider_for(world, web, model):
    def start(provider, *script):
        # Qwen Code's memory makes calls in the background, which its exit would break off.
        settings = {".qwen/settings.json": '{"memory": {"enableManagedAutoMemory": false}}'}
        world.commit(settings)
        world.configure(
            env={"METADATA_SERVER_DETECTION": "none", "AWS_EC2_METADATA_DISABLED": "true"}
        )
        api = model(*script, *clouds.MODEL_OPTIONS.get(provider, ()))
        api.issuer = clouds.add_key(world, web, provider, api.url)
        return api

    return start


def counted(world):
    usage = world.sg("usage", "--json").json
    assert (usage["estimated_calls"], usage["uncounted_calls"]) == (0, 0)
    return {name: usage[name] for name in ("input_tokens", "cached_tokens", "output_tokens")}


@pytest.mark.parametrize(("agent", "provider", "name"), in_ci(PAIRS, *PAIRS[:4]))
def test_the_round_trip_is_counted_and_capped_and_no_credential_enters(
    world, provider_for, agent, provider, name
):
    api = provider_for(provider, f"{COMMIT}; {SEARCH} >found.txt; echo done >>found.txt")
    flags = ["--provider", provider, *(["--model", name] if name else [])]
    record = world.run("agent-start", agent, "-p", "go", "--json", *flags).json
    assert (world.clone / "found.txt").read_text() == "done\n"
    assert record["hosts_refused"] == []
    world.push()
    assert world.head() == record["commits"][0]["id"]
    assert [request for request in api.requests if request["status"] not in (200, 404)] == []
    assert counted(world) == api.usage and record["usage"]["output_tokens"] >= 100
    by_model = world.sg("usage", "--json").json["by_model"]
    assert not name or name in by_model
    assert (
        record["usage"]["usd"] == 0
        if provider == "local"
        else "arn" in name or record["usage"]["usd"]
    )

    # A further turn keeps the provider and the model, and the cap stops it after one call.
    spent = api.usage
    world.configure(limits={"tokens": spent["input_tokens"] + spent["output_tokens"] + 1})
    assert "has reached limits.tokens" in world.sg("tell", "again", code=125).stderr
    assert counted(world) == api.usage and api.usage["output_tokens"] == spent["output_tokens"] + 50
    assert world.sg("usage", "--json").json["by_model"].keys() == by_model.keys()


@pytest.mark.parametrize(
    "agent", in_ci(["claude", "codex", "opencode", "pi", "copilot", "qwen"], "claude")
)
def test_the_agent_goes_on_once_an_expired_login_is_renewed(world, provider_for, agent):
    api = provider_for(
        "bedrock", "touch began; until [ -e go ]; do sleep 0.1; done", "--then", COMMIT
    )
    api.issuer.lifetime, told = 200, world.root / "told"  # So short that each call renews them.
    world.configure(notify=["sh", "-c", f"cat >>'{told}'"])
    world.run("agent-start", agent, "-p", "go", "--detach")
    eventually(lambda: (world.clone / "began").exists(), 60)
    clouds.sso_login(world, hours=-1)
    world.agent("touch go")
    event = json.loads(eventually(lambda: told.exists() and told.read_text(), 60))
    assert event["event"] == "waiting" and "`aws sso login --profile work`" in json.dumps(event)
    clouds.sso_login(world)
    assert world.sg("wait", "--json").json["commits"][0]["subject"] == "From the agent"
    assert counted(world) == api.usage


@pytest.mark.full
@pytest.mark.parametrize(
    ("agent", "arguments"),
    [
        ("pi", ()),  # Chat Completions.
        ("claude", ("--tools", "", "--system-prompt", "Be brief.")),  # Anthropic's Messages.
        ("codex", ("-c", 'instructions="Be brief."')),  # Responses.
    ],
)
def test_a_real_model_is_counted_as_its_server_counts_it(world, closing, agent, arguments):
    """The arguments keep the agents' prompts within the small model's context."""
    server = closing(Llama(world.root / "llama.log"))
    world.sg("secret", "add", "local", "--upstream", server.url)
    said = world.run("agent-start", agent, "-p", "What is the capital of France?", "--", *arguments)
    world.sg("tell", "And of Spain?")
    usage, metrics = counted(world), server.metrics
    print(said.stdout, usage, metrics)
    assert said.stdout.strip() and usage["cached_tokens"]
    assert usage["input_tokens"] - usage["cached_tokens"] == metrics["prompt_tokens_total"]
    assert usage["output_tokens"] == metrics["tokens_predicted_total"]
