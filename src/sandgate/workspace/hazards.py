"""Which of the agent's files would act on the host merely because their folder is opened. Pure."""

from __future__ import annotations

import re
from urllib.parse import quote

from sandgate.base.paths import digest
from sandgate.git.index import fold

# This folder of the clone holds a harmless text copy of each of the agent's files that could not be
# written to its real path.
REVIEW_FOLDER = "sandgate-review"
LONGEST_HEAD = 255  # Git reads only this many bytes of a HEAD file.

# The settings of IDEs, shells and agents that can run a program when a project is opened. Each
# name counts at any depth, since any folder can be opened. Build files are never on this list.
_SETTINGS = re.compile(
    r"""(?:\A|/)(?:
      \.(?:vscode|idea|run|fleet|zed|vs|helix|theia|devcontainer|devcontainer\.json)
    | [^/]*\.(?:code-workspace|iml|ipr|iws|sublime-project)
    | \.(?:exrc|vimrc|nvimrc|nvim\.lua|lazy\.lua|dir-locals(?:-2)?\.el|neoconf\.json)
    | \.(?:envrc|envrc\.(?!example|sample|template)[^/]*|direnv|autoenv[^/]*|rvmrc|mise|rtx\.toml)
    | \.?mise(?:\.[^/]*)?\.toml | \.config/mise | mise/(?:config[^/]*\.toml|conf\.d)
    | \.(?:claude|codex|gemini|qwen|pi|opencode|cursor|windsurf|kiro|roo|continue|junie|amazonq)
    | \.mcp\.json | opencode\.jsonc? | \.aider\.conf\.yml | \.github/(?:hooks|copilot|mcp\.json)
    )(?:/|\Z)""",
    re.VERBOSE,
)
# Characters that a file system may ignore in a name. HFS+ on a Mac ignores these invisible ones,
# and Windows ignores dots and spaces at the end of a name.
_IGNORED_IN_NAMES = re.compile(
    r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]|(?<=[^./])[. ]+(?=/|\Z)"
)
_HEAD_CONTENT = re.compile(rb"ref:|[0-9a-fA-F]{40}")
_LONGEST_NAME = 180


def normalise_path(path: str) -> str:
    """Normalise a path, so that spellings which some file system treats as one compare equal."""
    return _IGNORED_IN_NAMES.sub("", fold(path))


def is_setting(path: str) -> bool:
    path = normalise_path(path)
    return bool(_SETTINGS.search(path)) or path.partition("/")[0] == REVIEW_FOLDER


def may_hold_settings(path: str) -> bool:
    """Whether the path is named like a folder in which some settings live, such as `.github`.

    A link of such a name would make the files of a harmless folder appear as settings.
    """
    return normalise_path(path.rpartition("/")[2]) in (".github", ".config", "mise")


def is_named_head(path: str) -> bool:
    """Whether a file at this path could make its folder a git dir.

    Git takes a folder for a git dir only if it has a valid HEAD (`is_git_directory` in setup.c).
    """
    return normalise_path(path.rpartition("/")[2]) == "head"


def is_valid_head(content: bytes) -> bool:
    return bool(_HEAD_CONTENT.match(content))


def link_destination(path: str, target: str) -> str | None:
    """The path in the tree to which a link leads.

    Returns None if the link may leave the tree, or leads into a git dir. A `..` after a name also
    gives None, since that name may be another link.
    """
    place, has_descended = path.split("/")[:-1], False
    if target.startswith("/") or "\\" in target:
        return None
    for part in target.split("/"):
        if part == "..":
            if has_descended or not place:
                return None
            place.pop()
        elif normalise_path(part) in (".git", "git~1"):
            return None
        elif part not in ("", "."):
            place.append(part)
            has_descended = True
    return "/".join(place)


def inert_name(path: str) -> str:
    """A file name that shows `path`, and that no tool takes for a setting, on any disk."""
    readable = quote(path.replace("/", "__"), safe="", errors="surrogateescape")
    return f"{readable.lstrip('.')[-_LONGEST_NAME:]}.{digest(path, 8)}.txt"
