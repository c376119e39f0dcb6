"""The small programs that run in Kubernetes pods, apart from the relay.

The first argument names the function to run. `sandgate/backends/kubernetes` reads the exit code and
the output. Most of the functions serve to prove that a sandbox's network is closed: the pod must
reach a listener in another pod at first (the control), and must fail to reach it afterwards.
"""

import json
import os
import select
import shutil
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

RELAY_PID = Path("/run/sandgate/.relay-pid")
PORT = 7790
NO_CONTROL = 3
_RTM_DELLINK, _REQUEST_AND_ACK = 17, 5


def keep_relay(timeout: str) -> None:
    """The pod's main process. It waits for `kubectl exec` to start the relay, and ends with it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So the kernel reaps the orphans.
    deadline = time.monotonic() + int(timeout)
    while not (RELAY_PID.exists() and RELAY_PID.read_text()):
        if time.monotonic() > deadline:
            sys.exit("no supervisor came")
        time.sleep(0.02)
    pid = int(RELAY_PID.read_text())
    signal.signal(signal.SIGUSR1, lambda *_: os.kill(pid, signal.SIGCONT))
    with suppress(ProcessLookupError):
        while True:
            os.kill(pid, 0)
            time.sleep(0.5)


def listen() -> None:
    """The listener: answers on TCP and UDP, in a pod of its own, while one sandbox starts."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    has_both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if has_both else socket.AF_INET
    tcp = socket.create_server(("", PORT), family=family, dualstack_ipv6=has_both)
    udp = socket.socket(family, socket.SOCK_DGRAM)
    udp.bind(("", PORT))
    while True:
        for ready in select.select([tcp, udp], [], [])[0]:
            with suppress(OSError):
                tcp.accept()[0].close() if ready is tcp else udp.sendto(*udp.recvfrom(16))


def _answers(address: str, kind: int) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family, kind) as sock:
        sock.settimeout(1)
        sock.connect((address, PORT))
        return kind == socket.SOCK_STREAM or bool(sock.send(b"x") and sock.recv(16))
    return False


def _reached(addresses: tuple[str, ...]) -> list[bool]:
    kinds = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    return [_answers(address, kind) for address in addresses for kind in kinds]


def control(timeout: str, *addresses: str) -> None:
    """Fails unless the listener answers in every way in which `probe` will try it."""
    deadline = time.monotonic() + int(timeout)
    while not all(_reached(addresses)):
        if time.monotonic() > deadline:
            sys.exit(NO_CONTROL)
        time.sleep(0.2)


def prepare(folders: str, timeout: str, *addresses: str) -> None:
    """Makes the folders on the workspace's volume claim, and then runs `control`.

    If the kubelet made the folders, root would own them.
    """
    for folder, template in json.loads(folders).items():
        if not os.path.exists(folder):
            shutil.copytree(template, f"{folder}.new", symlinks=True, dirs_exist_ok=True)
            os.rename(f"{folder}.new", folder)
    control(timeout, *addresses)


def delete_devices() -> None:
    """Deletes the pod's network devices, except loopback.

    Some kernels have idle tunnel devices that cannot be deleted, so errors are ignored here, and
    `probe` judges the result.
    """
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        for index, name in socket.if_nameindex():
            if name != "lo":
                header = struct.pack("IHHII", 32, _RTM_DELLINK, _REQUEST_AND_ACK, 0, 0)
                kernel.send(header + struct.pack("BxHiII", 0, 0, index, 0, 0))
                kernel.recv(4096)


def probe(timeout: str, *addresses: str) -> None:
    """Prints whether the listener has become unreachable, and whether the pod has any route.

    A network policy takes a moment to come into force, so this tries until the timeout. One lost
    packet proves nothing, so two rounds in a row must fail.
    """
    deadline, failures = time.monotonic() + int(timeout), 0
    while failures < 2:
        failures = 0 if any(_reached(addresses)) else failures + 1
        if not failures and time.monotonic() > deadline:
            break
        time.sleep(0 if failures else 0.2)
    has_route = len(Path("/proc/net/route").read_text().splitlines()) > 1
    print(json.dumps({"is_closed": failures > 0, "has_route": has_route}))


globals()[sys.argv[1]](*sys.argv[2:])
