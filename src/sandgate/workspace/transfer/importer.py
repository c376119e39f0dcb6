"""Brings the base branch from the original into the clone, keeping hidden paths out."""

from __future__ import annotations

from pathlib import Path

from sandgate.base.report import Reporter
from sandgate.config.globs import Globs, exactly
from sandgate.git import lfs, objects, packs, ref_store, refs
from sandgate.git.commands import HostGit, as_lines
from sandgate.git.objects import Change
from sandgate.workspace import hidden, secret_files
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import DEFAULT, Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.sync import submodules
from sandgate.workspace.transfer import snapshots, sparse
from sandgate.workspace.untrusted import remove_tree

_SHORTEST_SECRET = 8  # Bytes. Shorter files are alike by chance.


def depth_boundary(git: HostGit, tip: str, depth: int) -> list[str]:
    """The commits whose parents a clone of this depth leaves out."""
    parents = {row[0]: row[1:] for row in map(str.split, git.lines("rev-list", "--parents", tip))}
    level, reached = {tip}, {tip}
    for _ in range(min(depth - 1, len(parents))):
        level = {parent for commit in level for parent in parents[commit]} - reached
        reached |= level
    return sorted(commit for commit in level if parents[commit])


class Importer:
    def __init__(
        self, ws: Workspace, original: Original, history: TransferHistory, reporter: Reporter
    ) -> None:
        self.ws, self.git, self.original = ws, clone_git(ws), original
        self.history, self.reporter = history, reporter
        self.hide = Globs(history.hiding)
        self.objects = self.git.git_dir / "objects"

    def bring(self, tip: str, *, depth: int | None = None) -> str:
        """Make `tip` the clone's origin/BASE, and return the commit that stands for it there."""
        history = self.history
        previous = objects.existing(self.git, history.seen)
        left_out: list[Change] = []
        if not history.uses_snapshots:
            left_out = self._copy_history(tip, depth)
        commit = self._snapshot(tip, left_out) if history.uses_snapshots else tip
        if left_out and not self.ws.scratch:
            self.reporter.note(hidden.explain(hidden.paths(history), self.ws.flag))
        self.copy_lfs(objects.revisions([commit], previous))
        submodules.gather(self.ws, self.original, tip, history.hiding, self.reporter)
        origins = {self.ws.origin: commit}
        if not history.uses_snapshots and not self.ws.scratch:
            origins |= self._default_branch(tip)
        history.seen = self._extended(previous, commit)
        history.save()
        before = ref_store.all_refs(self.git, refs.ORIGIN)
        self._follow_with_branches(before, origins)
        ref_store.assign(self.git, before, origins)
        return commit

    def _hide_secrets(self, git: HostGit, changes: list[Change]) -> list[str]:
        """Hide the files in `changes` whose content is a secret, and return their paths.

        The user is asked whether those, and the files that their names hide, are only fixtures.
        """
        ws, history, named = self.ws, self.history, []
        if self.reporter.can_ask():
            named = secret_files.hidden_by_default(ws, {c.path for c in changes}, history.hide)
        found = secret_files.to_hide(ws, git, changes, history.hiding, self.reporter, named)
        answers = secret_files.ask_about(ws, named, self.reporter) if named else {}
        history.hide += [f"!{exactly(path)}" for path in named if answers.get(path)]
        return self._hide_too(found)

    def _hide_too(self, paths: list[str]) -> list[str]:
        self.history.add_secret_files(paths)
        self.hide = Globs(self.history.hiding)
        return paths

    def _hide_copies(self, git: HostGit, files: list[Change], left_out: list[Change]) -> list[str]:
        """Hide the `files` that are a hidden file under another name, and return their paths."""
        hiding = [*left_out, *(change for change in files if change.path in self.hide)]
        sizes = objects.measure(git, {change.new.id for change in hiding if change.new})
        secrets = {blob for blob, (_, size) in sizes.items() if size >= _SHORTEST_SECRET}
        copies = (change.path for change in files if change.new and change.new.id in secrets)
        found = secret_files.copies_to_hide(self.ws, copies, self.history.hiding, self.reporter)
        return self._hide_too(found)

    def _extended(self, tips: list[str], new: str) -> list[str]:
        """`tips` with `new` added, and without the ancestors of `new`.

        A tip that the original has rewritten stays listed, since it marks commits that must not be
        pushed back.
        """
        left = {found.id for found in objects.commits(self.git, tips, [new])} if tips else set()
        return [*(known for known in tips if known in left), new]

    def _default_branch(self, base_tip: str) -> dict[str, str]:
        """Bring the original's default branch too, so that `git diff main...` works.

        Returns the ref to set, with its tip. If the default branch's own commits cannot be given to
        the sandbox, the ref points to the commit at which the base branched off.
        """
        history, original = self.history, self.original
        name, tip = original.default_branch() or (self.ws.base, base_tip)
        if name == self.ws.base:
            return {}
        previous = objects.existing(self.git, history.default_tips)
        is_whole = not (original.partial or self.git.shallow_file.exists())
        wanted = objects.revisions([tip], [base_tip, *objects.existing(original.git, previous)])
        if tip not in previous and not (is_whole and not self.copy(original.git, wanted)):
            fork = objects.existing(self.git, [original.git.optional("merge-base", base_tip, tip)])
            if not fork:
                return {}
            tip = fork[0]
        self.copy_lfs(objects.revisions([tip], [base_tip, *previous]))
        history.default_branch, history.default_tips = name, self._extended(previous, tip)
        return {refs.ORIGIN + name: tip}

    def _follow_with_branches(self, before: dict[str, str], origins: dict[str, str]) -> None:
        """Give each origin/ ref a local branch, which follows it unless checked out or moved."""
        for origin, tip in origins.items():
            branch = refs.HEADS + origin.removeprefix(refs.ORIGIN)
            is_own = origin == self.ws.origin and (self.ws.name == DEFAULT or self.ws.scratch)
            if not is_own and before.get(origin) != tip and branch != ref_store.head_of(self.git):
                self.git.attempt("update-ref", branch, tip, before.get(origin, ""))

    def _copy_history(self, tip: str, depth: int | None) -> list[Change]:
        """Copy the history, unless it holds hidden paths: then return their changes."""
        history, original = self.history, self.original
        boundary = packs.read_shallow(self.git.shallow_file) + original.shallow()
        boundary += depth_boundary(original.git, tip, depth) if depth else []
        source = original.git
        if boundary:
            packs.write_shallow(self.ws.paths.shallow, sorted(set(boundary)))
            source = source.using(GIT_SHALLOW_FILE=str(self.ws.paths.shallow))
        sent = [*history.seen, *(push.source for push in history.pushes)]
        shared = objects.existing(self.git, objects.existing(original.git, sent))
        wanted = objects.revisions([tip], shared)
        if original.partial and b"?" in source.run(
            "rev-list", "--objects", "--quiet", "--missing=print", "--stdin", stdin=wanted
        ):
            self._use_snapshots(shared)
            self.reporter.note(
                "the original is a partial clone that lacks old objects, so the sandbox gets"
                f" the files that you have checked out, and {hidden.COST}"
            )
            return []

        left_out = self.copy(source, wanted)
        if left_out:
            self._use_snapshots(shared)
            return left_out
        packs.write_shallow(
            self.git.shallow_file, sorted(set(objects.existing(self.git, boundary)))
        )
        self._copy_tags(source)
        return []

    def copy(self, source: HostGit, wanted: bytes, folder: Path | None = None) -> list[Change]:
        """Copy these commits, unless they write hidden paths: then return those changes.

        `folder` has the source's objects, if those are not the original's.
        """
        from concurrent.futures import ThreadPoolExecutor

        # Most histories hold no hidden path, so pack the objects while searching for one. The pack
        # waits in a staging folder, and enters the clone only if none is found.
        staging = self.git.git_dir / "sandgate-incoming"
        remove_tree(staging)
        (staging / "pack").mkdir(parents=True)
        try:
            with ThreadPoolExecutor(1) as pool:
                folder = folder or self.original.objects
                packing = pool.submit(packs.pack_into, source, folder, staging, wanted)
                new = source.lines("rev-list", "--stdin", stdin=wanted)
                written = [change for change in objects.changes_in(source, new) if change.new]
                self._hide_secrets(source, written)
                paths = {change.path for change in written}
                names = {path for path in paths if path in self.hide}
                packing.result()
            if names:
                return [change for change in written if change.path in names]
            for file in sorted((staging / "pack").iterdir(), key=lambda f: f.suffix == ".idx"):
                file.replace(self.objects / "pack" / file.name)
        finally:
            remove_tree(staging)
        return []

    def _use_snapshots(self, shared: list[str]) -> None:
        self.history.uses_snapshots = True
        self.history.true = {commit: commit for commit in shared}

    def _snapshot(self, tip: str, left_out: list[Change]) -> str:
        with bridge(self.ws, self.original) as git:
            given = filter(None, [*self.history.seen[-1:], self.git.resolve("HEAD")])
            outside = sparse.outside_checkout(self.original, git, tip, given)
            self.history.is_sparse = bool(outside)
            files = [each for each in objects.changes(git, None, tip) if each.path not in outside]
            newly_hidden = [
                *self._hide_secrets(git, files),
                *self._hide_copies(git, files, left_out),
            ]
            commit = snapshots.make_snapshot(git, self.history, tip, self.hide, outside)
            lacking = [*left_out, *objects.changes(git, commit, tip)]
            hidden.record(self.history, (c.path for c in lacking if c.path not in outside))
            if newly_hidden and not left_out and not self.ws.scratch:
                self.reporter.note(hidden.explain(newly_hidden, self.ws.flag))
            if self.history.seen[-1:] == [commit]:
                return commit
            parents = git.lines("rev-parse", f"{commit}^@")
            wanted = objects.revisions([commit], parents)
            packs.pack_into(git, git.git_dir / "objects", self.objects, wanted)
        return commit

    def _copy_tags(self, source: HostGit) -> None:
        """Copy the tags of the commits that the clone has, so that `git describe` works."""
        form = "--format=%(refname) %(objectname) %(*objectname)"
        rows = map(str.split, source.lines("for-each-ref", form, "refs/tags/"))
        have = ref_store.all_refs(self.git, "refs/tags/")
        new = {row[0]: row[1:] for row in rows if have.get(row[0]) != row[1]}
        found = objects.measure(self.git, (ids[-1] for ids in new.values()))
        new = {name: ids for name, ids in new.items() if found.get(ids[-1], ("",))[0] == "commit"}
        if annotated := [ids for ids in new.values() if len(ids) == 2]:
            wanted = objects.revisions(*zip(*annotated, strict=True))
            packs.pack_into(source, self.original.objects, self.objects, wanted)
        # A tag whose name this disk cannot hold is not worth failing for.
        if new:
            commands = as_lines(f"update {name} {ids[0]}" for name, ids in new.items())
            self.git.attempt("update-ref", "--stdin", stdin=commands)

    def copy_lfs(self, wanted: bytes) -> None:
        if not any(folder.is_dir() for folder in self.original.lfs):
            return
        oids = lfs.referenced(self.git, wanted)
        lfs.copy_between(oids, self.original.lfs, lfs.folder_of(self.git.git_dir))
