"""Fills a workspace's volume. It happens only as a sandbox starts, before any command."""

from __future__ import annotations

from sandgate.base import process
from sandgate.git import lfs, objects, ref_store, refs
from sandgate.git.commands import InsideGit, Runner, as_fields
from sandgate.git.refs import Refs
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.agent_repo import INCLUDE_SYSTEM, WORK, AgentRepo
from sandgate.workspace.sync.agent_report import folders_of_members
from sandgate.workspace.sync.state import Archived, InUse, Refilling, Unfilled

_EMPTY_TREE = "chmod -R u+rwX .; find . -mindepth 1 -delete"
# Deletes what is beside the agent's tree, and passes the tests of `find` that it is given.
_CLEAR_BESIDE = """
chmod u+rwX ..
find .. -mindepth 1 -maxdepth 1 ! -name "${PWD##*/}" "$@" \\
  -exec sh -c '[ -L "$1" ] || chmod -R u+rwX "$1"; rm -rf "$1"' sh {} \\;
"""
# Deletes the tree's git dir, and the paths on stdin. The tree's other files stay. No link is
# followed.
_CLEAR_OBSOLETE = """
chmod -R u+rwX .; rm -rf .git
xargs -0r sh -c 'for path; do
  [ "$(realpath -m -- "$(dirname -- "$path")")" != "$(realpath -ms -- "$(dirname -- "$path")")" ] ||
    rm -rf -- "$path"
done' sh
"""


def _clear(repo: AgentRepo, script: str, stdin: process.Input = b"") -> None:
    """Run a script that clears the tree, and delete all beside it but the other repositories."""
    assert repo.inside
    ws = repo.ws
    spared = [word for name in folders_of_members(ws) for word in ("!", "-name", name)]
    spared += ["!", "-type", "l"] if ws.members else []
    repo.inside.shell(script if ws.lead else _CLEAR_BESIDE + script, *spared, stdin=stdin)


def delete_former_members(ws: Workspace, runner: Runner) -> None:
    """Delete the files of the members that have been removed, and the links to them."""
    present = ws.changed(members=tuple(member.slug for member in ws.read_members()))
    inside = InsideGit(runner, ws.flag)
    for name in set(folders_of_members(ws)) - set(folders_of_members(present)):
        inside.shell(_CLEAR_BESIDE, "-name", name)
        inside.shell(_CLEAR_BESIDE, "-lname", f"*/{name}")
    with ws.lock():
        ws.save(members=present.members)


def _seed(repo: AgentRepo) -> None:
    """Give the agent's tree a new git dir, with the refs and files that the host last saw there."""
    inside, git, before = repo.inside, repo.git, repo.state.branches
    assert inside
    options = ("-q", "--template=", f"--object-format={repo.ws.object_format}")
    inside.shell('git init "$@"; mkdir -p .git/hooks', *options)
    inside.run("config", *INCLUDE_SYSTEM)
    # Save the agent's stashes and other extra refs in the clone. The next sync would drop them, on
    # seeing that the new git dir lacks them.
    extras = [*before.extras.values(), *filter(None, [before.staged])]
    ref_store.keep_all(git, refs.SAVED, "agent", extras)

    present = objects.existing(git, before.agreed.tips.values())
    branches = {name: tip for name, tip in before.agreed.branches.items() if tip in present}
    agreed, sample = Refs(before.agreed.head, branches), repo.state.files.sample
    repo.state = repo.state.with_new_git_dir()
    repo.update_branches(agreed=agreed)
    repo.send_lfs(sorted(lfs.folder_of(repo.ws.paths.store).glob("??/??/*")))
    repo.give(agreed.tips | {WORK: sample.commit})
    ref_store.assign(inside, {}, branches)
    ref_store.point_head(inside, agreed)
    inside.run("read-tree", "--reset", "-u", sample.commit)
    inside.run("read-tree", "-m", agreed.commit or objects.tree_of(git, None))


def _unpack_archive(repo: AgentRepo, *, has_files: bool) -> None:
    assert repo.inside
    with repo.ws.paths.shared_archive.open("rb") as stream:
        _clear(repo, f"{_EMPTY_TREE}; tar -x --no-same-owner", stream)
    if not has_files:
        repo.inside.attempt("read-tree", "--reset", "-u", "HEAD")


def make_ready(repo: AgentRepo, *, is_empty: bool) -> None:
    """Fill the volume if it needs that, and record that it is in use.

    Files are deleted only if the volume is empty, or the host's own record says that they hold no
    new work.
    """
    assert repo.inside
    match repo.state.volume:
        case Archived(has_files=has_files):
            _unpack_archive(repo, has_files=has_files)
        case Unfilled(obsolete=None):
            _clear(repo, _EMPTY_TREE)
            _seed(repo)
        case Unfilled(obsolete=obsolete):
            _clear(repo, _CLEAR_OBSOLETE, as_fields(obsolete or ()))
            _seed(repo)
        case volume if is_empty or isinstance(volume, Refilling):
            repo.update(volume=Refilling())
            repo.save()
            repo.inside.shell(_EMPTY_TREE)
            _seed(repo)
    repo.update(volume=InUse())
    repo.save()
    repo.ws.paths.shared_archive.unlink(missing_ok=True)
