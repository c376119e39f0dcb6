"""Decides what a sync does. Pure: what takes a look at a file's content comes through `Facts`.

Branches follow `refs.reconcile`. Each path is judged from three versions: the last agreed one, the
clone's and the agent's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Protocol

from msgspec import Struct, structs

from sandgate.git import refs
from sandgate.git.objects import GITLINK, Change, TreeEntry
from sandgate.git.refs import Refs
from sandgate.workspace.sync.state import Apart, State

Version = TreeEntry | None  # None where there is no file.


class Side(Struct, frozen=True):
    refs: Refs
    files: str  # A tree.
    unreadable: Collection[str] = ()


class Facts(Protocol):
    def contains(self, tip: str, ancestor: str) -> bool: ...

    def changes(self, old: str | None, new: str | None) -> list[Change]:
        """Between two trees or commits."""

    def entries_at(self, tree: str | None, paths: Iterable[str]) -> dict[str, TreeEntry]: ...

    def merged(
        self, versions: Mapping[str, tuple[TreeEntry, TreeEntry, TreeEntry]]
    ) -> dict[str, TreeEntry]:
        """Each is a base and two later versions. Those that conflict are left out."""

    def private(self, versions: Mapping[str, TreeEntry]) -> set[str]:
        """Those of the user's files that may not go in."""

    def withheld(self, changes: Iterable[Change]) -> dict[str, Apart]:
        """Those of the changes that may not be written to the clone."""

    def unwritten(self) -> Collection[str]:
        """The paths that the user's git leaves as they are in a checkout."""


class PathPlan(Struct, frozen=True):
    base: Version
    clone: Version
    agent: Version
    wanted: Version = None  # What both sides are to have, unless the path is kept `apart`.
    apart: Apart | None = None
    is_private: bool = False  # The clone's version may not go in.

    @property
    def is_joined(self) -> bool:
        """Whether `wanted` holds both sides' changes."""
        return self.apart not in (Apart.CONFLICT, Apart.PRIVATE, Apart.BLOCKED_IN_CLONE)


class SyncPlan(Struct, frozen=True):
    refs: refs.RefPlan
    paths: dict[str, PathPlan]
    unjudged: dict[str, Version] = {}  # The base of each path that a side could not read.

    @property
    def to_clone(self) -> list[Change]:
        due = ((path, each) for path, each in self.paths.items() if not each.apart)
        return [Change(path, p.clone, p.wanted) for path, p in due if p.clone != p.wanted]

    @property
    def to_agent(self) -> list[Change]:
        due = ((path, each) for path, each in self.paths.items() if each.is_joined)
        return [Change(path, p.agent, p.wanted) for path, p in due if p.agent != p.wanted]


def _file(version: Version) -> Version:
    """A gitlink has no file of its own. It moves with the index."""
    return None if version and version.mode == GITLINK else version


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: str, folders: Collection[str]) -> bool:
    return bool(folders) and (path in folders or any(each in folders for each in parents(path)))


def _left_behind(agreed: Refs, side: Refs, moves: refs.RefPlan, facts: Facts) -> dict[str, Version]:
    """What a side has committed or checked out, where both sides' HEAD now goes elsewhere.

    Those files changed by a move of git's, and are no edits to carry along. The exception is a
    commit of the user's that the agent's overrules, whose changes stay as uncommitted ones.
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
    """For `further`, and for each path at which a side differs from the base."""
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


def _nested(state: State, agent: Side, facts: Facts) -> set[str]:
    """The folders that the agent has made repositories. Their files are not gone, only out of sight."""
    changes = facts.changes(state.files.base, agent.files)
    links = {change.path for change in changes if change.new and change.new.mode == GITLINK}
    return links - facts.entries_at(agent.refs.commit, links).keys()


def _written_before(
    state: State, paths: Mapping[str, PathPlan], facts: Facts
) -> dict[str, Version]:
    """The versions that a sync which was cut short had carried to the other side."""
    if not state.files.is_writing:
        return {}
    both = [path for path, p in paths.items() if len({p.base, p.clone, p.agent}) == 3]
    agents = facts.entries_at(state.files.sample.tree, both)
    users = facts.entries_at(state.files.clone, both)
    arrived = {path: paths[path].clone for path in both if paths[path].clone == agents.get(path)}
    return arrived | {
        path: paths[path].agent for path in both if paths[path].agent == users.get(path)
    }


def _no_longer_ignored(state: State, paths: Mapping[str, PathPlan]) -> dict[str, Version]:
    """Old copies that a lifted rule has exposed in the clone. They are no edits of the user's."""
    old = state.rules.left_behind
    return {
        path: p.clone
        for path, p in paths.items()
        if p.clone and not p.base and p.clone.id == old.get(path)
    }


def _join(paths: Mapping[str, PathPlan], facts: Facts) -> dict[str, PathPlan]:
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
            why = Apart.BLOCKED_IN_CLONE if is_in_the_way else Apart.PRIVATE
            return structs.replace(each, apart=why, is_private=True)
        if each.clone in (each.base, each.agent):
            return structs.replace(each, wanted=each.agent)
        if each.agent == each.base:
            return structs.replace(each, wanted=each.clone)
        if path in merged:
            return structs.replace(each, wanted=merged[path])
        return structs.replace(each, apart=Apart.CONFLICT)

    return {path: decide(path, each) for path, each in paths.items()}


def _file_against_folder(paths: Mapping[str, PathPlan]) -> set[str]:
    """Where one side has made a file, and the other has files in a folder of that name."""
    stays = {
        path
        for path, each in paths.items()
        if each.wanted or (each.apart == Apart.CONFLICT and (each.clone or each.agent))
    }
    pairs = ((path, folder) for path in stays for folder in parents(path) if folder in stays)
    return {path for pair in pairs for path in pair}


def plan(state: State, host: Side, agent: Side, facts: Facts) -> SyncPlan:
    agreed = state.branches.agreed
    moves = refs.reconcile(agreed, host.refs, agent.refs, facts.contains)
    left = _left_behind(agreed, host.refs, moves, facts)
    left |= _left_behind(agreed, agent.refs, moves, facts)
    unwritten = {
        *facts.unwritten(),
        *(p for p, why in state.files.apart.items() if why == Apart.CLASH),
    }
    checked_out = _checked_out(agent.refs, moves.target, unwritten, facts)

    seen = _versions(state, host, agent, {*left, *(change.path for change in checked_out)}, facts)
    unreadable = {*host.unreadable, *agent.unreadable, *_nested(state, agent, facts)}
    unjudged = {path: seen.pop(path).base for path in list(seen) if is_within(path, unreadable)}
    bases = _written_before(state, seen, facts) | _no_longer_ignored(state, seen)
    bases |= {path: version for path, version in left.items() if path not in unwritten}
    judged = {
        path: structs.replace(each, base=bases[path]) if path in bases else each
        for path, each in seen.items()
    }
    for change in checked_out:
        if (before := judged.get(change.path)) and before.agent == _file(change.old):
            judged[change.path] = structs.replace(before, agent=_file(change.new))

    paths = {
        path: structs.replace(each, agent=seen[path].agent)
        for path, each in _join(judged, facts).items()
    }
    for path in _file_against_folder(paths):
        paths[path] = structs.replace(paths[path], apart=Apart.CONFLICT)
    for path, why in facts.withheld(SyncPlan(moves, paths).to_clone).items():
        paths[path] = structs.replace(paths[path], apart=why)
    return SyncPlan(moves, paths, unjudged)


def agreed_after(each: PathPlan, clone: Version, agent: Version) -> Version:
    """The new base of a path, given what the two sides hold once the plan has been tried.

    A side that has the wanted version has all of the other's changes, so the other's is the base.
    """
    if each.is_joined and clone == each.wanted:
        return agent
    if each.is_joined and agent == each.wanted:
        return clone
    return each.base
