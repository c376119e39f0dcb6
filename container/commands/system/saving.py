"""Saves the changes to the system in the workspace's home, and puts them back at the next start.

They are one tar archive, whose first member is a `Manifest` as JSON. A system that no longer works
is not saved, and an archive that would wreck the system is taken back and set aside.
"""

import json
import os
import stat
import subprocess
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from system import image, pretence
from system.pretence import STATE

ARCHIVE = Path("/home/agent/.local/state/sandgate/system.tar")
_SET_ASIDE = ARCHIVE.with_name("system.earlier.tar")
_FORMAT = 1
_STARTED = Path("/run/sandgate/.started")  # The relay makes it, before any command runs.
_RESTORED = STATE / "is-restored"
# The archive holds all that had changed when this file was written. The file lists what was gone.
_SAVED = STATE / "saved"
_MANIFEST = STATE / "manifest.json"
_PACKAGES = STATE / "packages"  # The supervisor reads it, for the summary of a run.
_BACKUP = ".sandgate-before"
# No package owns these, so what they hold fits another image too.
_LOCAL_FOLDERS = ("/usr/local/", "/opt/", "/srv/", "/home/")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/own/bin"
_HEALTH_CHECK = "/usr/bin/env /bin/sh -c 'cat /dev/null && git --version && node --version'"


class Manifest(TypedDict):
    format: int
    image: str
    changed: list[str]
    removed: list[str]
    packages: list[str]


def packages_stamp() -> int:
    with suppress(OSError):
        return os.stat("/var/lib/dpkg/status").st_ctime_ns
    return 0


def _works() -> bool:
    """Whether a shell, git and an agent could start."""
    variables = {"PATH": _PATH.replace("/own/bin", "/opt/sandgate/runtime/bin")}
    with suppress(OSError, subprocess.TimeoutExpired):
        argv, nowhere = ["/bin/bash", "-c", _HEALTH_CHECK], subprocess.DEVNULL
        done = subprocess.run(argv, env=variables, stdin=nowhere, capture_output=True, timeout=60)
        return not done.returncode and b"git version" in done.stdout
    return False


def _tar(*options: str, paths: list[str]) -> str:
    """Runs tar on exactly these paths, with their pretended owners. Returns why it failed, or ""."""
    argv = ["tar", *options, "-C/", "--numeric-owner", "--no-recursion", "--null", "-T-"]
    names = os.fsencode("\0".join(path.lstrip("/") for path in paths))
    variables = {"PATH": _PATH, **pretence.variables()}
    done = subprocess.run(argv, input=names, env=variables, capture_output=True)
    # tar exits with 1 if a file changed while it was read, as a server's log does.
    return (
        done.stderr.decode(errors="replace").strip()[-200:] if done.returncode not in (0, 1) else ""
    )


def _changes() -> tuple[dict[str, int], list[str]]:
    """The paths that are new or changed, each with the time of its change, and those removed."""
    original, started = image.original_paths(), _STARTED.stat().st_ctime_ns
    changed, present = {}, {"/"}
    for entry in image.walk():
        present.add(entry.path)
        with suppress(FileNotFoundError):
            found = entry.stat(follow_symlinks=False)
            # `sudo` changes the mode of every folder, which is no change worth keeping.
            is_old_folder = stat.S_ISDIR(found.st_mode) and entry.path in original
            if found.st_ctime_ns >= started and not is_old_folder:
                changed[entry.path] = found.st_ctime_ns
    # A path may be missing only because a mount covers it, or because its folder is closed.
    covered = tuple(f"{path}/" for path in image.not_kept() - {"/"})
    missing = (path for path in original - present if not f"{path}/".startswith(covered))
    return changed, sorted(filter(_is_gone, missing))


def _is_gone(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _note_saved(removed: list[str], moment: int) -> None:
    _SAVED.write_text(json.dumps(removed))
    os.utime(_SAVED, ns=(moment, moment))


def _now() -> int:
    """A moment after every change so far, by the coarse clock that stamps files."""
    time.sleep(0.02)
    (STATE / "clock").touch()
    return (STATE / "clock").stat().st_ctime_ns


def _write_archive(manifest: Manifest) -> str:
    _MANIFEST.write_text(json.dumps(manifest))
    ARCHIVE.parent.mkdir(parents=True, exist_ok=True)
    draft, paths = ARCHIVE.with_suffix(".draft"), [str(_MANIFEST), *manifest["changed"]]
    problem = _tar("-cf", str(draft), "--ignore-failed-read", paths=paths)
    if problem:
        draft.unlink(missing_ok=True)
        return problem
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(ARCHIVE)
    return ""


def save() -> list[str]:
    """Returns what the user should know."""
    with pretence.locked("archive"):
        if ARCHIVE.exists() and not _RESTORED.exists():  # This system lacks the earlier changes.
            return []
        _RESTORED.touch()
        moment, (changed, removed) = _now(), _changes()
        packages = image.added_packages()
        _PACKAGES.write_text(" ".join(packages))
        was_saved = _SAVED.exists() and json.loads(_SAVED.read_text()) == removed
        is_current = was_saved and max(changed.values(), default=0) < _SAVED.stat().st_mtime_ns
        if is_current or not (changed or removed or ARCHIVE.exists()):
            return []
        if not _works():
            return [
                "the sandbox's system is broken, so the next start goes back to how it last worked"
            ]
        manifest = Manifest(
            format=_FORMAT,
            image=image.identity(),
            changed=list(changed),
            removed=removed,
            packages=packages,
        )
        try:
            problem = _write_archive(manifest)
        except OSError as error:
            problem = str(error)
        if problem:
            return [f"the latest changes to the sandbox's system were not saved: {problem}"]
        _note_saved(removed, moment)
    return []


def _read_manifest() -> Manifest:
    with tarfile.open(ARCHIVE, "r:") as archive:
        first = archive.next()
        file = archive.extractfile(first) if first else None
        found = json.load(file) if file else {}
    if found["format"] != _FORMAT:
        raise ValueError("it is from a later version of Sandgate")
    changed, removed, packages = (
        list(map(str, found[key])) for key in ("changed", "removed", "packages")
    )
    return Manifest(
        format=_FORMAT, image=found["image"], changed=changed, removed=removed, packages=packages
    )


def _delete(paths: list[str]) -> None:
    """Deletes files, and folders that are then empty."""
    for path in sorted(paths, reverse=True):
        with suppress(OSError):
            os.rmdir(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)


def _unpack(changed: list[str], removed: list[str]) -> str:
    """Applies the changes, or takes them all back and says why."""
    paths = [*changed, *removed]
    pretence.open_folders({os.path.dirname(path) for path in paths})
    new = [path for path in changed if not os.path.lexists(path)]
    options = ("-xpf", str(ARCHIVE), "--backup=simple", f"--suffix={_BACKUP}")
    problem = _tar(*options, paths=changed) if changed else ""
    for path in removed:
        if os.path.islink(path) or not os.path.isdir(path):
            with suppress(OSError):
                os.rename(path, path + _BACKUP)
    problem = problem or ("" if _works() else "no shell, git or Node could start with them")
    if not problem:
        _delete([*(path + _BACKUP for path in paths), *removed])
        return ""
    _delete(new)
    for path in paths:
        with suppress(OSError):
            os.replace(path + _BACKUP, path)
    return problem


def _install_again(packages: list[str]) -> list[str]:
    """Installs the packages on a new image, where their old files might not fit."""
    missing = sorted(set(packages) - image.installed())
    if not missing:
        return []
    pretence.open_system()
    variables = {"DEBIAN_FRONTEND": "noninteractive", **os.environ, **pretence.variables()}
    variables |= {"SUDO_UID": str(os.getuid()), "PATH": _PATH}
    argv = ["apt-get", "install", "-qqy", "--", *missing]
    if subprocess.run(
        argv, env=variables, stdin=subprocess.DEVNULL, capture_output=True
    ).returncode:
        return [f"these packages could not be installed on the new image: {' '.join(missing)}"]
    return []


def _apply(manifest: Manifest) -> list[str]:
    if manifest["image"] == image.identity():
        problem = _unpack(manifest["changed"], manifest["removed"])
        if problem:
            raise ValueError(problem)
        _note_saved(manifest["removed"], _now())
        return []
    problems = _install_again(manifest["packages"])
    problem = _unpack([path for path in manifest["changed"] if path.startswith(_LOCAL_FOLDERS)], [])
    if problem:
        raise ValueError(problem)
    os.link(ARCHIVE, draft := ARCHIVE.with_suffix(f".{os.getpid()}"))
    draft.replace(_SET_ASIDE)
    return [
        *problems,
        "the image has changed, so the workspace's own packages were installed afresh; any changes"
        f" to their settings and data are only in {_SET_ASIDE}, inside",
    ]


def restore() -> list[str]:
    """Does nothing after the first call in a sandbox. Returns what the user should know."""
    with pretence.locked("archive"):
        if _RESTORED.exists():
            return []
        problems = []
        try:
            problems = _apply(_read_manifest()) if ARCHIVE.exists() else []
        except (OSError, ValueError, LookupError, TypeError, tarfile.TarError) as error:
            with suppress(OSError):
                ARCHIVE.replace(_SET_ASIDE)
            problems = [
                f"the saved changes to the sandbox's system were set aside, as {_SET_ASIDE}: {error}"
            ]
        _RESTORED.touch()
        _PACKAGES.write_text(" ".join(image.added_packages()))
        return problems
