"""Disarms an agent's Markdown, which an editor would otherwise follow. Pure.

An editor loads an image at once, with the user's network and files, and a link hides where it
leads. So a link or an image leads into the clone, or gets a space that makes it plain text, as
does an HTML tag that has attributes. The text of a fenced code block stays as it is.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from sandgate.base.text import without_controls

ToClone = Callable[[str], str | None]  # Gives the URI in the clone for a link's target.

_MOST_HELD = 500  # Characters that may wait for the rest of their link or tag.
_MOST_CUTS = 20
_COLOURS = re.compile(r"\x1b\[[0-9;]*m|\r")
_OPENER = re.compile(r"\](?:[(:]|\Z)|<(?=[A-Za-z/!?]|\Z)|`{3,}|~{3,}|[`~]{1,2}\Z")
# For each opener: what must have come before it can be judged.
_TARGETS = {
    "](": re.compile(rf"[ \t]{{0,9}}([^\s()]{{0,{_MOST_HELD}}})([\s()])", re.ASCII),
    "]:": re.compile(rf"[ \t]{{0,9}}(\S{{0,{_MOST_HELD}}})(\s)", re.ASCII),
}
_TAG = re.compile(rf"([^<>=:@\n]{{0,{_MOST_HELD}}})([<>=:@\n])")
_BARE_WORD = re.compile(r"[\w,]+")  # As in `handlers[name](event)`.
_ACTIVE_TAG = re.compile(r"(?i)script|style|[!?]")
# Editors draw the blocks of these languages, which can name images of their own.
_DRAWN = re.compile(r"(?i)mermaid|uml|svg|vega|graphviz|\bdot\b")
_PLAIN_FENCE = re.compile(r"(`{3,})[\w+#. -]*\n")
_MAY_BECOME_FENCE = re.compile(r" {0,40}(`{0,2}|```[^\n]{0,40})")
# After such a line, parsers may disagree on what is code: it has another kind of fence, or begins
# a block of HTML or mathematics.
_UNCLEAR = re.compile(r"```|~~~|\$\$|\A[\s\d>*+.)-]*<\S")


def _cleaned(text: str) -> str:
    """Text that a client may print on a terminal."""
    return without_controls(_COLOURS.sub("", text))


def code_block(text: str) -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}\n{text.rstrip()}\n{fence}\n"


class Stream:
    """One message, which comes in pieces that may be cut anywhere."""

    def __init__(self, to_clone: ToClone) -> None:
        self._to_clone = to_clone
        self._held = ""
        self._line = ""  # What has been passed on of the current line.
        self._cuts: set[int] = set()  # Where in that line the editor may have begun a message.
        self._fence = ""  # That of the code block that is open.
        self._indent = 0  # By how much that block has been moved.
        self._knows_code = True  # Once this is false, code is disarmed too.

    def _link(self, opener: str, text: str, at: int) -> tuple[str, int] | None:
        found = _TARGETS[opener].match(text, at)
        if not found:
            return None
        target, end = found[1], found[2]
        if end != "(" and (in_clone := self._to_clone(target)):
            return opener + in_clone, found.end(1)
        is_bare = _BARE_WORD.fullmatch(target) or (not target and end == ")")
        return (opener if is_bare and end != "(" else f"] {opener[1]}"), at

    def _judge(self, opener: str, text: str, at: int) -> tuple[str, int] | None:
        """What replaces an opener that ends at `at`, and where the text goes on. None is "wait"."""
        if opener in _TARGETS:
            return self._link(opener, text, at)
        if opener == "<" and (tag := _TAG.match(text, at)):
            return ("<" if tag[2] == ">" and not _ACTIVE_TAG.match(tag[1]) else "< "), at
        if opener[0] in "`~" and text.endswith("\n"):
            return (f"{opener}text " if _DRAWN.search(text[at : at + _MOST_HELD]) else opener), at
        return None

    def _disarm(self, text: str) -> str:
        """Disarm a line or a part of one, and hold back an end that cannot be judged yet."""
        pieces, at = [], 0
        while found := _OPENER.search(text, at):
            pieces.append(text[at : found.start()])
            opener, judged = found[0], self._judge(found[0], text, found.end())
            if not judged and not text.endswith("\n") and len(text) - found.end() <= _MOST_HELD:
                self._held = text[found.start() :]
                return "".join(pieces)
            broken = f"{opener}text " if opener[0] in "`~" else f"{opener[0]} {opener[1:]}"
            replacement, at = judged or (broken, found.end())
            pieces.append(replacement)
        return "".join(pieces) + text[at:]

    def _follow_fences(self, line: str) -> None:
        if self._fence:
            if line == f"{self._fence}\n":
                self._fence = ""
            elif line.lstrip().startswith(self._fence):
                self._knows_code = False
        elif opening := _PLAIN_FENCE.fullmatch(line):
            self._fence = opening[1]
        elif _UNCLEAR.search(line) or any(_UNCLEAR.search(line[at:]) for at in self._cuts):
            self._knows_code = False

    def _at_margin(self, start: str) -> str:
        """The start of a line, with any code block moved to the margin, where it is code for sure."""
        if not self._fence:
            is_opening = _PLAIN_FENCE.fullmatch(start.lstrip(" "))
            self._indent = len(start) - len(start.lstrip(" ")) if is_opening else 0
        start = re.sub(f"^ {{0,{self._indent}}}", "", start)
        is_closing = self._fence and re.fullmatch(rf" {{0,3}}{self._fence}`* *\n", start)
        return f"{self._fence}\n" if is_closing else start

    def feed(self, text: str) -> str:
        text, self._held, passed = self._held + _cleaned(text), "", []
        for part in re.findall(r"[^\n]*\n|[^\n]+", text):
            if self._knows_code and not self._line:
                if _MAY_BECOME_FENCE.fullmatch(part):
                    self._held = part
                    break
                part = self._at_margin(part)
            is_code = self._fence and self._knows_code
            passed.append(part if is_code else self._disarm(part))
            self._line += passed[-1]
            if part.endswith("\n"):
                self._follow_fences(self._line)
                self._line, self._cuts = "", set()
        return "".join(passed)

    def interrupt(self) -> None:
        """Something else has come between two pieces, so the editor may begin a new message."""
        self._cuts.add(len(self._line))
        if self._fence or "`" in self._line[:1] or len(self._cuts) > _MOST_CUTS:
            self._knows_code = False

    def flush(self) -> str:
        """What was held back. A line feed keeps the next piece from completing it."""
        return self.feed("\n") if self._held else ""


def disarmed(text: str, to_clone: ToClone) -> str:
    """For a text that comes whole."""
    return Stream(to_clone).feed(f"{text}\n")[:-1]
