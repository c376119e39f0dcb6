"""Chooses among the versions that a registry has. Pure."""

import re
from collections.abc import Iterable, Sequence

Version = tuple[int, ...]


def releases(names: Iterable[str]) -> dict[Version, str]:
    """Previews are left out."""
    plain = (name for name in names if re.fullmatch(r"\d+(\.\d+)*", name))
    return {tuple(map(int, name.split("."))): name for name in plain}


def is_within(version: Version, least: Sequence[int], below: Sequence[int]) -> bool:
    """An empty bound is no bound."""
    padded = (*version, 0, 0, 0)
    return tuple(least) <= padded and (not below or padded < tuple(below))


def nearest(available: Iterable[Version], least: Sequence[int], below: Sequence[int]) -> Version:
    """The newest within the bounds. Failing that, the next series up, or else the newest."""
    versions = sorted(available)
    within = [version for version in versions if is_within(version, least, below)]
    if within:
        return within[-1]
    wanted = tuple(least or below)
    for shared in reversed(range(len(wanted))):
        family = [version for version in versions if version[:shared] == wanted[:shared]]
        above = [version for version in family if version > wanted]
        if above:
            return [v for v in above if v[: shared + 1] == above[0][: shared + 1]][-1]
        if family:
            return family[-1]
    raise ValueError("there is no version to choose from")
