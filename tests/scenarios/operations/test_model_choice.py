"""`--provider` and `--model`, with a shell that stands in for each agent."""

import pytest
from support.local_backend import TOOL_PATH
from support.world import eventually

from sandgate.agents.registry import BUILT_IN

SHOW = 'echo "${ANTHROPIC_BASE_URL##*/} $ANTHROPIC_MODEL"'


@pytest.fixture
def world(world, model):
    for name in BUILT_IN:
        world.program(name, 'for last; do :; done; eval "$last"')
    url = model("true", "--service", "local").url
    key = {"from_command": "echo made-up", "upstream": url}
    secrets = {"anthropic": key, "openrouter": key, "local": {"upstream": url}}
    world.configure(env={"PATH": f"{world.root}/bin:{TOOL_PATH}"}, secrets=secrets)
    return world


def shown(world, *flags):
    return world.run("agent-start", *flags, "-p", SHOW).stdout.split()


def test_the_choice_lasts_for_a_conversation_and_no_longer(world):
    world.sg("up", "claude")
    assert shown(world, "claude", "--provider", "openrouter", "--model", "a/b") == [
        "openrouter",
        "a/b",
    ]
    assert world.sg("tell", SHOW).stdout.split() == ["openrouter", "a/b"]
    assert shown(world, "--continue", "--model", "c/d") == ["openrouter", "c/d"]
    assert shown(world, "claude") == ["anthropic"]
    assert shown(world, "claude", "--provider", "login") == []
    eventually(lambda: world.agent("echo $ANTHROPIC_API_KEY$ANTHROPIC_AUTH_TOKEN"))
    world.configure(provider="local")
    assert shown(world, "claude") == ["local", "mock"]  # The server's only model.
    world.sg("stop")
    world.run("agent-start", "-p", SHOW, "--provider", "openrouter", "--detach", "--no-wait")
    world.sg("wait")
    assert "openrouter" in world.sg("logs").stdout


def test_a_key_that_is_named_later_does_not_take_a_conversation_over(world):
    secrets = world.settings["secrets"]
    world.configure(secrets={"local": secrets["local"]})
    assert shown(world, "claude", "--model", "/models/small") == ["local", "/models/small"]
    world.configure(secrets=secrets)
    assert world.sg("tell", SHOW).stdout.split() == ["local", "/models/small"]


def test_a_key_that_cannot_be_read_stops_only_the_run_that_needs_it(world):
    world.configure(secrets=world.settings["secrets"] | {"anthropic": {"from_env": "UNSET"}})
    refused = world.run("agent-start", "claude", "-p", SHOW, code=1)
    assert "cannot get the key 'anthropic'" in refused.stderr and not refused.stdout
    assert shown(world, "claude", "--provider", "openrouter") == ["openrouter"]
    assert shown(world, "claude", "--provider", "login") == []


def test_a_projects_choice_needs_trust(world):
    world.write({".sandgate.yaml": "provider: openrouter\n"})
    assert shown(world, "claude") == ["anthropic"]
    world.sg("trust", "--yes")
    assert shown(world, "claude") == ["openrouter"]


def test_a_pair_that_cannot_work_starts_nothing(world):
    race = ("race", "--agents", "claude,gemini", "-p", "true", "--check", "true")
    assert "gemini cannot use" in world.sg(*race, "--provider", "local", code=2).stderr
    assert "one for each" in world.sg(*race, "--model", "a,b,c", code=2).stderr
    refused = world.run("agent-start", "gemini", "-p", "true", "--provider", "local", code=2)
    assert "gemini cannot use" in refused.stderr
    assert world.sg("ls", "--json").json == [] and not world.labelled()


def test_each_entry_of_a_race_has_its_own_model(world):
    task = f"{SHOW} >made; git add made; git commit -qm made"
    choices = ("--provider", "openrouter,local", "--model", "a/b,small")
    race = ("race", "--agents", "claude,claude", "-p", task, *choices, "--json")
    ranked = world.sg(*race, "--check", "grep -x 'local small' made").json["entries"]
    assert [(entry["model"], entry["passed"]) for entry in ranked] == [
        ("small", True),
        ("a/b", False),
    ]


def test_an_agent_from_the_settings_gets_the_model_through_its_templates(world):
    mine = {"command": "sh -c", "keys": ["anthropic", "local"]}
    world.configure(agents={"mine": mine})
    start = ("agent-start", "mine", "-p", "echo $CHOICE", "--provider", "local", "--model", "small")
    assert "${SANDGATE_MODEL}" in world.run(*start, code=2).stderr
    world.configure(
        agents={"mine": mine | {"env": {"CHOICE": "${SANDGATE_PROVIDER} ${SANDGATE_MODEL}"}}}
    )
    assert world.run(*start).stdout == "local small\n"
