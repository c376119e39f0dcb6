"""The system's files and packages: as they are now, and as the image had them."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_HERE = Path(__file__).parent
_TOP_FOLDERS = ("/usr", "/var", "/etc", "/opt", "/srv", "/home")
_NOT_KEPT = {"/opt/sandgate", "/home/agent", "/var/tmp", "/var/cache/apt", "/var/lib/apt/lists"}
_STATUS, _MARKS = Path("/var/lib/dpkg/status"), Path("/var/lib/apt/extended_states")


def _read(file: Path) -> str:
    return file.read_text(errors="replace") if file.exists() else ""


def not_kept() -> set[str]:
    """The paths that are no part of the system: mounts, downloads, and Sandgate's own."""
    rows = os.fsdecode(Path("/proc/self/mounts").read_bytes()).splitlines()
    escaped = (row.split(" ")[1] for row in rows)
    points = {re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each) for each in escaped}
    return points | _NOT_KEPT


def walk() -> Iterator[os.DirEntry[str]]:
    """Every file and folder of the system. A folder comes before what it holds."""
    left_out, folders = not_kept(), list(_TOP_FOLDERS)
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.path not in left_out:
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)


def folders() -> list[str]:
    return [*_TOP_FOLDERS, *(each.path for each in walk() if each.is_dir(follow_symlinks=False))]


def _packages_with(field: str, file: Path) -> set[str]:
    records = (record for record in _read(file).split("\n\n") if f"\n{field}" in record)
    return {name for record in records for name in re.findall(r"^Package: (\S+)", record, re.M)}


def installed() -> set[str]:
    return _packages_with("Status: install ok installed", _STATUS)


def added_packages() -> list[str]:
    """The packages that were asked for by name, and that the image lacks."""
    of_image = set(_read(_HERE / "image-packages").split())
    return sorted(installed() - of_image - _packages_with("Auto-Installed: 1", _MARKS))


def original_paths() -> set[str]:
    return set(os.fsdecode((_HERE / "image-paths").read_bytes()).split("\0"))


def identity() -> str:
    """Two images with the same identity have the same packages and users."""
    return (_HERE / "image-identity").read_text()


def describe() -> None:
    """Records what the image holds. This runs as the image's last step."""
    (_HERE / "image-paths").write_bytes(os.fsencode("\0".join(each.path for each in walk())))
    (_HERE / "image-packages").write_text("\n".join(installed()))
    described = _read(_STATUS) + _read(Path("/etc/passwd"))
    (_HERE / "image-identity").write_text(hashlib.sha256(described.encode()).hexdigest())
