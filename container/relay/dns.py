"""Reads DNS questions, writes their answers, and makes up an address for each name. Pure.

The relay and the inner engine both answer look-ups with this. Neither passes a question on.
"""

import re
import socket
import struct

_HEADER = struct.Struct(">HHHHHH")
_IS_ANSWER, _RECURSION_WANTED, _RECURSION_OFFERED, _NO_SUCH_NAME = 0x8000, 0x100, 0x80, 3
_OPERATION = 0x7800
_IPV4_ON_THE_INTERNET = b"\0\1\0\1"
# A record's start: a pointer to the question's name, the type and class, no time to live, and the
# length of an address.
_RECORD = b"\xc0\x0c" + _IPV4_ON_THE_INTERNET + bytes(4) + b"\0\4"
_LABEL = re.compile(rb"[a-z0-9_-]{1,63}")
_MAX_NAME = 253


class Question:
    def __init__(self, packet: bytes) -> None:
        """Raises ValueError unless the packet is one plain question about a host's name."""
        if len(packet) < _HEADER.size:
            raise ValueError("the packet is too short")
        self._id, self._flags, count, *_ = _HEADER.unpack_from(packet)
        labels, at = [], _HEADER.size
        while packet[at : at + 1] not in (b"", b"\0"):
            labels.append(packet[at + 1 : at + 1 + packet[at]].lower())
            at += 1 + packet[at]
        self._question = packet[_HEADER.size : at + 5]
        if self._flags & (_IS_ANSWER | _OPERATION) or count != 1 or len(packet) < at + 5:
            raise ValueError("the packet is not one question")
        name = b".".join(labels)
        is_name = len(name) <= _MAX_NAME and all(map(_LABEL.fullmatch, labels))
        self.name = name.decode() if is_name else ""  # Empty if no host could have the name.
        self.wants_address = self._question.endswith(_IPV4_ON_THE_INTERNET)

    def _reply(self, code: int, record: bytes = b"") -> bytes:
        flags = _IS_ANSWER | _RECURSION_OFFERED | self._flags & _RECURSION_WANTED | code
        return _HEADER.pack(self._id, flags, 1, bool(record), 0, 0) + self._question + record

    def answer(self, address: str | None) -> bytes:
        """With no address, the answer is that there is no such name.

        A question for any other kind of record, such as an IPv6 address, is told that there is none.
        """
        if not self.wants_address:
            return self._reply(0)
        return (
            self._reply(0, _RECORD + socket.inet_aton(address))
            if address
            else self._reply(_NO_SUCH_NAME)
        )


class Addresses:
    """Gives each name an address of its own, so that a connection tells which name was meant."""

    _MOST = 2**17 - 3

    def __init__(self, first: str) -> None:
        self._first = int.from_bytes(socket.inet_aton(first))
        self._by_name: dict[str, str] = {}
        self.names: dict[str, str] = {}  # By address.

    def of(self, name: str) -> str | None:
        """None once the addresses have run out. None is ever reused, since programs keep them."""
        if name not in self._by_name and len(self.names) < self._MOST:
            address = socket.inet_ntoa((self._first + len(self.names)).to_bytes(4))
            self._by_name[name], self.names[address] = address, name
        return self._by_name.get(name)
