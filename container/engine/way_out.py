"""Routes inner containers' connections to the sandbox's proxy, without proxy variables.

Proxy variables would also capture connections to other containers, and many programs ignore them.
So a small name server gives each outside name a made-up address, and a connection to that address
becomes a CONNECT request for the name. No DNS query goes to a real name server.
"""

import ipaddress
import socket
import struct
import subprocess
import threading
from contextlib import suppress

import network_sockets
from relay import dns

MADE_UP = ipaddress.IPv4Network("198.18.0.0/15")  # Reserved for tests, so no real host has one.
SANDBOX = str(MADE_UP[1])  # A port at this address leads to that port of the sandbox's loopback.
SANDBOX_NAME = "host.docker.internal"
PROXY_PORT = 7780
_PORT = 7779
# This program's own connections come from this address, so that the firewall does not redirect them
# back to it.
_OWN_SOURCE = "127.0.0.254"
_SO_ORIGINAL_DST = 80

_addresses = dns.Addresses(SANDBOX)
_addresses.of(SANDBOX_NAME)


def _serve_dns(server: socket.socket) -> None:
    while True:
        with suppress(OSError, ValueError):
            packet, client = server.recvfrom(1500)
            question = dns.Question(packet)
            # A name with no dot is that of a container which is not running.
            is_outside = question.wants_address and "." in question.name
            server.sendto(
                question.answer(_addresses.of(question.name) if is_outside else None), client
            )


def _to_sandbox(client: socket.socket, port: int) -> None:
    with network_sockets.of_sandbox() as sandbox:
        sandbox.connect(("127.0.0.1", port))
        network_sockets.join(client, sandbox)


def _through_proxy(client: socket.socket, target: str) -> None:
    with network_sockets.of_sandbox() as proxy:
        proxy.connect(("127.0.0.1", PROXY_PORT))
        proxy.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := proxy.recv(1)):
            head += byte
        if not head.startswith(b"HTTP/1.1 200"):  # A plain HTTP client can show the refusal.
            client.recv(1 << 16)
            client.sendall(head)
        network_sockets.join(client, proxy)


def _to_localhost(client: socket.socket, port: int) -> None:
    """Connects a client that asked for localhost: the engine, or a `--network host` container.

    A listener in the engine's own network is tried first, and then one in the sandbox.
    """
    try:
        own = socket.create_connection(("127.0.0.1", port), source_address=(_OWN_SOURCE, 0))
    except ConnectionRefusedError:
        _to_sandbox(client, port)
        return
    with own:
        network_sockets.join(client, own)


def _route(client: socket.socket) -> None:
    destination = client.getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
    port, packed = struct.unpack_from("!H4s", destination, 2)
    address = socket.inet_ntoa(packed)
    if address == SANDBOX:
        _to_sandbox(client, port)
    elif address != "127.0.0.1":
        _through_proxy(client, f"{_addresses.names.get(address, address)}:{port}")
    elif port != _PORT:
        _to_localhost(client, port)


def open_up() -> None:
    """Sets up the firewall's redirects, and starts the name server and the router in threads."""
    redirect = f"-p tcp -d {MADE_UP} -j DNAT --to-destination {SANDBOX}:{_PORT}"
    for command in (
        "ip link set lo up",
        f"ip address add {SANDBOX}/{MADE_UP.prefixlen} dev lo",
        f"iptables -t nat -A PREROUTING {redirect}",
        f"iptables -t nat -A OUTPUT {redirect}",
        f"iptables -t nat -A OUTPUT -p tcp -d 127.0.0.0/8 ! -s {_OWN_SOURCE}"
        f" -j DNAT --to-destination 127.0.0.1:{_PORT}",
    ):
        subprocess.run(command.split(), check=True)
    dns_server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    dns_server.bind((SANDBOX, 53))
    threading.Thread(target=_serve_dns, args=(dns_server,), daemon=True).start()
    network_sockets.serve(socket.create_server(("", _PORT), backlog=1024), _route)
