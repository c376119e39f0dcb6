"""The start of Postgres's wire protocol, as far as the gate needs it. Pure."""

from __future__ import annotations

from collections.abc import Collection

SSL_REQUEST, GSS_REQUEST, CANCEL_REQUEST = 80877103, 80877104, 80877102
MAX_START = 10_000


def packet(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def parse_start(body: bytes) -> dict[str, str]:
    """Strict, so that the server cannot read the same bytes another way."""
    words = body[4:].split(b"\0")
    if body[:2] != b"\0\3" or words[-2:] != [b"", b""] or len(words) % 2:
        raise ValueError("the start-up message is malformed")
    names, values = words[:-2:2], words[1:-2:2]
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("the start-up message repeats a parameter")
    return {n.decode("latin-1"): v.decode("latin-1") for n, v in zip(names, values, strict=True)}


def objection(parameters: dict[str, str], own: Collection[str]) -> str:
    user = parameters.get("user", "")
    if "replication" in parameters:
        return "replication connections are not allowed"
    if user not in own or (parameters.get("database") or user) != user:
        return "only this workspace's own task databases can be reached, each as its own role"
    return ""


def error(text: str) -> bytes:
    return b"E" + packet(b"SFATAL\0VFATAL\0C28000\0MSandgate: " + text.encode() + b"\0\0")


def without_channel_binding(kind: bytes, body: bytes) -> bytes:
    """The client's leg has no TLS, and it gives up if a server offers to bind to TLS."""
    if kind == b"R" and body[:4] == (10).to_bytes(4):
        body = body.replace(b"SCRAM-SHA-256-PLUS\0", b"")
    return kind + packet(body)
