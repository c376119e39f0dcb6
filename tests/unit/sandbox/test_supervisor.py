"""A real supervisor and relay, seen through the commands and through what it publishes."""

import os
import signal

import pytest

from sandgate.sandbox.client import connection
from sandgate.sandbox.protocol import control, events
from sandgate.workspace.review import status_cache


def test_a_commands_streams_and_code_pass_through_and_its_life_is_published(world):
    world.configure(setup="touch ~/set-up", env={"PASSWORD": "from-the-settings"})
    script = "cat; ls ~; echo err >&2; git commit -qm work --allow-empty; exit 7"
    done = world.sh(script, "--verbose", stdin="in\n", code=7)
    assert done.stdout == "in\nset-up\n" and "err\n" in done.stderr
    assert "supervisor: git " in done.stderr
    world.sg("stop")
    paths = world.workspace().paths
    published = list(events.event_log(paths).read())
    assert [type(event) for event in published] == [
        events.SandboxStarted,
        events.SessionJoined,
        events.HeadMoved,
        events.SessionLeft,
        events.SandboxEnded,
    ]
    assert (published[2].head, published[3].exit_code) == (world.head(world.clone), 7)
    assert "SessionLeft" in paths.supervisor_log.read_text() and not paths.status.exists()
    assert "from-the-settings" not in done.stderr and world.labelled() == []


def test_ls_reads_the_status_file_with_no_lock_and_no_git(world):
    def listed():
        (found,) = world.sg("ls", "--json", env={"PATH": "/nowhere"}).json
        return found["state"], found["ahead"], found["behind"], found["dirty"]

    world.sg("up")
    world.sh("git commit -qm work --allow-empty; touch loose")
    world.commit({"user": "user"})
    assert listed() == ("up", 1, 1, ["loose"])
    with world.workspace().lock():
        world.commit({"user": "again"})
        assert listed() == ("up", 1, 1, ["loose"])
    assert listed() == ("up", 1, 2, ["loose"])
    assert status_cache.read(world.workspace()).sandbox.commands == 0


def test_another_version_is_named_on_both_sides_and_can_be_stopped(world, monkeypatch):
    world.sg("up")
    with connection.connect(world.workspace()) as sock, sock.makefile("rb") as reader:
        sock.sendall(control.with_length(b'{"op": "from the future"}'))
        assert "another version" in control.decode_reply(reader.readline()).cause
    for step, age in ((1, "an earlier"), (-2, "a later")):
        monkeypatch.setattr(control, "VERSION", control.VERSION + step)
        said = world.sh("true", code=125).stderr
        assert f"{age} Sandgate" in said and "`sandgate stop`" in said
    assert world.sg("stop", "--json").json == {"stopped": ["default"]}


@pytest.mark.parametrize(
    ("limits", "code", "message"),
    [({"time": "1s"}, 124, "time limit of 1s"), ({"disk": "2m"}, 125, "over its limit of 2m")],
)
def test_a_polled_limit_ends_the_sandbox_and_keeps_the_work(world, limits, code, message):
    world.configure(limits=limits)
    script = "echo x >kept; head -c 4000000 /dev/urandom >~/filler; sleep 30"
    said = world.sh(script, code=code).stderr
    assert message in said and "stops if it grows" not in said
    assert (world.clone / "kept").exists()


def test_the_work_outlives_a_killed_supervisor(world):
    world.sg("up")
    with world.workspace().lock():
        head = world.agent_commit("a")
        os.killpg(world.supervisor(), signal.SIGKILL)
    assert "before its last sync" in world.sg("status").stderr
    world.push()
    assert world.head() == head


def test_a_failure_of_the_system_in_a_start_is_explained_and_is_no_bug(world):
    world.sg("init")
    world.workspace().paths.control_socket.mkdir()  # It cannot make its socket there.
    assert "Is a directory" in world.sh("true", code=125).stderr
    assert world.take_crash_reports() == []
    world.workspace().paths.control_socket.rmdir()


def test_a_bug_in_the_supervisor_is_reported_with_the_path_of_its_report(world):
    world.sg("init")
    world.backend.folder("bug").mkdir(parents=True)
    said = world.sh("true", code=125).stderr
    (file,) = world.home.crash_reports.iterdir()
    assert str(file) in said and str(file) in world.workspace().paths.supervisor_log.read_text()
    assert "local_backend.py" in world.take_crash_reports()[0]
