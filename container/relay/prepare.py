"""Makes the sandbox fit to enter, whatever the last agent or a crash did to it.

It runs before any command, so nothing else is using these files.
"""

import errno
import os
import stat
import time
from collections.abc import Callable

FILES = "/run/sandgate"
_AGENT_VOLUME = "/agent"


def write_file(name: str, content: str) -> None:
    with open(name, "wb") as file:
        file.write(os.fsencode(content))


def _is_folder(name: str) -> bool:
    return os.path.isdir(name) and not os.path.islink(name)


def _move_aside(name: str) -> str:
    os.rename(name, kept := f"{name}.{int(time.time() * 1000)}")
    return kept


def _remove(name: str) -> None:
    if _is_folder(name):
        for inner in os.listdir(name):
            _remove(f"{name}/{inner}")
        os.rmdir(name)
    elif os.path.lexists(name):
        os.unlink(name)


def _restore_permissions(folder: str) -> None:
    if _is_folder(folder) and (mode := os.stat(folder).st_mode) & 0o700 != 0o700:
        os.chmod(folder, mode | 0o700)


def _make_folder(folder: str) -> None:
    if os.path.lexists(folder) and not _is_folder(folder):
        _move_aside(folder)
    os.makedirs(folder, exist_ok=True)
    _restore_permissions(folder)


def _remove_locks_and_pipes(folder: str) -> None:
    """Removes lock files and named pipes from a git dir.

    A lock that no process holds would make git fail every time, and a pipe would make it wait for
    ever.
    """
    if not _is_folder(folder):
        return
    _restore_permissions(folder)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            if entry.name not in ("objects", "lfs"):
                _remove_locks_and_pipes(entry.path)
        elif entry.name.endswith(".lock") or stat.S_ISFIFO(os.lstat(entry.path).st_mode):
            os.unlink(entry.path)


def _holds_only_links(name: str) -> bool:
    """Whether a path holds nothing but links into FILES.

    Sandgate made such a folder itself, for its links to an agent's files, so it is safe to remove.
    """
    if _is_folder(name):
        return all(_holds_only_links(f"{name}/{inner}") for inner in os.listdir(name))
    return os.path.islink(name) and os.readlink(name).startswith(f"{FILES}/")


def _link(name: str, target: str) -> None:
    os.makedirs(os.path.dirname(name), exist_ok=True)
    os.symlink(target, name)


def _merge(folder: str, target: str) -> None:
    """Moves what the target lacks into it, and drops what it has already. The rest stays.

    An agent that ran through `exec` has its settings in the home, since its volume was not mounted.
    """
    import filecmp
    import shutil

    for name in os.listdir(folder):
        ours, theirs = f"{folder}/{name}", f"{target}/{name}"
        if _holds_only_links(ours):
            continue
        if not os.path.lexists(theirs):
            shutil.move(ours, theirs)
        elif _is_folder(ours) and _is_folder(theirs):
            _merge(ours, theirs)
        elif os.path.isfile(ours) and os.path.isfile(theirs) and filecmp.cmp(ours, theirs, False):
            os.unlink(ours)


def _link_folder(name: str, target: str | None) -> None:
    """Makes `name` a link to the folder `target`, or removes the link if there is no target.

    The agent's config folders and the user's mounts appear in the home as links. If they were
    mounted there, their parent folders would belong to root.
    """
    if os.path.islink(name):
        os.unlink(name)
    if not target:
        return
    if not os.path.exists(target):
        os.makedirs(target, exist_ok=True)
    if target.startswith(_AGENT_VOLUME) and _is_folder(name) and not _holds_only_links(name):
        _merge(name, target)
    kept = None
    if _holds_only_links(name):
        _remove(name)
    elif os.path.lexists(name):
        kept = _move_aside(name)
    _link(name, target)
    if kept:
        raise OSError(f"{name} was in use, so what differs there is now in {kept}")


def _link_file(name: str, target: str | None) -> None:
    """Makes `name` a link to the file `target`, or removes the link if there is no target.

    A real file of that name is the user's, and stays.
    """
    if os.path.islink(name):
        if os.readlink(name) == target:  # Another sandbox may be reading through the link.
            return
        os.unlink(name)
    if target:
        _link(name, target)


def _is_writable(folder: str) -> bool:
    """Tests by making a folder, since a volume need not enforce the owner and mode it reports."""
    trial = f"{folder}/.sandgate-{os.urandom(4).hex()}"
    try:
        os.mkdir(trial)
        os.rmdir(trial)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS)
    return True


def prepare(
    *,
    workspace: str,
    volumes: list[str],
    disposable: list[str],
    folder_links: dict[str, str | None],
    file_links: dict[str, str | None],
    seeds: dict[str, str],
    seed_links: dict[str, str],
) -> dict[str, object]:
    problems: list[str] = []

    def attempt(step: Callable[..., None], *values: object) -> None:
        try:
            step(*values)
        except (OSError, RecursionError) as error:
            problems.append(str(error))

    git_dir = f"{workspace}/.git"
    for folder in volumes:
        attempt(_restore_permissions, folder)
    if unwritable := [folder for folder in volumes if not _is_writable(folder)]:
        return {"unwritable": unwritable}
    for folder in disposable:
        attempt(_remove, folder)
    _make_folder(workspace)
    attempt(_link_file, f"{FILES}/certificates.crt", "/opt/sandgate/certificates.crt")
    attempt(_remove_locks_and_pipes, git_dir)
    for link in folder_links.items():
        attempt(_link_folder, *link)
    for link in file_links.items():
        attempt(_link_file, *link)
    for step, given in ((write_file, seeds), (_link_file, seed_links)):
        for name, value in given.items():
            if not os.path.exists(name):
                attempt(step, name, value)
    return {"empty": not os.listdir(workspace), "problems": problems[:3]}
