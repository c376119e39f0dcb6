"""The files that run inside a sandbox, which ship with Sandgate."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_IN_WHEEL = _PACKAGE / "container"
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent.parent / "container"
_RUNTIME = (
    *("confine.c", "relay.js", "prepare.js", "yamux.js", "run.py", "agent_side.py", "facts.py"),
    *("finish.sh", "detached.sh", "quiet_proxy.js", "shell.rc", "tmux.conf"),
)


def read(name: str) -> bytes:
    return (_FOLDER / name).read_bytes()


def programs() -> dict[str, bytes]:
    """By their paths below PROGRAMS."""
    files = {name: read(name) for name in _RUNTIME}
    for module in (_PACKAGE / "survey").glob("*.py"):
        files[f"sandgate/survey/{module.name}"] = module.read_bytes()
    return files
