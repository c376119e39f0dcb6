"""Takes over a plain `git clone` that an agent has worked in, trusting nothing in its .git."""

from __future__ import annotations

import os
import shutil
import stat
from pathlib import Path

from sandgate.base.errors import SandgateError
from sandgate.base.filetree import git_dir
from sandgate.base.filetree.folder import Folder
from sandgate.base.report import Reporter
from sandgate.git import index, objects, ref_store, refs
from sandgate.git.refs import Refs
from sandgate.workspace.lifecycle.make_safe import make_safe
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.clone_files import CloneFiles
from sandgate.workspace.sync.offer import from_listing


def populate_from(source: Path, reporter: Reporter, repo: AgentRepo) -> str:
    """Fill a new clone with the branches, stashes and files of `source`, which is only read.

    Returns the tree of the files.
    """
    foreign = Folder(source / ".git")
    offer = from_listing(git_dir.read(foreign), Refs("", {}))
    if (source / ".git").is_symlink() or offer.damage:
        raise SandgateError(f"{source} is not a plain git clone", "give the folder that holds .git")
    if offer.busy:
        raise SandgateError(f"{source} is in the middle of a {offer.busy}", "finish it first")
    git, (host, one_way) = repo.git, ref_store.read(repo.git)
    repo.store(host.tips | one_way)
    extras = {n: t for n, t in (offer.extras or {}).items() if not n.startswith("refs/remotes/")}
    extras = {name: tip for name, tip in extras.items() if one_way.get(name) != tip}
    refused = repo.take_from(foreign, offer.refs.tips | extras)
    if lost := {name: why for name, why in refused.items() if not name.startswith("refs/tags/")}:
        name, why = next(iter(lost.items()))
        raise SandgateError(f"cannot take {name} from {source}: {why}", "repair or delete it there")
    taken = [tip for name, tip in extras.items() if name not in refused]
    ref_store.keep_all(git, refs.SAVED, "adopted", taken)
    ref_store.assign(git, host.branches, offer.refs.branches)
    ref_store.point_head(git, Refs(offer.refs.head, {}))

    def skipped(folder: str, names: list[str]) -> list[str]:
        modes = {name: os.lstat(os.path.join(folder, name)).st_mode for name in names}
        ordinary = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        special = [name for name, mode in modes.items() if stat.S_IFMT(mode) not in ordinary]
        return special + [n for n in names if folder == str(source) and index.fold(n) == ".git"]

    try:
        shutil.copytree(source, repo.ws.clone, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    except shutil.Error as error:
        raise SandgateError(f"cannot copy {source}: {error.args[0][0][2]}") from None
    with index.editing(git) as draft:
        draft.run("read-tree", "--reset", "-i", offer.refs.commit or objects.tree_of(git, None))
    clone = CloneFiles(git)
    files = clone.snapshot(objects.tree_of(git, offer.refs.commit))
    repo.update_files(base=files)
    make_safe(repo, reporter, with_ignored=True)
    return files
