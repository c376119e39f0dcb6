"""Fetches a secret's value on the host: from a variable, a command or the keyring."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from sandgate.base import logs, process
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.config.schema import DatabaseSource, Settings, Source
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.workspace import lookup

_KEYRING_SERVICE = "sandgate"


def describe(source: Source | DatabaseSource) -> str:
    if source.from_env:
        return f"variable {source.from_env}"
    if source.from_command:
        return f"command {source.from_command[0]}"
    return f"keyring entry {source.from_keyring}"


def agent_writable(home: Home, settings: Settings) -> list[Path]:
    """The folders where an agent can put a file. Originals count, since a push writes to them."""
    places = [home.workspaces, settings.work_dir or home.default_work_dir]
    places += [mount.source for mount in settings.mounts if mount.writable]
    places += [path for ws in lookup.recorded(home) for path in (ws.clone, ws.original)]
    return [place.resolve() for place in places]


def check_command(command: Sequence[str], places: Sequence[Path]) -> list[str]:
    """Refuses a command that an agent could have written, because it will run on the host.

    Returns the command with its program as an absolute path.
    """
    words = [os.path.expanduser(word) for word in command]
    program = shutil.which(words[0])
    if not program or not os.path.isabs(program):
        raise SandgateError(
            f"the command '{command[0]}' was not found", "give a program on PATH, or its full path"
        )
    # The arguments are checked too, since they may name an interpreter's script or hold a whole
    # command line for a shell.
    pieces = (piece for word in words[1:] for piece in word.replace("=", " ").split())
    for word in (program, *words[1:], *pieces):
        path = Path(os.path.expanduser(word.strip("'\";")))
        path_and_parents = (path, *path.parents) if path.is_absolute() else ()
        for place in places:
            if any(Path(os.path.realpath(step)).is_relative_to(place) for step in path_and_parents):
                raise SandgateError(
                    f"refusing to run '{command[0]}': {path} is where an agent's files can be",
                    f"move it out of {place}",
                )
    return [program, *words[1:]]


@contextmanager
def _keyring() -> Iterator[ModuleType]:
    import keyring  # It is slow to load, and most keys come from elsewhere.
    from keyring.errors import KeyringError

    try:
        yield keyring
    except (KeyringError, ImportError) as error:  # ImportError means that a backend is missing.
        raise SandgateError(
            f"the system keyring cannot be used ({type(error).__name__})",
            "unlock it, or name a variable or a command as the source instead",
        ) from None


def store(name: str, value: str) -> None:
    logs.protect(value)
    with _keyring() as keyring:
        keyring.set_password(_KEYRING_SERVICE, name, value)


def look_up(name: str) -> str | None:
    with _keyring() as keyring:
        value: str | None = keyring.get_password(_KEYRING_SERVICE, name)
    return value


def forget(name: str) -> None:
    with _keyring() as keyring:
        if keyring.get_password(_KEYRING_SERVICE, name) is not None:
            keyring.delete_password(_KEYRING_SERVICE, name)


def fetch(source: Source | DatabaseSource, home: Home, settings: Settings) -> str:
    """Reads a secret's value. No error message holds the value, or the command's output."""
    if source.from_env:
        value = os.environ.get(source.from_env)
    elif source.from_command:
        argv = check_command(source.from_command, agent_writable(home, settings))
        try:
            folder = home.make(home.empty_folder)
            result = process.run(argv, env=os.environ, cwd=folder, limit=1 << 16, timeout=120)
        except OSError as error:
            raise SandgateError(f"cannot run {argv[0]}: {error.strerror}") from None
        if result.code:
            raise SandgateError(
                f"the {describe(source)} exited with {result.code}", "run it yourself to see why"
            )
        value = result.out.decode(errors="replace")
    else:
        value = look_up(source.from_keyring or "")
    value = (value or "").strip()
    logs.protect(value)
    if not value:
        raise SandgateError(f"the {describe(source)} is empty or not set", "set it and try again")
    if not value.isprintable():
        raise SandgateError(
            f"the {describe(source)} holds more than one line", "give only the value"
        )
    return value


def read_key(key: Key, home: Home, settings: Settings) -> Credential:
    provider = provider_of(key)
    provider.require_usable(key)
    if not key.has_source:
        return provider.log_in(key)
    value = fetch(key.source, home, settings)
    provider.check(value)
    return provider.credential_from(value)


def source_of(key: Key) -> str:
    return describe(key.source) if key.has_source else provider_of(key).default_source


def summary(key: Key) -> dict[str, str]:
    state = "revoked" if key.revoked else "active"
    return {
        "name": key.name,
        "source": source_of(key),
        "upstream": key.upstream or ", ".join(map(str, key.hosts)),
        "state": state,
    }
