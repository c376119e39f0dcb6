#!/usr/bin/python3 -ESs
"""Listens on a published port in the sandbox, and forwards connections to the inner container.

Docker runs this program for each published port, in place of docker-proxy.
"""

import os
import signal
import socket
import sys
import time
from contextlib import suppress

import network_sockets

OPTIONS = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
CONTAINER = OPTIONS["-container-ip"], int(OPTIONS["-container-port"])
NEW_UNTIL = time.monotonic() + 3
TO_DOCKER = 3  # Docker waits on this descriptor to hear whether the port could be opened.


def connect() -> socket.socket:
    """Connects to the container, and retries during the container's first seconds.

    Testcontainers connects to its reaper container without waiting for it to listen.
    """
    while True:
        try:
            return socket.create_connection(CONTAINER)
        except ConnectionRefusedError:
            if time.monotonic() > NEW_UNTIL:
                raise
            time.sleep(0.02)


def forward(client: socket.socket) -> None:
    with connect() as container:
        network_sockets.join(client, container)


def listen(family: int, host: str) -> None:
    server = network_sockets.of_sandbox(family)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind((host, int(OPTIONS["-host-port"])))
    server.listen(1024)
    network_sockets.serve(server, forward)


if OPTIONS["-proto"] != "tcp":
    os.execvp("docker-proxy", sys.argv)
try:
    listen(socket.AF_INET, "127.0.0.1")
except OSError as error:
    os.write(TO_DOCKER, f"1\nport {OPTIONS['-host-port']} of the sandbox: {error}".encode())
    sys.exit(1)
with suppress(OSError):
    listen(socket.AF_INET6, "::1")
signal.signal(signal.SIGINT, lambda *_: sys.exit())
os.write(TO_DOCKER, b"0\n")
os.close(TO_DOCKER)
signal.pause()
