"""Which key and model an agent gets, and which pairs are refused."""

import pytest

from sandgate.agents import models
from sandgate.agents.registry import BUILT_IN
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.config.addresses import Rule
from sandgate.config.schema import Secret, Settings
from sandgate.gateway.credentials import keys
from sandgate.gateway.policy import connected_apps

DESCRIBED = {
    "corp": Secret(upstream="https://llm.test", meter="anthropic"),
    "weather": Secret(upstream="https://weather.test"),
}


@pytest.fixture
def choose(tmp_path):
    def choose(agent, named, provider="", model="", **written):
        secrets = {name: DESCRIBED.get(name, Secret()) for name in named.split()}
        settings = models.overridden(Settings(secrets=secrets, **written), provider, model)
        found = models.choose(
            BUILT_IN[agent], keys.all_keys(Home.under(tmp_path), settings), settings
        )
        return found.key and found.key.name, found.name

    return choose


def test_with_no_provider_the_makers_own_key_comes_first(choose):
    assert choose("claude", "local bedrock anthropic") == ("anthropic", "")
    assert choose("claude", "bedrock openai") == ("bedrock", "")
    assert choose("claude", "openai corp") == (None, "")
    assert choose("pi", "anthropic openai", model="gpt-5.4") == ("openai", "gpt-5.4")
    assert choose("qwen", "anthropic") == ("anthropic", "claude-sonnet-4-6")


def test_a_flag_outranks_the_settings_and_their_model_goes_with_their_provider(choose):
    def with_flags(provider, model=""):
        secrets = {"anthropic": Secret(), "local": Secret(), **DESCRIBED}
        settings = Settings(secrets=secrets, provider="local", model="small")
        changed = models.overridden(settings, provider, model)
        return changed.provider, changed.model

    assert with_flags("") == with_flags("local") == ("local", "small")
    assert with_flags("", "big") == ("local", "big")
    assert with_flags("anthropic") == ("anthropic", None)
    assert choose("claude", "anthropic corp", "corp", "gpt-5.4") == ("corp", "gpt-5.4")
    assert choose("claude", "anthropic", "login") == (None, "")


@pytest.mark.parametrize(
    ("agent", "provider", "model", "said"),
    [
        ("codex", "vertex", "", "codex cannot use the provider 'vertex'; give --provider one of openai,"),
        ("codex", "corp", "", "cannot use the provider"),
        ("gemini", "local", "", "cannot use the provider"),
        ("claude", "bedrok", "", "did you mean `bedrock`?"),
        ("claude", "weather", "", "no model provider called"),
        ("claude", "openrouter", "", "sandgate secret add openrouter"),
        ("claude", "bedrock", "openai.gpt-5.5", "only Anthropic's models"),
        ("claude", "vertex", "gemini-2.5-pro", "only Anthropic's models"),
        ("codex", "bedrock", "eu.anthropic.claude-sonnet-4-6", "only OpenAI's models"),
        ("pi", "anthropic", "gpt-5.4", "only Anthropic's models"),
    ],
)  # fmt: skip
def test_a_pair_that_cannot_work_is_refused(choose, agent, provider, model, said):
    with pytest.raises(UsageError) as refusal:
        choose(agent, "anthropic bedrock vertex local corp weather", provider, model)
    assert said in refusal.value.summary


@pytest.mark.parametrize(
    ("agent", "host"),
    [
        *((agent, host) for agent in ("opencode", "pi") for host in (connected_apps.COPILOTS_HOSTS, "github.com")),
        ("qwen", "token-plan.cn-beijing.maas.aliyuncs.com"),
    ],
)  # fmt: skip
def test_the_hosts_of_a_plan_that_an_agent_offers_are_its_own(agent, host):
    assert Rule(host, 443) in models.own_hosts(BUILT_IN[agent], {}, Settings())
