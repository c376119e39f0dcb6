"""Follows the modes that a program sets in a terminal, so that they can be undone. Pure."""

from __future__ import annotations

import re

_ON_BY_DEFAULT = (b"?7", b"?8", b"?25")  # Wrapping, key repeat and the cursor.
_MAX_KEYBOARD_DEPTH = 32
_LONGEST_SEQUENCE = 300
_SEQUENCE = re.compile(
    rb"\x1b\[(?P<prefix>[?<=>]?)(?P<numbers>[\d;:]{0,100})(?P<verb>[hlmru]| q)"
    rb"|\x1b\](?P<command>\d{1,3});?(?P<text>[^\x07\x1b]{0,280})(?:\x07|\x1b\\)"
    rb"|\x1b[=>c]|\x1b\([0-9A-Z]|[\x0e\x0f]"
)
# For each mode that has a single value: the sequence that resets it. The key is the part that all
# sequences which set the mode have in common.
_RESETS = {
    b"m": b"\x1b[0m",  # Colours and attributes.
    b" q": b"\x1b[0 q",  # The cursor's shape.
    # The scrolling region. Resetting it moves the cursor, so the cursor is saved and restored.
    b"r": b"\x1b7\x1b[r\x1b8",
    b">m": b"\x1b[>4m",  # xterm's and kitty's ways to report keys.
    b"=u": b"\x1b[=0u",
    b"\x1b=": b"\x1b>",  # The keypad.
    b"\x1b(": b"\x1b(B",  # The character set.
    b"\x0e": b"\x0f",
}
# The commands that set colours. Each is undone by the command whose number is 100 higher.
_COLOURS = (b"4", b"10", b"11", b"12")


class Modes:
    def __init__(self) -> None:
        # For each changed mode, in the order of the changes: the sequence that set it, and the
        # sequence that resets it.
        self._changed: dict[object, tuple[bytes, bytes]] = {}
        self._keyboard_depth = 0
        self._unfinished = b""

    def _note(self, key: object, sequence: bytes, reset: bytes, *, is_default: bool) -> None:
        self._changed.pop(key, None)
        if not is_default:
            self._changed[key] = sequence, reset

    def _see_switches(self, prefix: bytes, numbers: bytes, verb: bytes) -> None:
        for number in re.findall(rb"\b\d{1,4}\b", numbers):
            mode = prefix + number
            default = b"h" if mode in _ON_BY_DEFAULT else b"l"
            if verb == default or mode not in self._changed:
                start = b"\x1b[" + mode
                self._note(mode, start + verb, start + default, is_default=verb == default)

    def _see_keyboard_stack(self, prefix: bytes, numbers: bytes, sequence: bytes) -> None:
        if prefix == b">":
            self._keyboard_depth = min(self._keyboard_depth + 1, _MAX_KEYBOARD_DEPTH)
            self._note(self._keyboard_depth, sequence, b"\x1b[<u", is_default=False)
            return
        for _ in range(min(int(numbers) if numbers.isdigit() else 1, self._keyboard_depth)):
            del self._changed[self._keyboard_depth]
            self._keyboard_depth -= 1

    def _see_control(self, match: re.Match[bytes]) -> None:
        prefix, numbers, verb = match["prefix"], match["numbers"], match["verb"]
        kind = prefix + verb
        if kind in (b"h", b"l", b"?h", b"?l"):
            self._see_switches(prefix, numbers, verb)
        elif kind in (b">u", b"<u"):
            self._see_keyboard_stack(prefix, numbers, match[0])
        elif kind in _RESETS:
            is_default = not numbers.removeprefix(b"4" if kind == b">m" else b"").strip(b"0;")
            self._note(kind, match[0], _RESETS[kind], is_default=is_default)

    def _see_command(self, match: re.Match[bytes]) -> None:
        command, text = match["command"], match["text"]
        if command == b"8":  # A link.
            self._note("link", match[0], b"\x1b]8;;\x07", is_default=text.endswith(b";"))
        for colour in _COLOURS:
            resetting = b"%d" % (100 + int(colour))
            if command in (colour, resetting) and not text.endswith(b"?"):
                reset = b"\x1b]" + resetting + b"\x07"
                self._note(reset, match[0], reset, is_default=command == resetting and not text)

    def _see_other(self, sequence: bytes) -> None:
        if sequence == b"\x1bc":  # A full reset.
            self._changed, self._keyboard_depth = {}, 0
        for start, reset in _RESETS.items():
            if sequence == reset or sequence.startswith(start):
                self._note(start, sequence, reset, is_default=sequence == reset)

    def see(self, output: bytes) -> None:
        """Note the modes that `output` sets. A sequence may be split between two calls."""
        output, end = self._unfinished + output, 0
        for match in _SEQUENCE.finditer(output):
            end = match.end()
            if match["verb"]:
                self._see_control(match)
            elif match["command"]:
                self._see_command(match)
            else:
                self._see_other(match[0])
        self._unfinished = output[end:][-_LONGEST_SEQUENCE:]

    def undo(self) -> bytes:
        return b"".join(reset for _, reset in reversed(self._changed.values()))

    def redo(self) -> bytes:
        return b"".join(sequence for sequence, _ in self._changed.values())
