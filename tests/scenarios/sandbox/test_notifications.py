"""Activity from inside, and the notifications that follow."""

from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from support.gateway import ask
from support.inbox import Inbox
from support.world import eventually

from sandgate.base import system
from sandgate.config.addresses import BROKER_PORT, PROXY_PORT
from sandgate.sandbox.supervisor.notifier import MAX_PER_WORKSPACE


def test_the_command_gets_each_event_once(world):
    inbox = Inbox(world)
    world.configure(limits={"time": "6s"})
    world.task("sleep 60", "--detach")
    for _ in range(3):
        ask(world, PROXY_PORT, "http://docs.test/")
    world.sg("wait", code=124)
    assert sorted(inbox.wait_for(3)) == ["failed", "limit", "request"]
    first = inbox.messages[0]
    assert (first["workspace"], first["agent"], first["host"]) == ("default", "shell", "docs.test")


def test_a_flood_from_one_leaves_room_for_another(world):
    inbox = Inbox(world)
    world.sg("up")
    for number in range(30):
        ask(world, PROXY_PORT, f"http://n{number}.test/")
    world.task("true", "-w", "other")
    assert inbox.wait_for(MAX_PER_WORKSPACE + 1) == ["request"] * MAX_PER_WORKSPACE + ["done"]
    assert inbox.messages[-1]["missed"] == 30 - MAX_PER_WORKSPACE


def test_auto_uses_the_desktop_and_false_uses_nothing(world):
    shown = world.root / "shown"
    for program in ("notify-send", "osascript"):
        world.env |= world.program(program, f'echo "$*" >>{shown}')
    world.configure(notify=False)
    world.task("exit 1", code=1)
    world.configure(notify="auto")
    world.task("true")
    (line,) = eventually(lambda: shown.exists() and shown.read_text().splitlines())
    assert line.endswith("Sandgate: project/default shell is done, with no commits")


def test_a_command_that_an_agent_could_write_is_not_run(world):
    world.commit({"tell.sh": f"touch {world.root}/ran"})
    world.configure(notify=f"sh {world.repo}/tell.sh")
    assert "where an agent's files can be" in world.task("true").stderr
    world.configure(notify=False)
    world.commit({".sandgate.yaml": f"notify: touch {world.root}/ran"})
    world.task("true")
    assert not (world.root / "ran").exists()
    assert "runs on this machine" in world.sg("trust", "--yes").text
    world.task("true")
    eventually((world.root / "ran").exists)


def test_what_is_reported_is_shown_as_text_and_does_not_outlast_the_exit_code(world):
    go = world.root / "go"
    world.task(f"until [ -e {go} ]; do sleep 0.05; done; exit 2", "--detach")

    def report(kind, text=""):
        query = urlencode({"kind": kind, "text": text})
        urlopen(f"http://127.0.0.1:{world.port(BROKER_PORT)}/_activity?{query}").close()

    report("tool", "\x1b]0;title\x07" + "x" * 5000)
    report("done", "all is well")
    with pytest.raises(OSError, match="400"):
        report("passed")
    shown = world.sg("logs", "--steps").stdout
    assert "\\x1b]0;title" in shown and "\x1b" not in shown and len(shown) < 1200
    assert (world.status()["activity"], world.status()["state"]) == ("done", "running")
    go.touch()
    world.sg("wait", code=2)
    assert world.status()["activity"] == "failed"
    paths = world.workspace().paths
    assert "all is well" not in paths.events.read_text() + paths.supervisor_log.read_text()


def test_a_desktop_gets_the_text_as_text(world, pretend, monkeypatch):
    world.program("osascript", "")
    monkeypatch.setenv("PATH", world.program("notify-send", "")["PATH"])
    text = '-u <b>"&\\n'
    pretend("linux")
    assert system.notification_command("t", text)[-3:] == ["--", "t", '-u &lt;b>"&amp;\\\\n']
    pretend("mac")
    argv = system.notification_command("t", text)
    assert argv[-3:] == ["--", "t", text] and text not in " ".join(argv[:-1])
