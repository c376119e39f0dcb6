"""Fills a mirrored workspace's volume. It happens only as a sandbox starts, before any command."""

from __future__ import annotations

import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from sandgate.errors import SandgateError
from sandgate.survey import tree
from sandgate.workspace import lfs, moves, objects, refs, restart
from sandgate.workspace.agent_report import MIRRORED_GIT_DIR
from sandgate.workspace.git import Runner
from sandgate.workspace.mirror import WORK
from sandgate.workspace.mirrored import SENDING, Mirrored
from sandgate.workspace.model import Workspace
from sandgate.workspace.refs import Refs
from sandgate.workspace.side import INCLUDE_SYSTEM
from sandgate.workspace.sync import sync
from sandgate.workspace.untrusted import open_up, remove_tree

_EMPTY_TREE = "chmod -R u+rwX .; find . -mindepth 1 -delete"
_EMPTY_VOLUME = 'chmod -R u+rwX ..; find .. -mindepth 1 ! -path "../${PWD##*/}" -delete'


def disposable(ws: Workspace) -> list[str]:
    """What a start may delete from the volume. Old samples are needed only to undo a sending."""
    return [] if (ws.host / SENDING).exists() else [MIRRORED_GIT_DIR]


def _seed(side: Mirrored) -> None:
    """Give an empty tree the refs and files that the host last saw there."""
    inside, state, git = side.inside, side.state, side.git
    assert inside and state.work
    (side.ws.host / SENDING).unlink(missing_ok=True)
    options = ("-q", "--template=", f"--object-format={side.ws.object_format}")
    inside.shell('git init "$@"; mkdir -p .git/hooks', *options)
    inside.run("config", *INCLUDE_SYSTEM)
    # These refs would go once the new git dir was seen to lack them.
    for tip in {*state.extras.values(), *filter(None, [state.staged])}:
        moves.keep(git, refs.SAVED, "agent", tip)
    state.forget_agent()
    present = objects.existing(git, state.agreed.tips.values())
    branches = {name: tip for name, tip in state.agreed.branches.items() if tip in present}
    state.agreed = Refs(state.agreed.head, branches)
    side.give(state.agreed.tips | {WORK: state.work})
    side.deliver_lfs(sorted(lfs.folder_of(git.git_dir).glob("??/??/*")))
    moves.assign(inside, {}, branches)
    moves.point_head(inside, state.agreed)
    inside.run("read-tree", "--reset", "-u", state.work)
    inside.run("read-tree", "-m", state.agreed.commit or objects.tree_of(git, None))


def _fill(side: Mirrored, *, empty: bool) -> None:
    """Files are deleted only on the host's own record that no command has had them since."""
    inside, state = side.inside, side.state
    assert inside and state.work
    if state.stale or state.seeding:
        inside.shell(_EMPTY_VOLUME if state.stale else _EMPTY_TREE)
    elif not empty:
        # Format 1 marked a filled volume from inside. Without the mark, it may be half filled.
        marked = ["test", "-e", ".git/sandgate-ready"]
        if state.surveyed is None and inside.runner.run(marked).code:
            moves.keep(side.git, refs.SAVED, "files", state.work)
        return
    state.seeding = True
    state.save()
    _seed(side)
    state.stale, state.seeding, state.surveyed = False, False, False
    state.save()


def _pack_shared_side(ws: Workspace, stream: IO[bytes]) -> None:
    def for_git_dir(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        borrowed = member.name == ".git/objects/info/alternates"
        return None if borrowed or member.isfifo() or member.name.endswith(".lock") else member

    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in os.listdir(ws.clone):
            if name != ".git":
                archive.add(ws.clone / name, name)
        archive.add(ws.agent_git, ".git", filter=for_git_dir)
        for folder in ("objects/pack", "lfs"):  # What the agent's git dir borrowed from the store.
            if (ws.store / folder).exists():
                archive.add(ws.store / folder, f".git/{folder}")


def _nested_parts(side: Mirrored) -> list[str]:
    """What nested repositories have in the clone, apart from files that the project tracks."""
    tracked = [Path(path) for path in side.git.fields("ls-files", "-z")]
    folders = {str(parent) for path in tracked for parent in path.parents}
    nested = tree.repositories(str(side.ws.clone), everywhere=True)
    return [f"{folder}/.git" if folder in folders else folder for folder in nested]


def _move_in(ws: Workspace, runner: Runner) -> None:
    """Turn a shared workspace into a mirrored one, with every file and the agent's own git dir.

    `runner` is a sandbox that has the volume. Until the form is saved, nothing else has changed.
    """
    with suppress(SandgateError):  # The agent's git dir goes over as it is, synced or not.
        sync(ws, None)
    side = Mirrored(ws, runner)
    inside, state = side.inside, side.state
    assert inside
    for folder in (ws.clone, ws.agent_git):
        open_up(folder)
    with tempfile.TemporaryFile(dir=ws.host) as stream:
        _pack_shared_side(ws, stream)
        stream.seek(0)
        inside.shell(f"{_EMPTY_VOLUME}; tar -x --no-same-owner", stdin=stream)
    if state.stale:  # A reset while it was stopped has yet to reach the agent's index.
        inside.attempt("read-tree", "--reset", "-i", "HEAD")
    state.stale, state.surveyed, state.unsynced = False, False, True
    if "clone" in state.filled:
        state.filled["agent"] = state.filled["clone"]
    side.mirror.start_from_clone(side.git.resolve("HEAD"))
    ws.save(form="mirrored")
    restart.set_aside(ws, _nested_parts(side))
    remove_tree(ws.agent_git)


def make_ready(ws: Workspace, runner: Runner, *, empty: bool) -> None:
    """`ws` is mirrored. If its stored record is still shared, this is the start that moves it."""
    if ws.reread().form == "shared":
        _move_in(ws, runner)
    else:
        _fill(Mirrored(ws, runner), empty=empty)
