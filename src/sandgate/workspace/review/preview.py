"""Works out what a push would change, and which of those changes deserve a warning.

A push is read in the bridge, where no git attribute can hide a change.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.config.globs import Globs, exactly
from sandgate.config.schema import Settings
from sandgate.git import objects, ref_store
from sandgate.git.combine import crossed_tree
from sandgate.git.commands import HostGit, as_fields
from sandgate.git.objects import GITLINK, Change, TreeEntry
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.original import Original
from sandgate.workspace.past_pushes import Push
from sandgate.workspace.review import called_files, findings, private
from sandgate.workspace.review.findings import Finding, Project
from sandgate.workspace.review.private import Private
from sandgate.workspace.sync.agent_repo import AgentRepo

_NO_FILTER = ("unspecified", "unset", "set", "lfs")
_MAX_SCANNED = 32 * 1024**2
_MAX_FOLLOWED = 256 * 1024


class FileStat(Struct, frozen=True):
    path: str
    added: int | None  # None for a binary file.
    removed: int | None


def diffstat(git: HostGit, old: str, new: str, *paths: str) -> list[FileStat]:
    options = ("-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none")
    rows = (row.split("\t", 2) for row in git.fields("diff-tree", *options, old, new, "--", *paths))
    return [FileStat(path, *(int(n) if n != "-" else None for n in (a, r))) for a, r, path in rows]


def _hooks_folder(original: Original) -> Path:
    setting = original.config.get("core.hookspath")
    return original.path / (Path(setting).expanduser() if setting else original.common / "hooks")


def _hook_paths(original: Original) -> Globs:
    """The paths in the tree that the original's git config runs as hooks, or includes."""
    paths = [_hooks_folder(original)]
    paths += paths[0].iterdir() if paths[0].is_dir() else []
    for key, value in original.config.items():
        if re.fullmatch(r"include(if\..*)?\.path", key):
            paths.append(original.common / os.path.expanduser(value))
    inside = (os.path.relpath(path.resolve(), original.path) for path in paths)
    return Globs((exactly(path) for path in inside if path != "."), ignore_case=True)


def _installed_hooks(original: Original) -> dict[str, bytes]:
    """The hooks and commands that git runs in the original, whether or not they are committed."""
    found = {}
    for file in _hooks_folder(original).glob("*"):
        with logs.ignoring(OSError):
            if file.is_file() and file.suffix != ".sample" and file.stat().st_size < _MAX_FOLLOWED:
                found[os.path.relpath(file.resolve(), original.path)] = file.read_bytes()
    for key, value in original.config.items():
        if re.fullmatch(
            r"core\.fsmonitor|filter\..*|merge\..*\.driver|diff\..*\.textconv|hook\..*", key
        ):
            found[f"your git setting {key}"] = os.fsencode(value)
    return found


def project_of(git: HostGit, original: Original, settings: Settings, push: Push) -> Project:
    listing = objects.listing(git, push.after)
    files = {path: entry.id for path, entry in listing.items() if entry.mode != GITLINK}
    texts: dict[str, bytes] = {}

    def read(paths: list[str]) -> dict[str, bytes]:
        present = [path for path in paths if path in files]
        sizes = objects.measure(git, (files[path] for path in present if files[path] not in texts))
        texts.update(objects.contents(git, [b for b in sizes if sizes[b][1] < _MAX_FOLLOWED]))
        return {path: texts.setdefault(files[path], b"") for path in present}

    given = Private()
    named = (*settings.copy, *settings.env_file)
    if named:
        tracked = original.git.fields("ls-files", "-z", "--", *named)
        given = private.given(original.path, settings, set(tracked))
    called = called_files.find(files, read, _installed_hooks(original))
    return Project(_hook_paths(original), called, given)


def _filters(git: HostGit, paths: Iterable[str], *options: str) -> dict[str, str]:
    rows = git.fields("check-attr", "-z", "--stdin", *options, "filter", stdin=as_fields(paths))
    named = zip(rows[::3], rows[2::3], strict=True)
    return {path: name for path, name in named if name not in _NO_FILTER}


def skipped_filters(
    git: HostGit, original: Original, elsewhere: str | None, changes: Sequence[Change]
) -> list[Finding]:
    """Findings for files that the user's git filters would have cleaned or encrypted.

    The agent's git has no such filters. `elsewhere` is the commit that the changes land on, if that
    commit is not checked out.
    """
    paths = {c.path for c in changes if c.new and c.new.mode not in (GITLINK, objects.LINK)}
    filters = _filters(original.git, paths)
    if elsewhere:
        git.run("read-tree", elsewhere)
        filters |= _filters(git, paths, "--cached")
    return [
        Finding(path, "filter", f"it would land as it is, without your git filter '{name[:50]}'")
        for path, name in sorted(filters.items())
    ]


def flags(
    git: HostGit,
    original: Original,
    project: Project,
    net: Sequence[Change],
    earlier: Sequence[Change],
    commits: Mapping[str, str],
) -> list[Finding]:
    """The findings about a push's files and commits.

    `net` is the push's overall change. `earlier` are the changes of its single commits, which
    matter because a file that one commit adds and the next removes still lands in the history.
    `commits` maps each new commit to the id by which the user knows it.
    """
    final = {(change.path, change.new) for change in net}
    intermediate = [c for c in dict.fromkeys(earlier) if c.new and (c.path, c.new) not in final]
    changes = [*net, *intermediate]
    blobs = [e.id for c in changes for e in (c.old, c.new) if e and e.mode != GITLINK]
    sizes = objects.measure(git, blobs)
    found: dict[tuple[str, str], Finding] = {}

    def readable(entry: TreeEntry | None) -> bool:
        return bool(entry and sizes.get(entry.id, ("", _MAX_SCANNED))[1] < _MAX_SCANNED)

    wanted = [e.id for c in changes for e in (c.old, c.new) if e and readable(e)]
    reader = objects.contents(git, wanted)
    for number, change in enumerate(changes):
        old = next(reader)[1] if readable(change.old) else b""
        new = next(reader)[1] if readable(change.new) else None if change.new else b""
        for finding in findings.examine(change, old, new, project):
            if number >= len(net):
                finding = structs.replace(
                    finding, reason=f"{finding.reason} (in an earlier commit)"
                )
            found.setdefault((finding.path, finding.kind), finding)
    result = sorted(found.values())
    own_addresses = {original.identity["user.email"].lower()}
    # A commit that the push itself makes, such as a merge, has these identities.
    for role in ("AUTHOR", "COMMITTER"):
        identity = original.git.optional("var", f"GIT_{role}_IDENT") or ""
        own_addresses.update(re.findall(r"<(.*)>", identity.lower()))
    # The agent may have merged another of the original's branches, with other people's commits.
    on_originals_branches = set(objects.existing(original.git, commits))
    if on_originals_branches:
        options = ("rev-list", "--stdin", "--not", "--branches", "--remotes")
        on_originals_branches -= set(
            original.git.lines(*options, stdin=objects.revisions(on_originals_branches))
        )
    for name, content in objects.contents(git, commits):
        where = f"commit {commits[name][:7]}"
        found_here = findings.examine_commit(where, content, own_addresses, project)
        result += (
            each
            for each in found_here
            if not (each.kind == "author" and name in on_originals_branches)
        )
    return result


def unpushed_range(repo: AgentRepo, original: Original) -> tuple[str, str, str, list[str]]:
    """Three trees and a list of commits, which together show what has not been pushed.

    The trees are the work that the original already has, the sandbox's HEAD, and the sandbox's
    working files. The commits lead from the first tree to the second.
    """
    ws, git, history = repo.ws, repo.git, TransferHistory.load(repo.ws)
    history.resolve_pending(original)
    try:
        tip = original.base_tip(ws)
    except SandgateError:
        tip = None
    settled = history.settled(original, ws.base, tip)
    histories, singles = settled.histories, settled.singles
    files, head = repo.files(), repo.state.waiting_tip or ref_store.read(git)[0].commit
    if not head:
        nothing = objects.tree_of(git, None)
        return nothing, nothing, files, []
    own = objects.commits(git, [head], histories)
    waiting = [found.id for found in own if found.id not in singles]
    return crossed_tree(git, head, own, singles), objects.tree_of(git, head), files, waiting
