"""An agent outlasts its terminal, and its conversation outlasts the agent."""

import pytest
from support.agents import COMMIT, KEYS, MODEL, PROMPTS
from support.tiers import in_ci
from support.world import eventually


def test_the_real_claude_finishes_without_its_terminal_and_is_attached_again(
    world, model, terminal
):
    api = model(f"touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; {COMMIT}")
    api.serve(world, "anthropic")
    first = terminal(world)
    first.type("agent-start claude -- go")
    first.wait("bypass permissions")
    world.agent("until [ -e /tmp/begun ]; do sleep 0.1; done")
    first.close()
    eventually(lambda: "running (detached)" in world.sg("ls").stdout)
    world.agent("touch /tmp/go")
    eventually(lambda: world.status()["ahead"] == 1)

    second = terminal(world, columns=120)
    second.type("agent-start")
    second.wait("claude is still running in this workspace. Attach to it?")
    second.keys("Enter")
    second.wait("MOCK_DONE")
    second.keys("-l", "/exit")
    eventually(lambda: (second.keys("Enter"), "exited with 0" in second.screen)[1], 60, pause=0.5)
    assert "From the agent" in second.wait("Commits")


@pytest.mark.parametrize("agent", in_ci(KEYS, "codex"))
def test_continue_resumes_this_workspaces_conversation(world, model, agent):
    api = model("true", "--marker", "codeword-zebra", "--marker", "codeword-okapi")
    api.serve(world, KEYS[agent])
    extra = ("--", *MODEL.get(agent, ()))
    world.run("agent-start", agent, "-p", "codeword-zebra", *extra)
    world.run("agent-start", agent, "-w", "other", "-p", "codeword-okapi", *extra)
    api.log.unlink()
    world.run("agent-start", "-w", "default", "--continue", "-p", "again", *extra)
    seen = {word for request in api.requests for word, found in request["markers"].items() if found}
    assert seen == {"codeword-zebra"}


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_a_detached_agent_reaches_its_prompt_with_no_terminal(world, model, terminal, agent):
    model("true").serve(world, KEYS[agent])
    world.run("agent-start", agent, "--detach", "--", *MODEL.get(agent, ()))
    eventually(lambda: PROMPTS[agent] in world.sg("logs").stdout, 60, pause=0.5)
    screen = terminal(world)
    screen.type("sandgate attach")
    screen.wait(PROMPTS[agent])
