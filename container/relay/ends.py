"""The relay's work is to join ends in pairs: a stream of the tunnel to a socket, for one."""

from collections.abc import Callable

Data = bytes | memoryview
CHUNK = 256 * 1024


class End:
    """What one end reads, it writes to its peer. This plain one throws away what it is given."""

    peer: "End"

    def room(self) -> int:
        """How much the peer should give it now. Once there is more, it calls `passed_on`."""
        return CHUNK

    def write(self, data: Data) -> None:
        """`data` may be overwritten after the call."""
        self.peer.passed_on(len(data))

    def write_eof(self) -> None:
        pass

    def abort(self) -> None:
        """The peer has broken."""

    def passed_on(self, size: int) -> None:
        """The peer is rid of so many of the bytes that this end gave it."""


def join(one: End, other: End) -> None:
    one.peer, other.peer = other, one


class FirstLine(End):
    """Hands over the first line, or an empty one if none comes. `use` may join the peer anew."""

    def __init__(self, use: Callable[[bytes], None]) -> None:
        self._use = use
        self._pieces: list[bytes] = []

    def _hand_over(self, line: bytes) -> None:
        join(self.peer, End())
        self._use(line)

    def write(self, data: Data) -> None:
        piece, newline, rest = bytes(data).partition(b"\n")
        self._pieces.append(piece)
        self.peer.passed_on(len(piece + newline))
        if newline:
            self._hand_over(b"".join(self._pieces))
        if rest:
            self.peer.peer.write(rest)

    def write_eof(self) -> None:
        self._hand_over(b"")

    def abort(self) -> None:
        self._hand_over(b"")
