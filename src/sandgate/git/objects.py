"""Questions about commits and trees, and ways to make new ones, without a working tree."""

from __future__ import annotations

import itertools
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from sandgate.base import process
from sandgate.git.commands import Git, HostGit, as_fields, as_lines

GITLINK, LINK, EXECUTABLE, ABSENT = "160000", "120000", "100755", "000000"
FOLDER = "040000"
_KINDS = {FOLDER: "tree", GITLINK: "commit"}
# The identity for carriers: commits that exist only to hold a tree. It is fixed, so that the same
# tree and parents always give the same id.
CARRIER = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Sandgate"), ("EMAIL", "sandgate@invalid"), ("DATE", "@1 +0000"))
}


class TreeEntry(Struct, frozen=True, order=True, array_like=True):
    mode: str
    id: str


class Change(Struct, frozen=True, array_like=True):
    path: str
    old: TreeEntry | None
    new: TreeEntry | None


class Commit(Struct, frozen=True):
    id: str
    parents: tuple[str, ...]
    tree: str
    author: str
    time: str
    subject: str

    @property
    def label(self) -> tuple[str, str, str]:
        """The details that stay the same when the commit is cherry-picked or rebased."""
        return self.author, self.time, self.subject

    def stands_in_for(self, old: Commit) -> bool:
        """Whether this commit looks like an amended or rebased version of `old`.

        Such a version keeps the author and date, and usually the subject, tree or parents too.
        """
        alike = self.subject == old.subject or self.tree == old.tree or self.parents == old.parents
        return alike and (self.author, self.time) == (old.author, old.time)


def is_gitlink(change: Change) -> bool:
    return any(entry and entry.mode == GITLINK for entry in (change.old, change.new))


def revisions(tips: Iterable[str], excluded: Iterable[str] = ()) -> bytes:
    return as_lines([*tips, *(f"^{name}" for name in excluded)])


def measure(git: HostGit, names: Iterable[str]) -> dict[str, tuple[str, int]]:
    """The type and size of each named object that exists."""
    if not (wanted := list(dict.fromkeys(names))):
        return {}
    form = "--batch-check=%(objecttype) %(objectsize)"
    rows = (row.rsplit(" ", 1) for row in git.lines("cat-file", form, stdin=as_lines(wanted)))
    found = zip(wanted, rows, strict=True)
    return {name: (kind, int(size)) for name, (kind, size) in found if size.isdigit()}


def existing(git: HostGit, names: Iterable[str | None]) -> list[str]:
    return list(measure(git, filter(None, names)))


def contents(git: HostGit, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Yields each object's id and content, one in memory at a time. All of them must exist."""
    if not (wanted := list(ids)):
        return
    with process.scratch_file() as file:
        git.run("cat-file", "--batch", stdin=as_lines(wanted), stdout=file)
        file.seek(0)
        for name in wanted:
            yield name, file.read(int(file.readline().split()[-1]))
            file.read(1)


def _list_commits(git: HostGit, order: Sequence[str], wanted: bytes) -> list[Commit]:
    rows = git.lines(
        *("rev-list", *order, "--no-commit-header", "--ignore-missing"),
        *("--format=%H%x00%P%x00%T%x00%an <%ae>%x00%at%x00%s", "--stdin"),
        stdin=wanted,
    )
    fields = (row.split("\0", 5) for row in rows)
    return [Commit(name, tuple(parents.split()), *rest) for name, parents, *rest in fields]


def commits(git: HostGit, tips: Iterable[str], excluded: Iterable[str] = ()) -> list[Commit]:
    """The commits reachable from `tips` but not from `excluded`, parents first.

    An id that no longer exists is ignored.
    """
    return _list_commits(git, ("--topo-order", "--reverse"), revisions(tips, excluded))


def commits_by_id(git: HostGit, ids: Iterable[str]) -> list[Commit]:
    """The details of exactly these commits, without their ancestors, in the given order."""
    return _list_commits(git, ("--no-walk=unsorted",), revisions(ids))


def contains(git: HostGit, tip: str, ancestor: str) -> bool:
    return tip == ancestor or not git.attempt("merge-base", "--is-ancestor", ancestor, tip).code


def tree_of(git: Git, commit: str | None) -> str:
    """The id of a commit's tree, or of the empty tree for None."""
    if commit:
        return git.text("rev-parse", f"{commit}^{{tree}}")
    return git.text("hash-object", "-w", "-t", "tree", "--stdin")


def listing(git: HostGit, tree: str) -> dict[str, TreeEntry]:
    rows = (row.split("\t", 1) for row in git.fields("ls-tree", "-r", "-z", "--full-tree", tree))
    return {path: TreeEntry(meta[:6], meta.rsplit(" ", 1)[1]) for meta, path in rows}


_RAW = ("diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")


def _parse_changes(fields: list[str]) -> list[Change]:
    found = []
    for meta, path in zip(fields[::2], fields[1::2], strict=True):
        words = meta.lstrip(":").split()
        sides = len(words) // 2  # A merge lists each parent before the result.
        old, new = TreeEntry(words[0], words[sides]), TreeEntry(words[sides - 1], words[-2])
        found.append(Change(path, *(None if e.mode == ABSENT else e for e in (old, new))))
    return found


def changes(git: Git, old: str | None, new: str | None) -> list[Change]:
    if old == new:
        return []
    return _parse_changes(git.fields(*_RAW, old or tree_of(git, None), new or tree_of(git, None)))


def staged_changes(git: HostGit, head: str | None) -> list[Change]:
    """The changes from `head` to the index. A path with a conflict counts as deleted."""
    options = ("diff-index", "--cached", *_RAW[2:])
    return _parse_changes(git.fields(*options, head or tree_of(git, None)))


def changes_in(git: HostGit, commit_ids: Iterable[str]) -> list[Change]:
    """The changes of all these commits. For a merge, only paths that differ from every parent."""
    options = ("--stdin", "--root", "-c", "--no-commit-id")
    return _parse_changes(git.fields(*_RAW, *options, stdin=as_lines(commit_ids)))


def changes_of_each(git: HostGit, rows: Iterable[str]) -> list[list[Change]]:
    """Like `changes_in`, but with a separate list for each row.

    A row is a commit's id, optionally followed by the id of the commit to compare it with.
    """
    options = ("--stdin", "--root", "-c", "--always")
    groups: list[list[str]] = []
    fields = iter(git.fields(*_RAW, *options, stdin=as_lines(rows)))
    for field in fields:
        if field.startswith(":"):
            groups[-1] += [field, next(fields)]
        else:
            groups.append([])
    return [_parse_changes(group) for group in groups]


def index_info(entries: Mapping[str, TreeEntry | None], id_length: int) -> bytes:
    """Input for `update-index -z --index-info`.

    Removals come first, so that a file can take the place of a folder, or the reverse.
    """
    gone = TreeEntry("0", "0" * id_length)
    ordered = sorted(((entry or gone), path) for path, entry in entries.items())
    return as_fields(f"{entry.mode} {entry.id}\t{path}" for entry, path in ordered)


def folders_above(paths: Iterable[str]) -> set[str]:
    folders = {""}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    return folders


def _read_folders(
    git: HostGit, tree: str, folders: Iterable[str]
) -> dict[str, dict[str, TreeEntry]]:
    """The direct entries of each of these folders of `tree`. A missing folder has none."""
    found: dict[str, dict[str, TreeEntry]] = {}
    level = {"": tree}
    wanted = set(folders)
    while level:
        below = {}
        names = [f"{name}^{{tree}}" for name in level.values()]
        for folder, (_, content) in zip(level, contents(git, names), strict=True):
            row = rb"(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2)
            found[folder] = {
                os.fsdecode(name): TreeEntry(mode.decode().zfill(6), binary_id.hex())
                for mode, name, binary_id in re.findall(row, content, re.DOTALL)
            }
            for name, entry in found[folder].items():
                if entry.mode == FOLDER and (path := posixpath.join(folder, name)) in wanted:
                    below[path] = entry.id
        level = below
    return {folder: found.get(folder, {}) for folder in wanted}


def entries_at(git: HostGit, tree: str | None, paths: Iterable[str]) -> dict[str, TreeEntry]:
    """The entry of each path that is a file in `tree`, which is the id of a tree or a commit."""
    if not tree or not (paths := list(paths)):
        return {}
    folders = _read_folders(git, tree, folders_above(paths))
    found = (
        (path, folders[posixpath.dirname(path)].get(posixpath.basename(path))) for path in paths
    )
    return {path: entry for path, entry in found if entry and entry.mode != FOLDER}


def edit_tree(git: HostGit, tree: str, entries: Mapping[str, TreeEntry | None]) -> str:
    """A copy of `tree` with these paths set, or removed for None.

    A file can replace a folder, and the reverse. Only the folders that change are read, so a large
    tree is no slower to edit than a small one.
    """
    if not entries:
        return tree
    folders = _read_folders(git, tree, folders_above(entries))
    for path, entry in entries.items():
        folder, name = posixpath.split(path)
        if entry:
            folders[folder][name] = entry
        elif name in folders[folder] and folders[folder][name].mode != FOLDER:
            del folders[folder][name]

    def write_trees(paths: list[str]) -> list[str]:
        rows = []
        for path in paths:
            listed = folders[path].items()
            rows += [f"{e.mode} {_KINDS.get(e.mode, 'blob')} {e.id}\t{name}" for name, e in listed]
            rows.append("")
        return git.lines("mktree", "-z", "--missing", "--batch", stdin=as_fields(rows))

    deepest_first = sorted(folders.keys() - {""}, key=lambda path: -path.count("/"))
    for _, same_depth in itertools.groupby(deepest_first, lambda path: path.count("/")):
        level = [path for path in same_depth if not entries.get(path)]
        filled = [path for path in level if folders[path]]
        made = dict(zip(filled, write_trees(filled) if filled else [], strict=True))
        for path in level:
            parent, name = posixpath.split(path)
            if path in made:
                folders[parent][name] = TreeEntry(FOLDER, made[path])
            elif name in folders[parent] and folders[parent][name].mode == FOLDER:
                del folders[parent][name]
    return write_trees([""])[0]


def commit_tree(git: HostGit, tree: str, parents: Iterable[str | None], message: bytes) -> str:
    options = [word for parent in parents if parent for word in ("-p", parent)]
    return git.text("commit-tree", "--no-gpg-sign", *options, tree, stdin=message)


def carrier(git: HostGit, tree: str, *parents: str | None) -> str:
    return commit_tree(git.using(**CARRIER), tree, parents, b"Files carried by Sandgate\n")


def rewrite(git: HostGit, commit: Commit, tree: str, parents: Iterable[str]) -> str:
    """Copies a commit with another tree and parents, keeping its author, dates and message."""
    parents = tuple(dict.fromkeys(parents))
    if (tree, parents) == (commit.tree, commit.parents):
        return commit.id
    headers, _, message = git.run("cat-file", "commit", commit.id).partition(b"\n\n")
    kept = [h for h in headers.split(b"\n") if h.startswith((b"author ", b"committer ", b"encod"))]
    start = as_lines([f"tree {tree}", *(f"parent {parent}" for parent in parents)])
    content = start + b"\n".join(kept) + b"\n\n" + message
    return git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=content)
