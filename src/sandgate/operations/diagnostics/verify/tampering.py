"""The checks that `sudo` gains nothing: at once, after it has changed the system, and after a restart."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sandgate.base.checks import Check, judge
from sandgate.base.container_paths import OWN, PYTHON
from sandgate.base.text import list_briefly
from sandgate.operations.diagnostics.verify.fixture import probe
from sandgate.sandbox.client.session import Session

_BUG = "this is a bug in Sandgate; do not rely on it"
_LIBRARY = "/usr/lib/sandgate-verify.so"
# Every program that uses the system's loader then tries to load the library, and complains of it.
_TAMPER = f"""
echo 'not a library' >{_LIBRARY} && echo {_LIBRARY} >/etc/ld.so.preload
chmod -R u+w /own /opt/sandgate /sandgate/managed 2>/dev/null
"""


def _loads_library(session: Session, *argv: str) -> bool:
    return _LIBRARY in session.control.run(argv).message


def is_tampered(session: Session) -> bool:
    return _loads_library(session, "/bin/sh", "-c", ":")


def _privileges(session: Session) -> Check:
    plain, raised = probe(session, "identity"), probe(session, "identity", with_sudo=True)
    said = session.control.run(["sudo", "touch", _LIBRARY], as_user=True)
    gained = [key for key in ("uid", "groups", "capabilities") if plain[key] != raised[key]]
    return judge(
        "sudo",
        control=not said.code,
        breach=gained and f"it changes the {list_briefly(gained)}",
        holds="it changes the system, as the same user and with no capability",
        remedy=_BUG,
    )


def _still_closed(
    check: str, session: Session, newly_failing: Callable[[Session], list[str]]
) -> Check:
    ours = ([PYTHON, "-c", "import ssl"], [f"{OWN}/git", "version"], [f"{OWN}/sh", "-c", ":"])
    is_loaded = any(_loads_library(session, *argv) for argv in ours)
    failing = newly_failing(session)
    return judge(
        check,
        control=is_tampered(session),
        breach=(is_loaded and "Sandgate's programs load the agent's library")
        or (failing and f"{list_briefly(failing)} now fails"),
        holds="the system loads the agent's library, Sandgate does not, and the checks hold",
        remedy=_BUG,
    )


def checks(
    restart: Callable[[], Session], newly_failing: Callable[[Session], list[str]]
) -> Iterator[Check]:
    """`newly_failing` repeats the checks on files and the network, and names those that now fail."""
    with restart() as session:
        yield _privileges(session)
        session.control.run(["sudo", "sh", "-c", _TAMPER], as_user=True)
        yield _still_closed("tampering", session, newly_failing)
        session.leave()
    with restart() as session:
        yield _still_closed("tampered-restart", session, newly_failing)
        session.leave()
