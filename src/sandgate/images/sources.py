"""The files that run inside a sandbox, which ship with Sandgate."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_IN_WHEEL = _PACKAGE / "container"
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent.parent / "container"
_RUNTIME = (
    *("agent_side.py", "sampling.py", "finish.sh"),
    *("detached.sh", "quiet_proxy.js", "shell.rc", "tmux.conf", "connect.sh"),
    *("agent.sh", "fetch_agent.py", "request_access.py", "trust.py", "java_store.py"),
    *("report.py", "conversation.py", "pod.py", "changes.py", "unpack.py"),
)
_OF_BASE = ("debian.sh", "foreign.sh", "apt.sh", "mirrors.sh", "confine.c")


def read(name: str) -> bytes:
    return (_FOLDER / name).read_bytes()


def of_base() -> dict[str, bytes]:
    """By their paths below PROGRAMS. A change to one rebuilds the base and every add-on."""
    installer = (f"installer/{file.name}" for file in (_FOLDER / "installer").glob("*.py"))
    return {name: read(name) for name in (*_OF_BASE, *installer)}


def of_profiles() -> dict[str, bytes]:
    """By their paths below PROGRAMS."""
    names = (f"profiles/{file.name}" for file in (_FOLDER / "profiles").glob("*.py"))
    return {name: read(name) for name in names}


def programs() -> dict[str, bytes]:
    """By their paths below PROGRAMS."""
    relay = (f"relay/{file.name}" for file in (_FOLDER / "relay").glob("*.py"))
    files = {name: read(name) for name in (*_RUNTIME, *relay)} | of_profiles()
    for module in (_PACKAGE / "survey").glob("*.py"):
        files[f"sandgate/survey/{module.name}"] = module.read_bytes()
    return files


def of_engine() -> dict[str, bytes]:
    files = (file for file in (_FOLDER / "engine").iterdir() if file.is_file())
    own = {f"engine/{file.name}": file.read_bytes() for file in files}
    return own | {"engine/java_store.py": read("java_store.py")}
