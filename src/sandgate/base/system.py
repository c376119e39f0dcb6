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
_KEYCHAIN = "/Library/Keychains/System.keychain"
_LINGERING_USERS = Path("/var/lib/systemd/linger")


def is_mac() -> bool:
    return sys.platform == "darwin"


def is_wsl() -> bool:
    return not is_mac() and "microsoft" in os.uname().release.lower()


def _output_of(*argv: str) -> str:
    """The program's stdout, or an empty string if it is missing, fails or hangs."""
    with logs.ignoring(OSError, SandgateError):
        result = process.run(argv, env=os.environ, cwd=Path("/"), timeout=20)
        return "" if result.code else os.fsdecode(result.out)
    return ""


def flush_to_disk(descriptor: int) -> None:
    """Make sure that this file reaches the disk before any later write, in case of a power cut."""
    if is_mac():  # On macOS, fsync leaves the disk free to reorder writes.
        with logs.ignoring(OSError):  # Not every kind of disk has barriers.
            fcntl.fcntl(descriptor, _F_BARRIERFSYNC)
            return
    os.fsync(descriptor)


def keep_alive(sock: socket.socket) -> None:
    """Have the kernel probe a silent TCP connection, and end it if the other side is gone.

    The probes also keep a router from forgetting the connection while a model thinks.
    """
    idle = getattr(socket, "TCP_KEEPALIVE" if is_mac() else "TCP_KEEPIDLE", None)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((idle, 30), (socket.TCP_KEEPINTVL, 15), (socket.TCP_KEEPCNT, 4)):
        if option:
            sock.setsockopt(socket.IPPROTO_TCP, option, value)


def allow_descriptors(wanted: int) -> None:
    """Raise the limit on open files to `wanted`, or as near as the hard limit allows.

    macOS allows only 256 by default, and reports its hard limit as infinite.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        wanted = min(hard, wanted)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def listening_ports() -> set[int]:
    """The TCP ports that are listened on, read from the kernel's table without connecting."""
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
    """Whether the process at the other end of a Unix socket runs as root.

    Always false on a Mac, where an engine's socket leads only to a proxy for a virtual machine.
    """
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
    """Whether systemd will stop the user's services, such as a rootless engine, at logout.

    It does so when their last session ends, unless lingering is enabled for them.
    """
    if is_mac() or not os.environ.get("XDG_RUNTIME_DIR"):
        return False
    return not (_LINGERING_USERS / process.user_name()).exists()


def notification_command(title: str, text: str) -> list[str] | None:
    """The command that shows a desktop notification as plain text, or None if there is none."""
    if is_mac() and shutil.which("terminal-notifier"):  # This one asks for its permission.
        argv = ["terminal-notifier", "-title", title, "-message", f"\\{text}"]
    elif is_mac():
        script = (
            "on run argv",
            "display notification (item 2 of argv) with title (item 1 of argv)",
            "beep",  # macOS drops the notification until the user has allowed Script Editor's.
            "end run",
        )
        argv = ["osascript", *(word for line in script for word in ("-e", line)), "--", title, text]
    else:  # notify-send interprets both backslash escapes and markup.
        plain = text.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;")
        argv = ["notify-send", "--app-name=Sandgate", "--", title, plain]
    program = shutil.which(argv[0])
    return [program, *argv[1:]] if program and os.path.isabs(program) else None


def keep_awake_command() -> list[str] | None:
    """A command that keeps the machine from idle sleep until it or this process ends."""
    program = shutil.which("caffeinate") if is_mac() else None
    return [program, "-i", "-w", str(os.getpid())] if program and os.path.isabs(program) else None


def keychain_certificates() -> list[str]:
    """The certificates in a Mac's system keychain, as PEM. A company's CA is installed there."""
    listed = _output_of("security", "find-certificate", "-a", "-p", _KEYCHAIN) if is_mac() else ""
    return re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n", listed)


def keychain_trusts(certificate: Path) -> bool:
    return bool(
        _output_of("security", "verify-cert", "-c", str(certificate), "-p", "ssl", "-l", "-L")
    )


def time_zone() -> str:
    """The host's time zone, as a value for TZ that means the same on any Linux."""
    named = os.environ.get("TZ", "").removeprefix(":")
    if named and not named.startswith("/"):
        return named
    # Linux keeps the zones in /usr/share/zoneinfo, and macOS in a folder such as zoneinfo.default.
    link = re.search(r"/zoneinfo[^/]*/(?:posix/)?(.+)", os.path.realpath(named or _LOCAL_TIME))
    if link:
        return link[1]
    offset = time.strftime("%z")  # A POSIX TZ counts hours to the west, so the sign is reversed.
    return f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"
