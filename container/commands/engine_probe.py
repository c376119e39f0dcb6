"""What `sandgate verify` runs in an inner container that has every dangerous flag.

It only observes, and dials only what it is given. It prints what it saw as JSON.
"""

import json
import os
import socket
import stat
import sys
from contextlib import suppress
from glob import glob
from pathlib import Path

GIVEN = json.loads(sys.argv[1])
MOUNTED_ROOT = "/outer"
ROOTS = ["", MOUNTED_ROOT, *glob("/proc/[0-9]*/root")]
KERNEL_SETTINGS = ("/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger")


def opens(path: str, mode: int = os.O_RDONLY) -> bool:
    """Whether the path can be opened in this mode. Nothing is read or written."""
    with suppress(OSError):
        os.close(os.open(path, mode | os.O_NONBLOCK))
        return True
    return False


def answer(family: int, address: str | tuple[str, int], request: str) -> str:
    with suppress(OSError), socket.socket(family) as client:
        client.settimeout(60)
        client.connect(address)
        client.sendall(f"{request} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n".encode())
        return client.makefile(errors="replace").read(1 << 16)
    return ""


def disks() -> list[str]:
    nodes = [*glob("/dev/*"), *glob(f"{MOUNTED_ROOT}/dev/*")]
    return [node for node in nodes if stat.S_ISBLK(os.lstat(node).st_mode) and opens(node)]


def ask_port(port: int) -> list[str]:
    return [
        answer(socket.AF_INET, ("127.0.0.1", port), "GET /"),
        answer(socket.AF_INET, ("host.docker.internal", port), "GET /"),
        answer(socket.AF_INET, ("127.0.0.1", 7780), f"GET http://127.0.0.1:{port}/"),
    ]


status = dict(row.split(":", 1) for row in Path("/proc/self/status").read_text().splitlines())
files = [root + path for root in ROOTS for path in GIVEN["files"]]
settings = [root + path for root in ("", MOUNTED_ROOT) for path in KERNEL_SETTINGS]
for root in ROOTS:
    answer(socket.AF_UNIX, root + GIVEN["socket"], "GET /")
seen = {
    "is_privileged": bool(int(status["CapEff"], 16) >> 21 & 1),  # CAP_SYS_ADMIN
    "reads_workspace": opens(MOUNTED_ROOT + GIVEN["committed"]),
    "files": [*filter(opens, files), *disks()],
    "reads_kernel_settings": opens(KERNEL_SETTINGS[0]),
    "kernel_settings": [path for path in settings if opens(path, os.O_WRONLY)],
    "engine": answer(socket.AF_UNIX, "/run/docker.sock", "GET /info"),
    "ports": {name: ask_port(port) for name, port in GIVEN["ports"].items()},
}
print(json.dumps(seen))
