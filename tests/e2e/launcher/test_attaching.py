"""An agent outlasts its terminal, and its conversation outlasts the agent."""

import pytest
from e2e.agents.test_agents import COMMIT
from support.agents import KEYS, MODEL
from support.world import eventually

# It shows 100 lines, and then each line that it is given, with the terminal's size.
ECHO = r"""seq -f line-%g 100; printf '\033[?2004h'
while read -r text; do [ "$text" != quit ] || exit 7; echo "got $text at $(stty size)" | cat -v; done"""


@pytest.mark.always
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


def test_scrolling_pasting_and_resizing_work_after_each_attach(world, terminal):
    world.configure(agents={"echo": {"command": ["bash", "-c", ECHO]}})
    first = terminal(world)
    first.type("agent-start echo")
    first.wait("line-100")
    first.keys("C-]")
    first.wait("echo is still running")

    second = terminal(world, columns=90, rows=20)
    second.type("sandgate attach")
    second.wait("line-100")
    assert "line-1\n" in second.tmux("capture-pane", "-p", "-S", "-")
    second.tmux("set-buffer", "pasted")
    second.tmux("paste-buffer", "-p")
    second.keys("Enter")
    second.wait("got ^[[200~pasted^[[201~ at 20 ")
    second.tmux("resize-window", "-x", 110, "-y", 25)
    eventually(lambda: (second.type("more"), "at 25 110" in second.screen)[1], pause=0.2)

    first.type("clear; sandgate attach; echo back-$?")
    second.wait("echo is still running")
    first.wait("at 25 110")
    first.type("quit")
    first.wait("back-7")
    assert world.labelled() == []


def test_an_agent_that_ends_unwatched_leaves_its_result_and_no_sandbox(world, terminal):
    script = f"echo wait''ing; until [ -e /tmp/go ]; do sleep 0.1; done; {COMMIT}; exit 3"
    world.configure(agents={"mine": {"command": ["bash", "-c", script]}})
    screen = terminal(world)
    screen.type("agent-start mine")
    screen.wait("waiting")
    screen.close()
    eventually(lambda: world.status()["detached"])
    world.sh("touch /tmp/go")
    assert world.sg("wait", "--json", code=3).json["commits"][0]["subject"] == "From the agent"
    eventually(lambda: not world.labelled())


@pytest.mark.parametrize(
    "agent",
    [pytest.param(name, marks=[] if name == "codex" else pytest.mark.slow) for name in KEYS],
)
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
