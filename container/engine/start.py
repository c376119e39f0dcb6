"""The first program of the inner engine's container. Usage: start.py USER_ID GROUP_ID

It starts as root with only CAP_SETUID and CAP_SETGID, which it needs to map more than one id into a
new user namespace. By the time that the agent can reach the engine, no process is still root or has
those capabilities outside that namespace.
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import NoReturn

import network_sockets
from id_maps import id_map

NEW_USER_NETWORK_AND_MOUNT_NAMESPACES = 0x10000000 | 0x40000000 | 0x20000
PYTHON = (sys.executable, "-Es")
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin"}


def become(user: int, group: int) -> None:
    """Switches to the user and group, which also drops every capability."""
    os.setgroups([])
    os.setresgid(group, group, group)
    os.setresuid(user, user, user)


def leave_root(user: int, group: int) -> NoReturn:
    if not user or not group:
        sys.exit("the engine must not run as root, which could change the host's kernel settings")
    # crun runs `exec` in the user namespace of the container's first process. So the first process
    # stays in the original namespace, and its child becomes the engine.
    if engine := os.fork():
        become(user, group)
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(engine, 0)[1]))
    # The supervisor reads this file, which no inner container can change.
    Path("/dev/shm/engine.pid").write_text(str(os.getpid()))
    if not os.fork():
        become(user, group)
        network_sockets.hand_out()
    identity = (f"--reuid={user}", f"--regid={group}", "--clear-groups")
    kept = ("--inh-caps=+setuid,+setgid", "--ambient-caps=+setuid,+setgid")
    os.execvpe("setpriv", ["setpriv", *identity, *kept, *PYTHON, *sys.argv], ENVIRONMENT)


def write_map(process: int, file: str, own: int) -> None:
    rows = (row.split() for row in Path("/proc/self", file).read_text().splitlines())
    available = [range(int(first), int(first) + int(size)) for first, _, size in rows]
    text = "".join("{} {} {}\n".format(*row) for row in id_map(own, available))
    Path(f"/proc/{process}", file).write_text(text)


def enter_namespaces(user: int, group: int) -> NoReturn:
    """Enters new user, network and mount namespaces, and runs `daemon.py` in them.

    Only a process outside a user namespace may write its id maps, so a child stays outside to do
    that.
    """
    read_end, write_end = os.pipe()
    mapper = os.fork()
    if not mapper:
        os.close(write_end)
        if os.read(read_end, 1):
            write_map(os.getppid(), "uid_map", user)
            write_map(os.getppid(), "gid_map", group)
        sys.exit()
    if ctypes.CDLL(None, use_errno=True).unshare(NEW_USER_NETWORK_AND_MOUNT_NAMESPACES):
        raise OSError(ctypes.get_errno(), f"unshare: {os.strerror(ctypes.get_errno())}")
    os.write(write_end, b".")
    if os.waitpid(mapper, 0)[1]:
        sys.exit(1)
    daemon = str(Path(__file__).with_name("daemon.py"))
    os.execve(sys.executable, [*PYTHON, daemon, str(user)], ENVIRONMENT)


try:
    (enter_namespaces if os.getuid() else leave_root)(*map(int, sys.argv[1:]))
except OSError as error:
    sys.exit(f"no user namespace can be made: {error.strerror}")
