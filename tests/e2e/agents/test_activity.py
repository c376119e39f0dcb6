"""What the real agents' hooks report."""

import json

import pytest
from support.agents import KEYS, MODEL, PROMPTS, start
from support.inbox import Inbox
from support.tiers import in_ci
from support.world import eventually

WAIT = "until [ -e /tmp/go ]; do sleep 0.1; done"
# Pi never asks before a command, and OpenCode only where its settings say so.
ASKING = [agent for agent in KEYS if agent != "pi"]
ASK_FIRST = {"opencode.json": '{"permission": {"bash": "ask"}}'}


def listed(world):
    return world.sg("ls", "--json").json[0]


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_a_headless_agent_shows_its_steps_as_they_happen(world, model, agent):
    inbox = Inbox(world)
    model(WAIT).serve(world, KEYS[agent])
    start(world, agent, "--detach")
    eventually(lambda: "/tmp/go" in world.sg("logs", "--steps").stdout, 90, pause=0.5)
    assert (listed(world)["activity"], listed(world)["task"]) == ("working", "go")
    world.agent("touch /tmp/go")
    world.sg("wait")
    assert (listed(world)["activity"], listed(world)["no_commits"]) == ("done", True)
    assert "done, no commits" in world.sg("ls").stdout
    assert world.sg("logs", "--steps").stdout.split()[1] == "asked"
    steps = [json.loads(line) for line in world.sg("logs", "--steps", "--json").stdout.splitlines()]
    assert (steps[0]["kind"], steps[0]["text"]) == ("prompt", "go") and steps[0]["at"] <= steps[-1][
        "at"
    ]
    assert inbox.wait_for(1) == ["done"]


@pytest.mark.parametrize("agent", in_ci(ASKING, "claude"))
def test_an_agent_at_a_dialog_is_waiting(world, model, terminal, agent):
    inbox = Inbox(world)
    world.commit(ASK_FIRST)
    command = "rm -f README"  # Codex asks about this one even without its own sandbox.
    model(command).serve(world, KEYS[agent])
    screen = terminal(world)
    screen.type(f"agent-start {agent} --ask -- {' '.join(MODEL.get(agent, ()))}")
    if agent == "copilot":
        screen.wait("trust")
        assert listed(world)["activity"] == "waiting"
        eventually(lambda: screen.keys("Enter") or "trust" not in screen.screen, pause=0.5)
    screen.wait(PROMPTS[agent], "for shortcuts")
    assert listed(world)["activity"] == "waiting"
    screen.keys("-l", "tidy up")
    screen.wait("tidy up")
    eventually(lambda: screen.keys("Enter") or listed(world)["step"], 60, pause=0.5)
    assert inbox.wait_for(1) == ["waiting"], screen.screen
    assert (listed(world)["activity"], listed(world)["task"]) == ("waiting", "tidy up")
    eventually(lambda: screen.keys("Enter") or listed(world)["activity"] == "done", 60, pause=1)
    world.sg("stop")
    assert inbox.wait_for(2) == ["waiting", "done"]
    assert listed(world)["activity"] == "done"
