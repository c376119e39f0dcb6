"""The user's git settings, ignore rules and time zone, which are copied into a sandbox."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec import Struct

from sandgate.base import logs, system
from sandgate.base.filetree import desktop_files
from sandgate.workspace.original import Original

# The git settings that are copied. None of them runs a program, or names a path or a secret.
_HARMLESS = re.compile(
    r"""core\.(abbrev|commentchar|quotepath|whitespace)
    |init\.defaultbranch | (branch|tag)\.sort | commit\.(cleanup|verbose)
    |pull\.(rebase|ff) | merge\.(conflictstyle|ff|log) | rerere\.(enabled|autoupdate)
    |rebase\.(autosquash|autostash|updaterefs)
    |diff\.(algorithm|colormoved|colormovedws|context|indentheuristic|renames)
    |log\.(date|decorate|abbrevcommit) | status\.(short|branch) | grep\.(linenumber|patterntype)
    |alias\.[a-z][a-z0-9-]*""",
    re.VERBOSE,
)
# A value is not copied if it starts a shell or passes an option to git, as an alias can, or if it
# holds an address or a key.
_UNSAFE_VALUE = re.compile(rf"^\s*[!-]|://|\S@[\w.-]+:|{logs.KEY_SHAPES}")
_MAX_IGNORED = 64 * 1024


class Preferences(Struct, frozen=True):
    git: dict[str, str]
    ignored: str = ""  # Ignore rules that apply to every repository, in the form of a .gitignore.
    time_zone: str = "UTC"


def _global_ignore_rules(original: Original) -> str:
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    file = original.path / os.path.expanduser(original.config.get("core.excludesfile", usual))
    real = Path(os.path.realpath(file))
    with logs.ignoring(OSError):
        # An ignore file inside the original is not read through a link, since a push may have
        # brought a link that points to any file of the user's.
        if real.is_file() and (real == file or not file.is_relative_to(original.path)):
            with real.open("rb") as opened:
                return opened.read(_MAX_IGNORED).decode("utf-8-sig", "replace")
    return ""


def of(original: Original) -> Preferences:
    git = {
        key: value
        for key, value in original.config.items()
        if _HARMLESS.fullmatch(key) and not _UNSAFE_VALUE.search(value)
    }
    ignored = desktop_files.IGNORE_RULES + _global_ignore_rules(original)
    return Preferences(git | original.identity, ignored, system.time_zone())
