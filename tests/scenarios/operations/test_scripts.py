"""What a script relies on: failures as JSON, timeouts, and the logs of any run."""

import pytest
from support import steering
from support.world import committing


@pytest.mark.parametrize(
    ("words", "exit_code", "code"),
    [
        (["status"], 1, "no_workspace"),
        (["diff", "-w", "absent"], 1, "no_workspace"),
        (["status", "--nonsense"], 2, "usage"),
        (["status", "-w", "a", "-w", "b"], 2, "usage"),
        (["net", "rules"], 1, "no_workspace"),
        (["start", "-p", "x", "--timeout", "soon"], 2, "usage"),
        (["logs"], 2, "usage"),
    ],
)
def test_a_failure_is_json_too(world, words, exit_code, code):
    done = world.sg(*words, "--json", code=exit_code)
    assert list(done.json) == ["error"] and done.json["error"]["code"] == code
    assert list(done.json["error"]) == ["code", "message", "hint"]
    assert done.json["error"]["message"] in done.stderr
    assert not world.sg(*words, code=None).stdout


def test_a_failure_joins_the_result_that_there_is(world):
    world.task(committing("a"))
    unasked = world.run("agent-push", "--json", code=1).json
    assert unasked["error"]["code"] == "needs_consent" and unasked["commits"]
    assert world.sg("exec", "--", "false", "--json", code=1).stdout == ""


def test_a_result_that_cannot_be_written_is_a_failure(world):
    done = world.run("sh", "-c", "sandgate config --json >/dev/full", code=1)
    assert "No space left" in done.stderr


def test_timeout_ends_the_agent_and_keeps_its_work(world):
    ended = world.task(
        "touch kept; trap '' TERM; sleep 60", "--timeout", "1s", "--json", code=124
    ).json
    assert ended["error"]["code"] == "timeout" and ended["uncommitted"] == ["kept"]
    assert "error" not in world.task("true", "--timeout", "1h", "--json").json
    world.sg("up")
    world.task("sleep 60", "--timeout", "1s", "--detach", "--no-wait")
    assert "--timeout of 1s" in world.sg("wait", code=124).stderr
    assert world.status()["state"] == "up"


def test_timeout_covers_the_checks_of_until(world):
    ended = world.task("true", "--until", "sleep 60", "--timeout", "3s", "--json", code=124).json
    assert ended["error"]["code"] == "timeout"


def test_the_timeout_of_wait_leaves_the_agent_working(world):
    world.task(steering.until(world.root / "go"), "--detach")
    assert (
        world.sg("wait", "--timeout", "1s", "--json", code=124).json["error"]["code"] == "timeout"
    )
    (world.root / "go").touch()
    assert world.sg("wait", "--timeout", "1m", "--json").json["exit_code"] == 0


def test_logs_has_the_output_of_a_run_in_the_foreground(world):
    world.task("echo earlier")
    world.task(r"printf 'out\033]0;title\007\n'; sleep 0.1; echo err >&2")
    assert world.sg("logs").stdout.split() == [r"out\x1b]0;title\x07", "err"]


def test_logs_has_the_last_screen_of_an_interactive_run(world, terminal):
    world.configure(agents={"shell": {"command": "bash -c 'echo last words; sleep 0.2'"}})
    screen = terminal(world)
    screen.type("agent-start shell")
    screen.wait("exited with 0")
    assert "last words" in world.sg("logs").stdout
