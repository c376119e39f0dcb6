"""Runs the real relay with no container. See local_backend.py."""

import json
import os
import re
import socket
import sys
from pathlib import Path

places, temporary = json.loads(os.environ["PLACES"]), json.loads(os.environ["TEMPORARY"])
PLACE = re.compile(rf"(?<![\w/.-])({'|'.join(places)})(?![\w-])")
# The test's own folders are below /tmp, so these are translated only where nothing follows.
TEMPORARY_PLACE = re.compile(rf"(?<![\w/.-])({'|'.join(temporary)})(?![\w/.-])")
loads, create_server = json.loads, socket.create_server


def translate(value):
    """Every path of the sandbox's in a message leads to a folder of the test's instead."""
    if isinstance(value, str):
        value = TEMPORARY_PLACE.sub(lambda match: temporary[match[0]], value)
        return PLACE.sub(lambda match: places[match[0]], value)
    if isinstance(value, list):
        return [translate(item) for item in value]
    if isinstance(value, dict):
        return {translate(key): translate(item) for key, item in value.items()}
    return value


def load_translated(text):
    message = translate(loads(text))
    if "request" in message:
        fields = os.fsdecode(bytes.fromhex(message["request"]))
        message["request"] = os.fsencode(translate(fields)).hex()
    return message


def create_server_on_free_port(address, **options):
    """Sandboxes share this machine's loopback, so each listener gets a free port, and notes it."""
    host, port = address
    if host != "127.0.0.1":
        raise OSError(host)
    server = create_server((host, 0), **options)
    Path(places["/run/sandgate"], f"port-{port}").write_text(str(server.getsockname()[1]))
    return server


json.loads, socket.create_server = load_translated, create_server_on_free_port
sys.path.append(places["/opt/sandgate"])
from relay import main, processes  # noqa: E402

# The relay ends no other process outside a container. This makes doubly sure.
processes.end_others = lambda: None
main.main()
