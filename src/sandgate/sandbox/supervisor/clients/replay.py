"""The end of what a program has written to its terminal, for the next terminal to show. Pure."""

from __future__ import annotations

import re

from sandgate.sandbox.protocol.terminal_modes import Modes

MAX_BYTES = 1 << 20
# A terminal would answer these, and the program would take the answers for keys. Or it would act
# on them a second time: ring, notify, or fill the clipboard.
_ONLY_ONCE = re.compile(
    rb"\x1b\[(?:[?>=]?[\d;]*[cn]|\?u|>\d*q|\??\d+\$p|[\d;]+t|\?\d+m)"
    rb"|\x1b\](?:(?:9|52|99|777|1337);[^\x07\x1b]*|[\d;]+\?)(?:\x07|\x1b\\)"
    rb"|\x1b(?:P[+$]q|_G)[^\x1b]*\x1b\\"
    rb"|(\x1b\][^\x07\x1b]*\x07)|\x07"
)


class Replay:
    def __init__(self) -> None:
        self._recent = bytearray()
        self._modes = Modes()  # As the output that has been dropped left them.

    def add(self, output: bytes) -> None:
        self._recent += output
        if len(self._recent) > 2 * MAX_BYTES:
            escape = self._recent.find(b"\x1b", -MAX_BYTES)
            cut = escape if 0 <= escape < len(self._recent) - MAX_BYTES // 2 else -MAX_BYTES
            self._modes.see(bytes(self._recent[:cut]))
            del self._recent[:cut]

    def output(self) -> bytes:
        kept = _ONLY_ONCE.sub(lambda match: match[1] or b"", bytes(self._recent))
        return self._modes.redo() + kept
