"""The settings in the clone's git dir: what Sandgate writes there, and which others it accepts."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from sandgate.base.filetree import desktop_files
from sandgate.git import config_file
from sandgate.git.commands import HostGit
from sandgate.workspace import clone_hooks
from sandgate.workspace.model import CANARY, Workspace

# The content of .git/info/attributes. That file outranks any .gitattributes in the tree, with which
# the agent could otherwise hide a file's diff in the IDE.
ATTRIBUTES = "* !diff\n"
_LFS_FILTER = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.clean": "git-lfs clean -- %f",
    "filter.lfs.smudge": "git-lfs smudge -- %f",
    "filter.lfs.required": "true",
}
# Settings that git, IDEs and people write in an ordinary clone. None of them names a program.
_HARMLESS = re.compile(
    r"""core\.(repositoryformatversion|filemode|logallrefupdates|ignorecase|precomposeunicode
        |symlinks|autocrlf|eol|safecrlf|splitindex|excludesfile|untrackedcache|quotepath|abbrev
        |whitespace|commentchar|longpaths|checkstat|trustctime|sparsecheckout)
    |sparse\.expectfilesoutsideofpatterns
    |extensions\.(objectformat|refstorage)
    |user\.(name|email|signingkey|useconfigonly)
    |branch\.(?!.*\.mergeoptions\Z).*
    |remote\..*\.(url|pushurl|fetch|push|tagopt|prune|gh-resolved)
    |(color|advice|gui|gk|rerere|init|status|log)\..*
    |pull\.(rebase|ff) | push\.(default|autosetupremote|followtags) | fetch\.prune
    |commit\.(gpgsign|verbose) | tag\.gpgsign | merge\.(ff|conflictstyle)
    |rebase\.(autostash|autosquash) | diff\.(algorithm|colormoved|renames)
    |index\.version | gc\.auto | maintenance\.(auto|strategy)
    |lfs\.(repositoryformatversion|skipdownloaderrors) | lfs\..*\.(access|locksverify)""",
    re.VERBOSE,
)
# Settings that run a program or redirect git, even in the background commands of Sandgate or an
# IDE. Such a program would act on the agent's files, so these are refused whoever wrote them.
_RUNS_OR_REDIRECTS = re.compile(
    r"""core\.(hookspath|fsmonitor|worktree|bare|alternaterefscommand)
    |(filter|include|includeif|hook)\..*
    |diff\.external | diff\..*\.(textconv|command) | merge\..*\.driver
    |extensions\.(worktreeconfig|partialclone) | remote\..*\.promisor
    |lfs\.(extension|customtransfer)\..*""",
    re.VERBOSE,
)


def _protective_settings(ws: Workspace) -> dict[str, str]:
    """The settings that keep the host's git from obeying the agent's files."""
    return {
        "core.hookspath": str(ws.paths.hooks),
        "core.fsmonitor": "false",
        "diff.ignoresubmodules": "all",
        "submodule.recurse": "false",
        # Otherwise the agent's .lfsconfig would choose the LFS server.
        "lfs.url": "file:///dev/null",
        "lfs.pushurl": "file:///dev/null",
    }


def write(ws: Workspace, preferences: Mapping[str, str]) -> None:
    """Set up a new git dir for the clone: its hooks, config, attributes and canary file.

    `preferences` are the user's own git settings, taken from the original.
    """
    clone_hooks.write(ws, {})
    settings = {
        **_protective_settings(ws),
        "core.autocrlf": "false",  # The files are the agent's, and it works on Linux.
        "core.splitindex": "false",
        **preferences,
    }
    if shutil.which("git-lfs"):
        settings["filter.lfs.process"] = _LFS_FILTER["filter.lfs.process"]
        settings["lfs.skipdownloaderrors"] = "true"
    with (ws.git_dir / "config").open("a", errors="surrogateescape") as file:
        file.write(config_file.text(settings))
    (ws.git_dir / "info").mkdir(exist_ok=True)
    (ws.git_dir / "info/attributes").write_text(ATTRIBUTES)
    (ws.git_dir / CANARY).write_text(os.urandom(16).hex())


def ignore_desktop_files(ws: Workspace) -> None:
    """Have the clone's git ignore files such as .DS_Store.

    An existing .git/info/exclude may be the user's own, so it is left alone.
    """
    file = ws.git_dir / "info/exclude"
    if not os.path.lexists(file):
        file.parent.mkdir(exist_ok=True)
        file.write_text(desktop_files.IGNORE_RULES)


def objections(ws: Workspace, text: str, *, strict: bool) -> list[str]:
    """The reasons to distrust `text` as the clone's .git/config.

    With `strict`, any setting that is not known to be harmless is a reason, and so is the loss of
    one of Sandgate's protective settings.
    """
    git_without_repository = HostGit(
        Path(os.devnull)
    )  # Git only parses the text, in no repository.
    options = ("--file", "-", "--no-includes", "--list", "-z")
    parsed = git_without_repository.attempt("config", *options, stdin=os.fsencode(text))
    if parsed.code:
        return [".git/config cannot be parsed"]
    rows = [row.partition("\n") for row in os.fsdecode(parsed.out).split("\0")[:-1]]
    expected = {**_protective_settings(ws), **_LFS_FILTER, "core.bare": "false"}
    found = []
    for key, _, value in rows:
        if expected.get(key) == value or (key, value) == ("core.fsmonitor", "true"):
            continue
        if _RUNS_OR_REDIRECTS.fullmatch(key) or (strict and not _HARMLESS.fullmatch(key)):
            found.append(f".git/config sets {key}")
    if strict:
        present = {key for key, _, _ in rows}
        found += [
            f".git/config has lost {key}" for key in _protective_settings(ws) if key not in present
        ]
    return list(dict.fromkeys(found))
