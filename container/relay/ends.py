"""An `End` is one side of a two-way flow of bytes, such as a socket or a stream of the tunnel.

The relay's work is to join ends in pairs.
"""

from collections.abc import Callable

Data = bytes | memoryview
CHUNK = 256 * 1024


class End:
    """Each end writes what it reads to its peer. This base class discards what it is given."""

    peer: "End"

    def room(self) -> int:
        """How many bytes the peer may write to this end now.

        When this end has room again, it calls the peer's `passed_on`.
        """
        return CHUNK

    def write(self, data: Data) -> None:
        """Takes data from the peer, which may overwrite `data` after the call."""
        self.peer.passed_on(len(data))

    def write_eof(self) -> None:
        pass

    def abort(self) -> None:
        """Called when the peer has failed."""

    def passed_on(self, size: int) -> None:
        """Called when the peer has sent on `size` of the bytes that this end gave it."""


def join(one: End, other: End) -> None:
    one.peer, other.peer = other, one


class FirstLine(End):
    """Calls `use` with the first line that the peer sends, or with b"" if no line comes.

    `use` may join the peer to another end, which then gets the data after the line.
    """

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
