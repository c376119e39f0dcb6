"""Files such as .DS_Store, which a file manager leaves in folders. They are nobody's work."""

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
# The patterns as .gitignore rules. A folder with such a name is not ignored, since no file manager
# made it.
IGNORE_RULES = "".join(f"{pattern}\n!{pattern}/\n" for pattern in _PATTERNS)


def includes(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _PATTERNS)
