"""Decides what a sync does. Pure: whatever needs git or a file's content is asked of `Facts`.

Branches follow `refs.reconcile`. Each path is judged from three versions: the clone's, the agent's,
and the base, which here means the version on which both sides last agreed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Protocol

from msgspec import Struct, structs

from sandgate.git import refs
from sandgate.git.objects import GITLINK, Change, TreeEntry
from sandgate.git.refs import Refs
from sandgate.workspace.sync.state import State, UnsyncedReason

Version = TreeEntry | None  # None where there is no file.


class Side(Struct, frozen=True):
    refs: Refs
    files: str  # The id of a tree of this side's working files.
    unreadable: Collection[str] = ()


class Facts(Protocol):
    def contains(self, tip: str, ancestor: str) -> bool: ...

    def changes(self, old: str | None, new: str | None) -> list[Change]:
        """The changes between two trees or commits."""

    def entries_at(self, tree: str | None, paths: Iterable[str]) -> dict[str, TreeEntry]: ...

    def merged(
        self, versions: Mapping[str, tuple[TreeEntry, TreeEntry, TreeEntry]]
    ) -> dict[str, TreeEntry]:
        """Merge each path's three versions: a base and two later ones.

        Paths that conflict are left out of the result.
        """

    def private(self, versions: Mapping[str, TreeEntry]) -> set[str]:
        """The paths among these files of the user's that must not go into the sandbox."""

    def withheld(self, changes: Iterable[Change]) -> dict[str, UnsyncedReason]:
        """The paths of the changes that must not be written to the clone, with the reasons."""

    def unwritten(self) -> Collection[str]:
        """The paths that the user's git leaves as they are in a checkout."""


class PathPlan(Struct, frozen=True):
    base: Version
    clone: Version
    agent: Version
    wanted: Version = None  # What both sides are to have, unless the path is kept `apart`.
    apart: UnsyncedReason | None = None
    is_private: bool = False  # The clone's version must not go into the sandbox.

    @property
    def is_joined(self) -> bool:
        """Whether `wanted` holds both sides' changes."""
        return self.apart not in (
            UnsyncedReason.CONFLICT,
            UnsyncedReason.PRIVATE,
            UnsyncedReason.BLOCKED_IN_CLONE,
        )


class SyncPlan(Struct, frozen=True):
    refs: refs.RefPlan
    paths: dict[str, PathPlan]
    # Paths that one side could not read, each with its base version, which stays as it is.
    unjudged: dict[str, Version] = {}

    @property
    def to_clone(self) -> list[Change]:
        due = ((path, each) for path, each in self.paths.items() if not each.apart)
        return [Change(path, p.clone, p.wanted) for path, p in due if p.clone != p.wanted]

    @property
    def to_agent(self) -> list[Change]:
        due = ((path, each) for path, each in self.paths.items() if each.is_joined)
        return [Change(path, p.agent, p.wanted) for path, p in due if p.agent != p.wanted]


def _file(version: Version) -> Version:
    """Treat a gitlink as no file.

    A gitlink moves with git's index, and not with the working files.
    """
    return None if version and version.mode == GITLINK else version


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: str, folders: Collection[str]) -> bool:
    return bool(folders) and (path in folders or any(each in folders for each in parents(path)))


def _bases_after_git_moves(
    agreed: Refs, side: Refs, moves: refs.RefPlan, facts: Facts
) -> dict[str, Version]:
    """New bases for the files that `side` committed or checked out, if HEAD is to go elsewhere.

    Git changed those files when it moved that side's HEAD, so they are not edits to carry to the
    other side. The exception is a commit of the user's that the agent's commit overrules: its
    changes stay, as uncommitted edits.
    """
    if side.commit in (agreed.commit, moves.target.commit):
        return {}
    is_overruled = side.head == moves.target.head and side.head in moves.overruled
    if (
        is_overruled
        and side.commit
        and agreed.commit
        and facts.contains(side.commit, agreed.commit)
    ):
        return {}
    return {change.path: _file(change.new) for change in facts.changes(agreed.commit, side.commit)}


def _checked_out(agent: Refs, target: Refs, paths: Collection[str], facts: Facts) -> list[Change]:
    """What the user's checkout would have done to `paths`, had git been allowed to write them.

    A reset or a rebase is left out, since it must not drop a change that the user has not seen.
    """
    if not paths or agent.commit == target.commit or not target.commit:
        return []
    is_forward = not agent.commit or facts.contains(target.commit, agent.commit)
    if agent.head == target.head and not is_forward:
        return []
    return [each for each in facts.changes(agent.commit, target.commit) if each.path in paths]


def _versions(
    state: State, host: Side, agent: Side, further: Collection[str], facts: Facts
) -> dict[str, PathPlan]:
    """The three versions of each path at which a side differs from the base, and of `further`."""
    base = state.files.base
    on_host, inside = (
        {change.path: change for change in facts.changes(base, side.files)}
        for side in (host, agent)
    )
    bases: dict[str, Version] = {path: each.old for path, each in (on_host | inside).items()}
    unchanged = [path for path in further if path not in bases]
    bases |= dict.fromkeys(unchanged) | facts.entries_at(base, unchanged)
    return {
        path: PathPlan(
            _file(old),
            _file(on_host[path].new if path in on_host else old),
            _file(inside[path].new if path in inside else old),
        )
        for path, old in bases.items()
    }


def _new_nested_repositories(state: State, agent: Side, facts: Facts) -> set[str]:
    """The folders that the agent has turned into nested repositories.

    A sample cannot see their files, which must not be taken for deleted.
    """
    changes = facts.changes(state.files.base, agent.files)
    links = {change.path for change in changes if change.new and change.new.mode == GITLINK}
    return links - facts.entries_at(agent.refs.commit, links).keys()


def _bases_after_interruption(
    state: State, paths: Mapping[str, PathPlan], facts: Facts
) -> dict[str, Version]:
    """New bases for the paths that an interrupted sync had already copied to the other side."""
    if not state.files.is_writing:
        return {}
    both = [path for path, p in paths.items() if len({p.base, p.clone, p.agent}) == 3]
    agents = facts.entries_at(state.files.sample.tree, both)
    users = facts.entries_at(state.files.clone, both)
    arrived = {path: paths[path].clone for path in both if paths[path].clone == agents.get(path)}
    return arrived | {
        path: paths[path].agent for path in both if paths[path].agent == users.get(path)
    }


def _bases_of_unignored(state: State, paths: Mapping[str, PathPlan]) -> dict[str, Version]:
    """New bases for old copies in the clone that have come into view since an ignore rule went.

    The user has not edited those copies, so they must not count as edits.
    """
    old = state.rules.left_behind
    return {
        path: p.clone
        for path, p in paths.items()
        if p.clone and not p.base and p.clone.id == old.get(path)
    }


def _decide_paths(paths: Mapping[str, PathPlan], facts: Facts) -> dict[str, PathPlan]:
    edited = {
        path: p.clone for path, p in paths.items() if p.clone and p.clone not in (p.base, p.agent)
    }
    private = facts.private(edited)
    merged = facts.merged(
        {
            path: (p.base, p.clone, p.agent)
            for path, p in paths.items()
            if p.base
            and p.clone
            and p.agent
            and path in edited
            and p.agent != p.base
            and path not in private
        }
    )

    def decide(path: str, each: PathPlan) -> PathPlan:
        if path in private:
            is_in_the_way = each.agent and each.agent != each.base
            why = UnsyncedReason.BLOCKED_IN_CLONE if is_in_the_way else UnsyncedReason.PRIVATE
            return structs.replace(each, apart=why, is_private=True)
        if each.clone in (each.base, each.agent):
            return structs.replace(each, wanted=each.agent)
        if each.agent == each.base:
            return structs.replace(each, wanted=each.clone)
        if path in merged:
            return structs.replace(each, wanted=merged[path])
        return structs.replace(each, apart=UnsyncedReason.CONFLICT)

    return {path: decide(path, each) for path, each in paths.items()}


def _file_against_folder(paths: Mapping[str, PathPlan]) -> set[str]:
    """The paths at which one side has a file, and the other has files in a folder of that name."""
    stays = {
        path
        for path, each in paths.items()
        if each.wanted or (each.apart == UnsyncedReason.CONFLICT and (each.clone or each.agent))
    }
    pairs = ((path, folder) for path in stays for folder in parents(path) if folder in stays)
    return {path for pair in pairs for path in pair}


def plan(state: State, host: Side, agent: Side, facts: Facts) -> SyncPlan:
    agreed = state.branches.agreed
    moves = refs.reconcile(agreed, host.refs, agent.refs, facts.contains)
    moved_by_git = _bases_after_git_moves(agreed, host.refs, moves, facts)
    moved_by_git |= _bases_after_git_moves(agreed, agent.refs, moves, facts)
    unwritten = {
        *facts.unwritten(),
        *(p for p, why in state.files.apart.items() if why == UnsyncedReason.CLASH),
    }
    checked_out = _checked_out(agent.refs, moves.target, unwritten, facts)

    seen = _versions(
        state, host, agent, {*moved_by_git, *(change.path for change in checked_out)}, facts
    )
    unreadable = {
        *host.unreadable,
        *agent.unreadable,
        *_new_nested_repositories(state, agent, facts),
    }
    unjudged = {path: seen.pop(path).base for path in list(seen) if is_within(path, unreadable)}
    bases = _bases_after_interruption(state, seen, facts) | _bases_of_unignored(state, seen)
    bases |= {path: version for path, version in moved_by_git.items() if path not in unwritten}
    judged = {
        path: structs.replace(each, base=bases[path]) if path in bases else each
        for path, each in seen.items()
    }
    for change in checked_out:
        if (before := judged.get(change.path)) and before.agent == _file(change.old):
            judged[change.path] = structs.replace(before, agent=_file(change.new))

    paths = {
        path: structs.replace(each, agent=seen[path].agent)
        for path, each in _decide_paths(judged, facts).items()
    }
    for path in _file_against_folder(paths):
        paths[path] = structs.replace(paths[path], apart=UnsyncedReason.CONFLICT)
    for path, why in facts.withheld(SyncPlan(moves, paths).to_clone).items():
        paths[path] = structs.replace(paths[path], apart=why)
    return SyncPlan(moves, paths, unjudged)


def agreed_after(each: PathPlan, clone: Version, agent: Version) -> Version:
    """The new base of a path, given what the two sides hold once the plan has been tried.

    A side that holds the wanted version has all the other side's changes, so the other side's
    version becomes the base.
    """
    if each.is_joined and clone == each.wanted:
        return agent
    if each.is_joined and agent == each.wanted:
        return clone
    return each.base
