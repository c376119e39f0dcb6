"""The files that a desktop drops into any folder that it shows. They are nobody's work."""

from __future__ import annotations

from fnmatch import fnmatchcase

_PATTERNS = (
    ".DS_Store",
    "._*",
    ".localized",
    ".directory",
    "Thumbs.db",
    "desktop.ini",
    "*:Zone.Identifier",
)
# As in .gitignore. A folder of such a name is not the desktop's.
IGNORE_RULES = "".join(f"{pattern}\n!{pattern}/\n" for pattern in _PATTERNS)


def includes(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _PATTERNS)
