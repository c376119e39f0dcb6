"""The files that run inside a sandbox, which ship with Sandgate."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_IN_WHEEL = _PACKAGE / "container"
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent.parent / "container"
# The files of `container/image` that are copied into the base image.
_BASE_FILES = ("debian.sh", "foreign.sh", "apt.sh", "mirrors.sh", "protect.sh", "confine.c")
# `verify` sends these on stdin, so no image has them.
_PROBES = ("probe.py", "engine_probe.py", "acp_probe.py")


def read(name: str) -> bytes:
    """`name` is a path below `container`."""
    return (_FOLDER / name).read_bytes()


def _files_in(folder: Path, prefix: str = "") -> dict[str, bytes]:
    files = (file for file in folder.iterdir() if file.is_file() and file.name[0] != ".")
    return {prefix + file.name: file.read_bytes() for file in files}


def of_base() -> dict[str, bytes]:
    """The files that the base image gets, by their paths below PROGRAMS.

    A change to any of them rebuilds the base and every add-on.
    """
    scripts = {name: read(f"image/{name}") for name in _BASE_FILES}
    return scripts | _files_in(_FOLDER / "image/installer", "installer/")


def of_profiles() -> dict[str, bytes]:
    """The keeper's and the follower's files, by their paths below PROGRAMS."""
    return _files_in(_FOLDER / "commands/profiles", "profiles/")


def programs() -> dict[str, bytes]:
    """What a project's layer adds, by their paths below PROGRAMS."""
    commands = _files_in(_FOLDER / "commands")
    return {
        **{name: content for name, content in commands.items() if name not in _PROBES},
        **{name: read(f"image/{name}") for name in ("finish.sh", "hand_over.sh")},
        **_files_in(_FOLDER / "commands/system", "system/"),
        **of_profiles(),
        **_files_in(_FOLDER / "relay", "relay/"),
        **_files_in(_PACKAGE / "base/filetree", "sandgate/base/filetree/"),
    }


def of_engine() -> dict[str, bytes]:
    own = _files_in(_FOLDER / "engine", "engine/")
    return own | {
        "engine/java_store.py": read("commands/java_store.py"),
        "engine/relay/dns.py": read("relay/dns.py"),
    }
