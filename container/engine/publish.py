#!/usr/bin/python3 -ESs
"""Docker runs this for each published port, in place of docker-proxy. It listens in the sandbox."""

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
TO_DOCKER = 3  # It waits for an answer on this descriptor.


def connect() -> socket.socket:
    """Testcontainers does not wait for its reaper, so a new container gets a moment to listen."""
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
