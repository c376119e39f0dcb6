"""Fills a mirrored workspace's volume. It happens only as a sandbox starts, before any command."""

from __future__ import annotations

import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from sandgate.errors import SandgateError
from sandgate.git import lfs, objects, ref_store, refs
from sandgate.git.commands import Runner, as_fields
from sandgate.git.refs import Refs
from sandgate.survey import tree
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import restart
from sandgate.workspace.sync.agent_repo import INCLUDE_SYSTEM
from sandgate.workspace.sync.agent_report import MIRRORED_GIT_DIR
from sandgate.workspace.sync.mirror import WORK
from sandgate.workspace.sync.mirrored import MirroredRepo
from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.untrusted import open_up, remove_tree

_EMPTY_TREE = "chmod -R u+rwX .; find . -mindepth 1 -delete"
_EMPTY_VOLUME = 'chmod -R u+rwX ..; find .. -mindepth 1 ! -path "../${PWD##*/}" -delete'


# Leaves the tree's files, but for its git dir and the paths on stdin. No link is followed.
_CLEAR_OBSOLETE = """
chmod -R u+rwX ..; find .. -mindepth 1 -maxdepth 1 ! -name "${PWD##*/}" -exec rm -rf {} +; rm -rf .git
xargs -0r sh -c 'for path; do
  [ "$(realpath -m -- "$(dirname -- "$path")")" != "$(realpath -ms -- "$(dirname -- "$path")")" ] ||
    rm -rf -- "$path"
done' sh
"""


def disposable(ws: Workspace) -> list[str]:
    """What a start may delete from the volume. Old samples are needed only to undo a sending."""
    return [] if ws.paths.sending_journal.exists() else [MIRRORED_GIT_DIR]


def _seed(repo: MirroredRepo) -> None:
    """Give an empty tree the refs and files that the host last saw there."""
    inside, state, git = repo.inside, repo.state, repo.git
    assert inside and state.work
    repo.ws.paths.sending_journal.unlink(missing_ok=True)
    options = ("-q", "--template=", f"--object-format={repo.ws.object_format}")
    inside.shell('git init "$@"; mkdir -p .git/hooks', *options)
    inside.run("config", *INCLUDE_SYSTEM)
    # These refs would go once the new git dir was seen to lack them.
    extras = [*state.extras.values(), *filter(None, [state.staged])]
    ref_store.keep_all(git, refs.SAVED, "agent", extras)
    state.forget_agent()
    present = objects.existing(git, state.agreed.tips.values())
    branches = {name: tip for name, tip in state.agreed.branches.items() if tip in present}
    state.agreed = Refs(state.agreed.head, branches)
    repo.give(state.agreed.tips | {WORK: state.work})
    repo.deliver_lfs(sorted(lfs.folder_of(git.git_dir).glob("??/??/*")))
    ref_store.assign(inside, {}, branches)
    ref_store.point_head(inside, state.agreed)
    inside.run("read-tree", "--reset", "-u", state.work)
    inside.run("read-tree", "-m", state.agreed.commit or objects.tree_of(git, None))


def _fill(repo: MirroredRepo, *, empty: bool) -> None:
    """Files are deleted only on the host's own record that no command has had them since."""
    inside, state = repo.inside, repo.state
    assert inside and state.work
    if state.stale and state.obsolete is not None:
        inside.shell(_CLEAR_OBSOLETE, stdin=as_fields(state.obsolete))
    elif state.stale or state.seeding:
        inside.shell(_EMPTY_VOLUME if state.stale else _EMPTY_TREE)
    elif not empty:
        # Format 1 marked a filled volume from inside. Without the mark, it may be half filled.
        marked = ["test", "-e", ".git/sandgate-ready"]
        if state.surveyed is None and inside.runner.run(marked).code:
            ref_store.keep(repo.git, refs.SAVED, "files", state.work)
        return
    state.seeding = True
    state.save()
    _seed(repo)
    state.stale, state.seeding, state.surveyed = False, False, False
    state.obsolete = None
    state.save()


def _pack_shared_side(ws: Workspace, stream: IO[bytes]) -> None:
    def for_git_dir(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        borrowed = member.name == ".git/objects/info/alternates"
        return None if borrowed or member.isfifo() or member.name.endswith(".lock") else member

    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in os.listdir(ws.clone):
            if name != ".git":
                archive.add(ws.clone / name, name)
        archive.add(ws.paths.agent_git, ".git", filter=for_git_dir)
        for folder in ("objects/pack", "lfs"):  # What the agent's git dir borrowed from the store.
            if (ws.paths.store / folder).exists():
                archive.add(ws.paths.store / folder, f".git/{folder}")


def _nested_parts(repo: MirroredRepo) -> list[str]:
    """What nested repositories have in the clone, apart from files that the project tracks."""
    tracked = [Path(path) for path in repo.git.fields("ls-files", "-z")]
    folders = {str(parent) for path in tracked for parent in path.parents}
    nested = tree.repositories(str(repo.ws.clone), everywhere=True)
    return [f"{folder}/.git" if folder in folders else folder for folder in nested]


def _move_in(ws: Workspace, runner: Runner) -> None:
    """Turn a shared workspace into a mirrored one, with every file and the agent's own git dir.

    `runner` is a sandbox that has the volume. Until the form is saved, nothing else has changed.
    """
    with suppress(SandgateError):  # The agent's git dir goes over as it is, synced or not.
        sync(ws, None)
    repo = MirroredRepo(ws, runner)
    inside, state = repo.inside, repo.state
    assert inside
    for folder in (ws.clone, ws.paths.agent_git):
        open_up(folder)
    with tempfile.TemporaryFile(dir=ws.paths.host) as stream:
        _pack_shared_side(ws, stream)
        stream.seek(0)
        inside.shell(f"{_EMPTY_VOLUME}; tar -x --no-same-owner", stdin=stream)
    if state.stale:  # A reset while it was stopped has yet to reach the agent's index.
        inside.attempt("read-tree", "--reset", "-i", "HEAD")
    state.stale, state.surveyed, state.unsynced = False, False, True
    if "clone" in state.filled:
        state.filled["agent"] = state.filled["clone"]
    repo.mirror.start_from_clone(repo.git.resolve("HEAD"))
    ws.save(form="mirrored")
    restart.set_aside(ws, _nested_parts(repo))
    remove_tree(ws.paths.agent_git)


def make_ready(ws: Workspace, runner: Runner, *, empty: bool) -> None:
    """`ws` is mirrored. If its stored record is still shared, this is the start that moves it."""
    if ws.reread().form == "shared":
        _move_in(ws, runner)
    else:
        _fill(MirroredRepo(ws, runner), empty=empty)
