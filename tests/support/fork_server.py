"""Starts supervisors by forking a process that has loaded their code, which saves each a third of a second."""

import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from support.machine import PATH

_PACKAGES = ("sandgate.sandbox.supervisor", "sandgate.workspace")


@cache
def _connection():
    """The server ends when this process does. It outlives a test, so it takes no test's PATH."""
    ours, theirs = socket.socketpair()
    env = {name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")}
    env |= {"PYTHONPATH": str(Path(__file__).parent.parent), "PATH": PATH}
    with theirs:
        argv = [sys.executable, "-Pm", __name__]
        subprocess.Popen(
            argv,
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=env,
            cwd="/",
            start_new_session=True,
        )
    return ours


def spawn_supervisor(ws, channel):
    """Stands in for `entry.spawn_supervisor`."""
    order = {
        "env": dict(os.environ),
        "cwd": str(ws.paths.host),
        "log": str(ws.paths.supervisor_log),
    }
    socket.send_fds(_connection(), [json.dumps(order).encode()], [channel.fileno()])
    assert _connection().recv(1), "the fork server has ended"


def _become_supervisor(order, channel):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    log = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for source, target in ((channel, 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    os.close(channel)
    import_module("sandgate.sandbox.supervisor.main").main()


def _serve():
    import_module("support.local_backend")
    for package in _PACKAGES:
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.endswith("__main__"):
                import_module(module.name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    tests = socket.socket(fileno=0)
    while True:
        order, channels, *_ = socket.recv_fds(tests, 1 << 20, 1)
        if not order:
            return
        if not os.fork():
            tests.detach()
            _become_supervisor(json.loads(order), channels[0])
        os.close(channels[0])
        tests.send(b".")


if __name__ == "__main__":
    _serve()
