"""The board and notifications, in a real terminal."""

from contextlib import suppress

import psutil
from support.world import eventually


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
