"""The supervisor starts a sandbox, while the command asks and shows."""

import os
import signal
import time

from support.world import eventually

from sandgate.workspace.checkpoints import notice


def slow_key(world):
    """Holds up the next start's planning, which has read the settings, until `go` exists."""
    waiting, go = world.root / "waiting", world.root / "go"
    script = f"touch {waiting}; until [ -e {go} ]; do sleep 0.05; done; echo made-up-key"
    command = ["sh", "-c", script]
    world.configure(secrets={"slow": {"from_command": command, "upstream": "http://127.0.0.1:1"}})
    return waiting, go


def test_a_setting_that_changes_during_a_start_is_in_force_for_the_first_command(world):
    waiting, go = slow_key(world)
    world.configure(env={"WORD": "old"})
    command = world.spawn("sandgate", "exec", "--", "printenv", "WORD")
    eventually(waiting.exists)
    world.configure(env={"WORD": "new"})
    go.touch()
    assert command.communicate()[0] == "new\n"


def test_ctrl_c_during_planning_leaves_no_sandbox_and_the_next_start_works(world):
    waiting, go = slow_key(world)
    command = world.spawn("sandgate", "exec", "--", "true", start_new_session=True)
    eventually(waiting.exists)
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait() == 130 and world.labelled() == []
    go.touch()
    assert world.sh("echo in").stdout == "in\n"


def test_a_suspended_command_misses_nothing_of_a_noisy_setup(world):
    begun, go = world.root / "begun", world.root / "go"
    world.configure(setup=f"touch {begun}; until [ -e {go} ]; do sleep 0.05; done; seq 300000")
    command = world.spawn("sandgate", "exec", "--", "echo", "in")
    eventually(begun.exists)
    command.send_signal(signal.SIGSTOP)
    go.touch()
    time.sleep(6)  # Longer than the supervisor waits to send an ordinary reply.
    command.send_signal(signal.SIGCONT)
    assert command.communicate(timeout=60)[0] == "in\n"


def test_a_start_that_fails_keeps_the_news_of_a_rewind_for_the_next(world):
    world.configure(agents={"echo": {"command": "echo"}}, setup="exit 1")
    world.sg("init")
    notice.leave(world.workspace().paths, ["README"], None)
    assert world.run("agent-start", "echo", "-p", "go", code=None).returncode
    world.configure(setup="")
    assert "has rewound" in world.run("agent-start", "echo", "-p", "go").stdout
    assert "has rewound" not in world.run("agent-start", "echo", "-p", "go").stdout
