"""Turns a listing of an untrusted git dir's refs into an offer of commits for the clone. Pure."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base.filetree.git_dir import RefListing
from sandgate.git import refs
from sandgate.git.refs import Refs
from sandgate.workspace.sync.quarantine import MAX_REFS, OverLimit

UNREADABLE = "part of it cannot be read"


class Offer(Struct, frozen=True):
    """The refs that the agent's side claims to have.

    The names and ids are well formed, but the commits have not passed the quarantine.
    """

    refs: Refs
    busy: str = ""
    # The tip of the agent's branch during the operation that `busy` names, such as a rebase.
    busy_tip: str | None = None
    extras: dict[str, str] | None = None  # Stashes, worktrees and other refs that hold commits.
    damage: str = ""


def _extras(listing: RefListing, others: dict[str, str]) -> dict[str, str]:
    stashes = dict.fromkeys([others.get("refs/stash", ""), *listing.stashes])
    found = {
        name: tip
        for name, tip in others.items()
        if name != "refs/stash" and not name.startswith("refs/sandgate/")
    }
    for label, tips in (("stash@{%d}", stashes), ("worktree %d", listing.worktree_heads)):
        found |= {label % number: tip for number, tip in enumerate(filter(refs.is_id, tips))}
    return found


def from_listing(listing: RefListing, agreed: Refs) -> Offer:
    """Make an offer from a listing.

    If the git dir is damaged, a missing branch or HEAD is taken from `agreed`.
    """
    if listing.overflowed:
        raise OverLimit(f"{MAX_REFS:,} refs")
    named = {name: tip for name, tip in listing.refs.items() if refs.is_name(name)}
    others = {name: tip for name, tip in named.items() if refs.is_id(tip)}
    branches = {name: others.pop(name) for name in list(others) if name.startswith(refs.HEADS)}
    extras, head, damage = _extras(listing, others), listing.head.removeprefix("ref: "), ""
    for name in agreed.branches.keys() & named.keys() - branches.keys():
        if not named[name].startswith("ref: "):
            damage = f"{name} is not valid"
    if missing := {"objects", "refs"} - set(listing.entries):
        damage = f"it has no {min(missing)} folder"
    if not (refs.is_id(head) or (head.startswith(refs.HEADS) and refs.is_name(head))):
        head, damage = agreed.head, "it has no usable HEAD"
    if damage:
        branches = agreed.branches | branches
        if refs.is_id(listing.last_head) and listing.last_head not in branches.values():
            extras["its last HEAD"] = listing.last_head
    found = Refs(head, branches)
    busy = "" if damage else refs.operation_in_progress(listing.entries)
    busy_tip = branches.get(listing.rebasing, found.commit) if busy else None
    if busy and refs.is_id(listing.rebasing):
        busy_tip = extras["the unfinished rebase"] = listing.rebasing
    return Offer(found, busy, busy_tip, extras, damage)
