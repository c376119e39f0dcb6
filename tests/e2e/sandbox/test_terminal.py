"""The user's terminal is handed back: at Ctrl-Z, and however a command ends."""

import pytest
from support.world import eventually

MODES = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{keypad_flag} #{keypad_cursor_flag} #{wrap_flag} #{insert_flag} #{scroll_region_lower}"
SET = r"\033[?1049h\033[?25l\033[?1002h\033=\033[?1h\033[?7l\033[4h\033[1;9r"


def modes(screen):
    return screen.tmux("display-message", "-p", MODES)


@pytest.mark.parametrize("ending", ["kill -9 $$", "pkill -9 -x sandgate-relay; sleep 60"])
@pytest.mark.parametrize("stdin", ["", "</dev/null"], ids=["terminal", "no stdin"])
def test_every_mode_is_undone(world, terminal, ending, stdin):
    world.commit({"go.sh": f"printf '{SET}'; until [ -e /tmp/go ]; do sleep 0.1; done; {ending}"})
    screen = terminal(world)
    before = modes(screen)
    screen.type(f"sandgate exec -- sh go.sh {stdin}; echo back-$?")
    eventually(
        lambda: all(a != b for a, b in zip(before.split(), modes(screen).split(), strict=True))
    )
    world.sh("touch /tmp/go", code=None)
    screen.wait("back-1")
    assert modes(screen) == before


def test_ctrl_z_suspends_and_fg_resumes_and_kill_ends(world, terminal):
    world.commit({"go.sh": r"printf '\033[?25l'; echo wait''ing; read x; echo got-$x; read x"})
    screen = terminal(world)
    before = modes(screen)
    screen.type("sandgate exec -- sh go.sh")
    screen.wait("waiting")
    screen.keys("C-z")
    screen.wait("Stopped")
    assert modes(screen) == before
    screen.type("fg")
    eventually(lambda: modes(screen) != before)
    screen.type("more")
    screen.wait("got-more")
    screen.keys("C-z")
    eventually(lambda: screen.screen.count("Stopped") == 2)
    screen.type("kill %1")
    eventually(lambda: not world.labelled())


def test_ctrl_z_suspends_a_command_that_has_no_terminal(world, terminal):
    def state():
        return world.agent("ps -o stat= -C sleep || :")[:1]

    screen = terminal(world)
    world.sg("up")
    screen.type("sandgate exec -- sleep 600 </dev/null")
    eventually(lambda: state() == "S")
    screen.keys("C-z")
    eventually(lambda: state() == "T")
    screen.wait("Stopped")
    screen.type("bg")
    eventually(lambda: state() == "S")


def test_ctrl_z_in_the_real_claude(world, model, terminal):
    model("true").serve(world, "anthropic")
    screen = terminal(world)
    screen.type("agent-start claude")
    screen.wait("bypass permissions")
    screen.keys("C-z")
    screen.wait("Stopped")
    screen.type("clear; echo shell-$((6*7)); fg")
    screen.wait("bypass permissions")
    screen.keys("-l", "go")
    eventually(lambda: (screen.keys("Enter"), "MOCK_DONE" in screen.screen)[1], 60)
