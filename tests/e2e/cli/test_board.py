"""The board in a real terminal, which it hands to the commands and takes back."""

import time

from support.agents import PROMPTS
from support.world import committing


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
