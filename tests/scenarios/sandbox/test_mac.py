"""A Mac, with scripts in place of its programs."""

import os
from types import SimpleNamespace

import psutil
from support.servers import certificate
from support.world import eventually

from sandgate.base import system
from sandgate.config import certificates
from sandgate.config.schema import Settings
from sandgate.images.recipe import recipe_for
from sandgate.sandbox.protocol.events import RunStarted
from sandgate.sandbox.protocol.runs import AgentRun
from sandgate.sandbox.supervisor.stay_awake import StayAwake


def test_it_stays_awake_only_while_an_agent_works(world, pretend, monkeypatch):
    note = world.root / "note"
    monkeypatch.setenv(
        "PATH", world.program("caffeinate", f'echo $$ "$@" >{note}; exec sleep 60')["PATH"]
    )
    pretend("mac")
    run = AgentRun(agent="a", head=None, interactive=False, detached=True, container="", started=1)
    watcher, event = (
        StayAwake(SimpleNamespace(recorder=SimpleNamespace(run=run))),
        RunStarted("a", True),
    )
    watcher.on_event(event)
    pid, *options = eventually(lambda: note.exists() and note.read_text().split())
    assert options == ["-i", "-w", str(os.getpid())] and psutil.pid_exists(int(pid))
    run.activity = "waiting"
    watcher.on_event(event)
    assert not psutil.pid_exists(int(pid))


def test_a_notification_is_heard_even_if_it_is_not_allowed(world, pretend, monkeypatch):
    monkeypatch.setenv("PATH", world.program("osascript", "")["PATH"])
    pretend("mac")
    assert "beep" in system.notification_command("title", "text")
    world.program("terminal-notifier", "")
    assert system.notification_command("title", "-text")[-2:] == ["-message", "\\-text"]


def test_only_what_the_keychain_trusts_is_trusted(world, pretend, monkeypatch):
    (world.root / "other").mkdir()
    trusted, other = (certificate(folder)[0] for folder in (world.root, world.root / "other"))
    script = f'[ $1 = find-certificate ] && exec cat {trusted} {other}; cmp -s "$3" {trusted} && echo fine'
    monkeypatch.setenv("PATH", world.program("security", script)["PATH"])
    pretend("mac")
    assert [file.read_text() for file in certificates.extra(world.home, Settings())] == [
        trusted.read_text()
    ]
    in_image = recipe_for(world.home, Settings(), (0, 0)).default.on_debian.files.values()
    assert trusted.read_bytes() in in_image and other.read_bytes() not in in_image
