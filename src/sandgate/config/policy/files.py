"""Finds and reads the policy files. One that cannot be read is an error, never an absent policy."""

from __future__ import annotations

import os
from pathlib import Path

from sandgate.base.errors import PolicyRefusal, UsageError
from sandgate.base.paths import POLICY_VARIABLE, SYSTEM_POLICY, named_policy
from sandgate.config.document import read_bounded
from sandgate.config.globs import is_exception
from sandgate.config.reader import read_policy
from sandgate.config.schema import Ceiling


def places() -> list[Path]:
    """Each path at which a policy may be."""
    named = named_policy()
    return [SYSTEM_POLICY, SYSTEM_POLICY.with_suffix(".yml"), *([named] if named else [])]


def _is_there(path: Path) -> bool:
    """True for a broken link too, and for a path in a folder that this user may not enter."""
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def _read(path: Path) -> Ceiling:
    try:
        ceiling = read_policy(path, read_bounded(path))
    except UsageError as error:
        hint = error.hint if os.path.isfile(path) else "no sandbox starts until it can be read"
        raise PolicyRefusal(f"the policy cannot be used: {error.cause}", hint) from None
    if any(map(is_exception, ceiling.values.hide)):
        raise PolicyRefusal(
            f"the policy cannot be used: {ceiling.written['hide']}: hide has an exception",
            "remove what starts with `!`, since a policy can only narrow",
        )
    return ceiling


def read_all() -> tuple[Ceiling, ...]:
    named = named_policy()
    if named and not _is_there(named):
        raise PolicyRefusal(
            f"the policy {named} does not exist", f"put it there, or correct {POLICY_VARIABLE}"
        )
    return tuple(_read(path) for path in dict.fromkeys(places()) if _is_there(path))
