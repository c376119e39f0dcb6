"""How much of a disk must stay free, whatever an agent writes."""

from __future__ import annotations

import shutil
from pathlib import Path

_RESERVE = 1024**3
_SHARE_OF_A_SMALL_DISK = 10  # On a small disk, the reserve is a tenth of the disk.
# A write up to this size may use the reserve, so that editing still works on a nearly full disk.
_SMALL_WRITE = 1024**2


def reserve(total: int) -> int:
    return min(_RESERVE, total // _SHARE_OF_A_SMALL_DISK)


def has_room(folder: Path, needed: int) -> bool:
    total, _, free = shutil.disk_usage(folder)
    return free - needed >= (reserve(total) if needed > _SMALL_WRITE else 0)


def is_full(folder: Path) -> bool:
    return not has_room(folder, _SMALL_WRITE)
