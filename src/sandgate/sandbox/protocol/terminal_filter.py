"""Removes the escape sequences that would make the user's terminal act for the sandbox. Pure.

Only listed sequences pass, and each passes whole or not at all, so none can be left open or be
pieced together. No listed sequence reads from the user's machine, moves a file, or has the terminal
type back text of the program's choice.
"""

from __future__ import annotations

import codecs
import re

_LONGEST_STRING = 64 * 1024**2  # This is large because a whole image is one sequence.
_LONGEST_CONTROL = 512
# Each of these 8-bit control characters is short for Escape and one more character.
_EIGHT_BIT = re.compile("[\x80-\x9f]")
# Control characters that are dropped. For example, a terminal types an answer to Ctrl-E, and Ctrl-X
# begins a ZMODEM transfer.
_UNSAFE_CHARACTER = r"[\x01-\x06\x10-\x1a\x1c-\x1f]"
_SEQUENCE = re.compile(
    r"\x1b\[(?P<control>[0-?]{0,500}[ -/]{0,2}[@-~])"
    r"|\x1bPtmux;(?P<wrapped>(?:[^\x1b]++|\x1b\x1b)*+)\x1b\\"
    r"|\x1b\](?P<command>[^\x07\x1b]*+)(?:\x07|\x1b\\)"
    r"|\x1b(?P<string>[P_^Xk][^\x1b]*+)\x1b\\"
    r"|(?P<unfinished>\x1b(?:\[[0-?]{0,500}[ -/]{0,2}|Ptmux;(?:[^\x1b]++|\x1b\x1b)*+\x1b?"
    r"|\][^\x07\x1b]*+\x1b?|[P_^Xk][^\x1b]*+\x1b?|[ -/]{0,2})\Z)"
    r"|\x1b\][^\x07\x1b]*+|\x1b[P_^Xk][^\x1b]*+"  # A string that the next Escape breaks off.
    r"|\x1b(?P<short>[ -/]{0,2}[0-~])"
    rf"|\x1b|{_UNSAFE_CHARACTER}"
)

_SHORT = re.compile(r"[6-9=>DEHMNOc]|[()*+][0-9A-Z]|#[3-68]")
_CONTROL = re.compile(
    r"[<=>?]?[\d;:]*(?:[@A-MPSTXZ`a-gmnqrsu]| q|[$!]p)"
    # Asking for the window's size, and pushing or popping its title. Reading the title is left out.
    r"|(?:1[4689]|2[23])(?:;\d)*t"
    r"|(?:4|20)[hl]"
)
_MODE_SWITCH = re.compile(r"\?([\d;]+)([hl])")
# The private modes that a program may switch. One that is left out on purpose is the mode that lets
# a program read whatever is pasted next.
_MODES = {
    *(1, 3, 4, 5, 6, 7, 8, 9, 12, 25, 45, 47, 66, 69, 80, *range(1000, 1008), 1015, 1016),
    *(1034, 1036, 1039, 1047, 1048, 1049, 1070, 2004, 2026, 2027, 2028, 2031, 2048),
    *(7727, 8452, 9001),
}
_COLOUR = r"(?:\?|[\w#:/. ]+)"
_BASE64 = r"[A-Za-z0-9+/=\r\n]*"
_TEXT = r"[^\x00-\x1f\x7f]*"
_IMAGE_OPTION = r"(?:name|size|width|height|preserveAspectRatio|doNotMoveCursor|type)=[\w+/=%.-]*"
_INLINE = rf"(?:{_IMAGE_OPTION};)*inline=1(?:;{_IMAGE_OPTION})*;?"
_LINK = rf"8;{_TEXT}"
_COMMAND = re.compile(
    rf"[012];{_TEXT}|{_LINK}|66;{_TEXT}|22;[a-z_-]*|133;[A-D](?:;\d+)?"
    rf"|4(?:;\d+;{_COLOUR})+|1[0-279](?:;{_COLOUR})+|104(?:;\d*)*|11[0-279];?"
    # Notifications and progress. In ConEmu, other numbers after a 9 run programs.
    rf"|9;(?:4;[\d;]*|(?!\s*\d+\s*(?:;|\Z)){_TEXT})|777;notify;{_TEXT}"
    rf"|99;(?:(?:i=[\w-]+|[de]=[01]|p=(?:title|body)|a=focus|o=\w+|u=\d):?)*;{_TEXT}"
    # A file that is not inline would be downloaded.
    rf"|1337;(?:File={_INLINE}:{_BASE64}|MultipartFile={_INLINE}|FilePart={_BASE64}|FileEnd"
    r"|ReportCellSize|Capabilities)"
)
_SETS_CLIPBOARD = re.compile(rf"52;[cpqs0-7]*;{_BASE64}")
# A terminal types back the name of the capability that it is asked about, so only these names may
# be asked about.
_CAPABILITIES = ("TN", "Co", "RGB", "Tc", "Ms", "Su", "Smulx", "Setulc", "Sync", "colors", "indn")
_CAPABILITY = f"(?i:{'|'.join(name.encode().hex() for name in _CAPABILITIES)})"
_STRING = re.compile(
    r"P[\d;]*q[ -~\r\n]*"  # A sixel image.
    rf"|P\+q{_CAPABILITY}(?:;{_CAPABILITY})*|P\$q(?:m|r| q)"
    # An image in kitty's protocol. Only `t=d` passes: any other `t` makes the terminal read a file.
    rf"|_G(?:(?:t=d|[a-su-zA-Z]=-?\w+)(?:,|(?=;)|\Z))*(?:;{_BASE64})?"
)
_IN_A_LOG = re.compile(rf"\x1b\[[\d;:]*[mK]|\x1b\]{_LINK}(?:\x07|\x1b\\)")


class TerminalFilter:
    def __init__(self, *, may_set_clipboard: bool = False, is_log: bool = False) -> None:
        """With `is_log`, colours and links pass, but nothing that can move to an earlier line."""
        self.was_refused_clipboard = False
        self._may_set_clipboard = may_set_clipboard
        self._is_log = is_log
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held: list[str] = []  # The start of a sequence whose end has not come yet.
        self._held_size = 0

    def _allows_command(self, command: str) -> bool:
        if _SETS_CLIPBOARD.fullmatch(command):
            self.was_refused_clipboard |= not self._may_set_clipboard
            return self._may_set_clipboard
        return bool(_COMMAND.fullmatch(command))

    def _safe_part_of(self, match: re.Match[str]) -> str:
        whole, kind = match[0], match.lastgroup
        if kind == "unfinished":
            self._held, self._held_size = [whole], len(whole)
            return ""
        if self._is_log or not kind:
            return whole if _IN_A_LOG.fullmatch(whole) else ""
        part = match[kind]
        if kind == "wrapped":
            # If the user works in tmux, it hands the wrapped part to the outer terminal, so that
            # part is filtered too.
            if "tmux;" in part:
                return ""
            inner = TerminalFilter(may_set_clipboard=self._may_set_clipboard)
            passed = inner._filtered(part.replace("\x1b\x1b", "\x1b")).replace("\x1b", "\x1b\x1b")
            return f"\x1bPtmux;{passed}\x1b\\" if passed else ""
        if kind == "control" and (switch := _MODE_SWITCH.fullmatch(part)):
            modes = [mode for mode in switch[1].split(";") if mode and int(mode) in _MODES]
            return f"\x1b[?{';'.join(modes)}{switch[2]}" if modes else ""
        if kind == "command":
            return whole if self._allows_command(part) else ""
        listed = {"control": _CONTROL, "string": _STRING, "short": _SHORT}[kind]
        return whole if listed.fullmatch(part) else ""

    def _filtered(self, text: str) -> str:
        is_long = self._held_size > _LONGEST_CONTROL and not self._held[-1].endswith("\x1b")
        if self._held_size > _LONGEST_STRING:
            self._held, self._held_size = [], 0
        elif is_long and "\x1b" not in text and "\x07" not in text:
            # The held sequence cannot end in this text, so there is no need to scan it all again.
            self._held_size += len(text)
            self._held.append(text)
            return ""
        text, self._held, self._held_size = "".join([*self._held, text]), [], 0
        return _SEQUENCE.sub(self._safe_part_of, text)

    def feed(self, output: bytes) -> bytes:
        """Returns the output that is safe to show.

        An unfinished sequence waits for the next call.
        """
        text = self._decoder.decode(output)
        return self._filtered(_EIGHT_BIT.sub(lambda c: f"\x1b{chr(ord(c[0]) - 64)}", text)).encode()
