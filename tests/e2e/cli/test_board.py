"""The board in a real terminal, which it hands to the commands and takes back."""

import time
from contextlib import suppress

import psutil
from support.agents import PROMPTS
from support.world import committing, eventually


def press(screen, key):
    time.sleep(0.6)  # It ignores a key that comes before anyone could have read the screen.
    screen.keys(key)


def test_attach_push_and_remove(world, model, terminal):
    model(committing("made")).serve(world, "anthropic")
    world.run("agent-start", "claude", "--detach", "--", "Make a file")
    screen = terminal(world, columns=80, rows=24)
    screen.type("cd /; sandgate board; echo left with $?")
    screen.wait("says   MOCK_DONE")
    assert "Make a file" in screen.wait("+1")

    press(screen, "a")
    screen.wait(PROMPTS["claude"])
    screen.keys("C-]")
    screen.wait("Press Enter")
    screen.keys("Enter")
    screen.wait("q quit")

    press(screen, "p")
    assert "1 commit for main" in screen.wait("Push?")
    screen.type("y")
    screen.wait("Pushed:")
    screen.keys("Enter")
    screen.wait("q quit")
    assert world.subjects()[0] == "agent made"

    world.agent("touch loose")
    press(screen, "x")
    screen.wait("Remove project/default?")
    screen.keys("y")
    assert "1 uncommitted file: loose" in screen.wait("Discard it?")
    screen.type("y")
    screen.wait("No workspaces yet")
    screen.keys("q")
    screen.wait("left with 0")


def test_a_notification_rings_the_terminal(world, terminal):
    world.configure(agents={"shell": {"command": "bash -ec"}})
    screen, shown = terminal(world), world.root / "shown"
    screen.tmux("pipe-pane", f"cat >{shown}")
    screen.type("agent-start shell -p true")
    eventually(
        lambda: (
            shown.exists()
            and "\x1b]9;Sandgate: project/default: shell is done" in shown.read_text()
        )
    )
    assert "needs a terminal" in world.sg("board", code=2).stderr


def test_closing_its_terminal_is_no_crash(world, terminal):
    world.sg("init")
    screen = terminal(world)
    screen.type("exec sandgate board")
    screen.wait("1 workspace")
    board = psutil.Process(int(screen.tmux("display-message", "-p", "#{pane_pid}")))
    screen.close()
    with suppress(psutil.NoSuchProcess):
        eventually(lambda: board.status() == psutil.STATUS_ZOMBIE)
    assert world.take_crash_reports() == []
