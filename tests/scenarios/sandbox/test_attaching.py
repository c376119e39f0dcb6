"""An agent outlasts its terminal."""

from support.agents import COMMIT
from support.world import eventually

# It shows 100 lines, and then each line that it is given, with the terminal's size.
ECHO = r"""seq -f line-%g 100; printf '\033[?2004h'
while read -r text; do [ "$text" != quit ] || exit 7; echo "got $text at $(stty size)" | cat -v; done"""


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
    script = f"echo wait''ing; until [ -e ~/go ]; do sleep 0.1; done; {COMMIT}; exit 3"
    world.configure(agents={"mine": {"command": ["bash", "-c", script]}})
    screen = terminal(world)
    screen.type("agent-start mine")
    screen.wait("waiting")
    screen.close()
    eventually(lambda: world.status()["detached"])
    world.sh("touch ~/go")
    assert world.sg("wait", "--json", code=3).json["commits"][0]["subject"] == "From the agent"
    eventually(lambda: not world.labelled())


SCRIPTED = {"sh": {"command": "sh", "headless": "-c"}}


def test_a_detached_screen_outlives_its_terminal(world, terminal):
    world.configure(agents=SCRIPTED)
    first = terminal(world)
    first.type("agent-start sh --detach")
    first.wait("is running")
    first.close()
    screen = terminal(world)
    screen.type("sandgate attach")
    screen.wait("Ctrl-]")
    screen.type("echo $((6*7))x")
    screen.wait("42x")
    screen.keys("C-]")
    screen.wait("still running")
    assert "42x" in world.sg("logs").stdout
    screen = terminal(world)
    screen.type("sandgate attach; echo back-$?")
    screen.wait("42x")
    screen.type("exit 3")
    screen.wait("back-3")
    world.sg("wait", code=3)
    world.run("agent-start", "sh", "-p", "sleep 600", "--detach")
    world.sg("stop")
    assert "was stopped" in world.sg("wait", code=125).stderr
