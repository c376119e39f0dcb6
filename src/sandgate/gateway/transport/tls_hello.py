"""Reads the server name from the start of a TLS connection."""

from __future__ import annotations

HANDSHAKE = 22
_MAX_BYTES = 64 * 1024


class Incomplete(Exception):
    """More bytes are needed."""


def _split(data: bytes, width: int) -> tuple[bytes, bytes]:
    """Splits off a field whose first `width` bytes give its length. Returns it and the rest."""
    end = width + int.from_bytes(data[:width])
    if len(data) < end:
        raise ValueError("a field overruns the TLS greeting")
    return data[width:end], data[end:]


def _client_hello(data: bytes) -> bytes:
    """The body of the ClientHello message, which a client may spread over many TLS records."""
    message, at = bytearray(), 0
    while len(message) < 4 or len(message) < 4 + int.from_bytes(message[1:4]):
        end = at + 5 + int.from_bytes(data[at + 3 : at + 5])
        if end > _MAX_BYTES or data[at : at + 1] not in (b"", bytes([HANDSHAKE])):
            raise ValueError("the TLS greeting is interrupted or too long")
        if len(data) < end:
            raise Incomplete
        message += data[at + 5 : end]
        at = end
    if message[0] != 1:
        raise ValueError("the TLS connection does not start with a greeting")
    return _split(bytes(message[1:]), 3)[0]


def server_names(data: bytes) -> list[str]:
    """The server names in a TLS ClientHello.

    Raises Incomplete if more bytes are needed, and ValueError if the bytes are malformed.
    """
    rest = _client_hello(data)[34:]
    for width in (1, 2, 1):  # The session, the ciphers and the compression methods.
        _, rest = _split(rest, width)
    extensions = _split(rest, 2)[0] if rest else b""
    names = []
    while extensions:
        kind = extensions[:2]
        body, extensions = _split(extensions[2:], 2)
        listed = _split(body, 2)[0] if kind == b"\0\0" else b""
        while listed:
            name, listed = _split(listed[1:], 2)
            names.append(name.decode("latin-1").lower().removesuffix("."))
    return names
