"""Both sides of each difference between Linux and macOS. The Mac's is faked."""

import fcntl
import os
import resource
import socket
import sys
import time
from pathlib import Path

import pytest

from sandgate.base import system

NETSTAT = """Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.50412        127.0.0.1.8080         ESTABLISHED
tcp46      0      0  *.2375                 *.*                    LISTEN
tcp6       0      0  ::1.631                *.*                    LISTEN"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux cannot be faked")


def test_a_mac_flushes_with_a_barrier_where_its_disk_has_them(pretend, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    for name in ("linux", "mac"):
        pretend(name)
        system.flush_to_disk(0)
    monkeypatch.setattr(fcntl, "fcntl", lambda *_: os.close(-1))
    system.flush_to_disk(0)
    assert calls == ["fsync", 85, "fsync"]


@pytest.mark.parametrize(
    ("limits", "asked"),
    [
        ((256, resource.RLIM_INFINITY), [(8192, resource.RLIM_INFINITY)]),
        ((1024, 4096), [(4096, 4096)]),
        ((9000, 9000), []),
    ],
)
def test_descriptors_are_raised_and_never_lowered(monkeypatch, limits, asked):
    calls = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: calls.append(new))
    system.allow_descriptors(8192)
    assert calls == asked


def test_this_machines_listening_ports():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        ports = system.listening_ports()
        assert server.getsockname()[1] in ports and bound.getsockname()[1] not in ports


def test_a_macs_listening_ports_and_podman(world, pretend, monkeypatch):
    world.program("netstat", f"echo '{NETSTAT}'")
    monkeypatch.setenv("PATH", world.program("podman", "echo /var/folders/x/api.sock")["PATH"])
    pretend("linux")
    assert system.can_start_podman_service() and not system.podman_machine_socket()
    pretend("mac")
    assert system.listening_ports() == {2375, 631}
    assert not system.can_start_podman_service()
    assert system.podman_machine_socket() == Path("/var/folders/x/api.sock")


@on_linux
def test_who_is_behind_a_socket(pretend):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert system.peer_is_root(ours) == (os.getuid() == 0)
        pretend("mac")
        assert not system.peer_is_root(ours)


@pytest.mark.parametrize(
    ("name", "as_root", "windows_drive", "logs_out", "rootless_socket"),
    [
        ("linux", True, False, True, True),
        ("wsl", False, True, True, True),
        ("mac", False, False, False, False),
    ],
)
def test_what_each_system_has(
    pretend, monkeypatch, tmp_path, name, as_root, windows_drive, logs_out, rootless_socket
):
    pretend(name)
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/7")
    monkeypatch.setattr(system, "_LINGERING_USERS", tmp_path)
    assert system.desktop_shares_as_root() == as_root
    assert system.is_on_windows_drive(Path("/mnt/c/code")) == windows_drive
    assert system.stops_services_at_logout() == logs_out
    assert (Path("/run/user/7/podman/podman.sock") in system.engine_sockets()) == rootless_socket
    assert tmp_path / ".orbstack/run/docker.sock" in system.engine_sockets()


@pytest.mark.parametrize(
    ("target", "zone"),
    [
        ("/usr/share/zoneinfo/Asia/Tokyo", "Asia/Tokyo"),
        ("/nowhere/timezone/zoneinfo.default/Europe/Paris", "Europe/Paris"),
        ("/nowhere/a-copy", "<+0530>-05:30"),
    ],
)
def test_the_time_zone(monkeypatch, tmp_path, target, zone):
    (tmp_path / "localtime").symlink_to(target)
    monkeypatch.setattr(system, "_LOCAL_TIME", tmp_path / "localtime")
    monkeypatch.setattr(time, "strftime", lambda _: "+0530")
    assert system.time_zone() == zone
