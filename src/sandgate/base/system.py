"""Everything that Sandgate does differently on Linux, on macOS and under WSL."""

from __future__ import annotations

import fcntl
import os
import re
import resource
import shutil
import socket
import sys
import time
from pathlib import Path

from sandgate.base import logs, process
from sandgate.base.errors import SandgateError

_F_BARRIERFSYNC = 85  # From macOS's fcntl.h. Python has no name for it.
_TCP_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_LOCAL_TIME = Path("/etc/localtime")
_LINGERING_USERS = Path("/var/lib/systemd/linger")


def is_mac() -> bool:
    return sys.platform == "darwin"


def is_wsl() -> bool:
    return not is_mac() and "microsoft" in os.uname().release.lower()


def _output_of(*argv: str) -> str:
    """Nothing if the program is missing, fails or hangs."""
    with logs.ignoring(OSError, SandgateError):
        result = process.run(argv, env=os.environ, cwd=Path("/"), timeout=20)
        return "" if result.code else os.fsdecode(result.out)
    return ""


def flush_to_disk(descriptor: int) -> None:
    """After a power cut, no later write has happened without this file's."""
    if is_mac():  # Its fsync leaves the disk free to reorder writes.
        with logs.ignoring(OSError):  # Not every kind of disk has barriers.
            fcntl.fcntl(descriptor, _F_BARRIERFSYNC)
            return
    os.fsync(descriptor)


def allow_descriptors(wanted: int) -> None:
    """macOS allows 256 unless it is asked, and reports no upper limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        wanted = min(hard, wanted)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def listening_ports() -> set[int]:
    """From the kernel's table, so that nothing is dialled."""
    if is_mac():
        table = _output_of("netstat", "-an", "-p", "tcp")
        return {int(port) for port in re.findall(r"\.(\d+) +\*\.\* +LISTEN", table)}
    ports = set()
    for file in _TCP_TABLES:
        with logs.ignoring(OSError):
            for port in re.findall(r":(\w{4}) \w+:0000 0A", file.read_text()):
                ports.add(int(port, 16))
    return ports


def peer_is_root(sock: socket.socket) -> bool:
    """Whether root's process is behind a Unix socket. On a Mac that is only a proxy to a VM."""
    if sys.platform == "linux":
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, user, _ = memoryview(credentials).cast("i")
        return user == 0
    else:  # noqa: RET505 (mypy checks only the branch of its platform.)
        return False


def engine_sockets() -> list[Path]:
    """Where Docker and Podman usually listen, in the order of preference."""
    desktops = (".docker/run", ".docker/desktop", ".colima/default", ".orbstack/run", ".rd")
    in_home = [Path.home() / folder / "docker.sock" for folder in desktops]
    if is_mac():
        newer_colima = Path.home() / ".config/colima/default/docker.sock"
        return [Path("/var/run/docker.sock"), *in_home, newer_colima]
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    return [
        Path("/var/run/docker.sock"),
        runtime / "docker.sock",
        *in_home,
        runtime / "podman/podman.sock",
        *([Path("/run/podman/podman.sock")] if os.getuid() == 0 else []),
    ]


def can_start_podman_service() -> bool:
    """On a Mac the `podman` program is only a client."""
    return not is_mac() and bool(shutil.which("podman"))


def podman_machine_socket() -> Path | None:
    if not is_mac():
        return None
    form = "{{.ConnectionInfo.PodmanSocket.Path}}"
    answer = _output_of("podman", "machine", "inspect", "--format", form).strip()
    return Path(answer) if answer.startswith("/") else None


def desktop_shares_as_root() -> bool:
    """Docker Desktop for Linux shows the user's files as root's. Under WSL they keep their owner."""
    return not is_mac() and not is_wsl()


def is_on_windows_drive(path: Path) -> bool:
    return is_wsl() and bool(re.match(r"/mnt/[a-z](/|$)", str(path)))


def stops_services_at_logout() -> bool:
    """systemd ends a user's engine with their last session, unless they linger."""
    if is_mac() or not os.environ.get("XDG_RUNTIME_DIR"):
        return False
    return not (_LINGERING_USERS / process.user_name()).exists()


def notification_command(title: str, text: str) -> list[str] | None:
    """What shows this on the desktop, as plain text. None if there is no such program."""
    if is_mac():
        script = (
            "on run argv",
            "display notification (item 2 of argv) with title (item 1 of argv)",
            "end run",
        )
        argv = ["osascript", *(word for line in script for word in ("-e", line)), "--", title, text]
    else:  # It reads both escapes and markup.
        plain = text.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;")
        argv = ["notify-send", "--app-name=Sandgate", "--", title, plain]
    program = shutil.which(argv[0])
    return [program, *argv[1:]] if program and os.path.isabs(program) else None


def time_zone() -> str:
    """A value for TZ that means the same on any Linux."""
    named = os.environ.get("TZ", "").removeprefix(":")
    if named and not named.startswith("/"):
        return named
    # Linux keeps the zones in /usr/share/zoneinfo, and macOS in a folder such as zoneinfo.default.
    link = re.search(r"/zoneinfo[^/]*/(?:posix/)?(.+)", os.path.realpath(named or _LOCAL_TIME))
    if link:
        return link[1]
    offset = time.strftime("%z")  # POSIX counts hours to the west.
    return f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"
