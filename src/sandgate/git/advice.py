"""Turns git's well-known error messages into a cause and a hint for the user. Pure."""

from __future__ import annotations

import re

# For each pattern, a cause and a hint. `{0}` is the repository, and `{1}` what the pattern caught.
_KNOWN = {
    r"dubious ownership in repository at '(.*)'": (
        "{1} belongs to another user, so git will not open it",
        "if you trust it, run `git config --global --add safe.directory {1}`",
    ),
    r"bad config (line \d+ in file .*)": (
        "git cannot read its settings for {0}, at {1}",
        "correct that line",
    ),
    r"(?:bad \w+ config value '.*' for|invalid value for|bad config variable) '(.*?)'": (
        "git's setting {1} has a value that git does not accept",
        "correct it; `git config --show-origin {1}` says where it is set",
    ),
    r"unknown repository extension|Expected git repo version": (
        "{0} is in a format that this git does not know",
        "install a newer git",
    ),
    r"not a git repository: (.*)|invalid gitfile format|gitfile does not point to": (
        "the .git file of {0} leads to no repository",
        "if it is a worktree that has moved, run `git worktree repair` in its main repository",
    ),
    r"not a git repository \(or any": (
        "{0} is not in a git repository, or its .git has lost its HEAD, refs or objects",
        "change to your project's folder, or run `git init` there",
    ),
    r"must be run in a work tree": (
        "{0} is a git dir or a bare repository, with no working tree",
        "change to a checkout of it, which `git clone` or `git worktree add` makes",
    ),
    r"Please tell me who you are|empty ident name|auto-detection is disabled": (
        "git does not know your name and address",
        "set git's user.name and user.email",
    ),
    r"No space left|Disk quota exceeded": (
        "the disk is full, so git cannot write for {0}",
        "free some space, and try again",
    ),
    r"Permission denied|insufficient permission|Read-only file system": (
        "git may not read or write a file of {0}",
        "check the owners and modes of its files; one made with sudo is the usual cause",
    ),
    r"git-lfs.*not found": ("{0} uses Git LFS, which is not installed", "install git-lfs"),
    r"(?:clean|smudge) filter '?([\w.-]+)'? failed|external filter '(.*?)' failed": (
        "the git filter {1} failed in {0}",
        "install or unlock it, until `git status` works there",
    ),
    r"'refs/heads/(.*?)' exists; cannot create": (
        "that branch cannot exist beside the branch {1}",
        "choose another name",
    ),
    r"index file (?:smaller|corrupt)|bad index|index uses": (
        "the index of {0} is damaged",
        "delete its .git/index and run `git reset` there, which keeps your files",
    ),
    r"is corrupt|is empty|bad (?:tree )?(?:object|ref)|[Uu]nable to read|[Cc]ould not read"
    r"|No such ref: HEAD|reference broken|(?:unexpected|unterminated) line in": (
        "{0} has a damaged or missing object or ref",
        "`git fsck` there names it; fetch it again, or make a fresh clone",
    ),
}


def without_labels(said: str) -> str:
    """Git's message on one line, without its hints and its labels such as "fatal:"."""
    lines = (line for line in said.splitlines() if line.strip() and not line.startswith("hint:"))
    return "; ".join(re.sub(r"^(?:fatal|error|warning): ", "", line.strip()) for line in lines)


def explain(said: str, place: str) -> tuple[str, str] | None:
    for pattern, (cause, hint) in _KNOWN.items():
        match = re.search(pattern, said)
        if match:
            caught = next(filter(None, match.groups()), "")
            return cause.format(place, caught), hint.format(place, caught)
    return None
