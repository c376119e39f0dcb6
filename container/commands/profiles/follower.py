"""The follower, which runs in the sandbox and copies what is new in the store to the agent volume.

If the agent has renewed the shared login, the follower prints "renewed" and ends, so that the host
can have the keeper store the new tokens. Otherwise the task `follow` goes on until stdin ends, and
`follow-once` ends after one pass.
"""

import os
import select
import sys
import time
from contextlib import suppress

from profiles import fields, renewal, volume
from profiles.fields import Login
from profiles.order import Json, Order
from profiles.records import IMPORTS, SHARED, TAKEN, Record

_POLL_SECONDS = 0.2


def _entries(login: Login, path: str) -> Json:
    found = login.get(path)
    return found if isinstance(found, dict) else {}


def _take_new_login(order: Order, own: Login, shared: Login, taken: Login) -> list[str]:
    """Applies a `sandgate login` or `logout` to this project.

    Returns the replaced entries' names. `own` is the project's current login, `shared` is the
    store's, and `taken` is what the project last took from the store.
    """
    old, new = dict(taken), dict(shared)
    for path, now in shared.items():
        before = _entries(taken, path)
        if order.logins_add_up and isinstance(now, dict):
            changed = {name: value for name, value in now.items() if value != before.get(name)}
            new[path] = changed
            old[path] = {
                name: each for name, each in _entries(own, path).items() if name in changed
            }
        elif path not in order.login_fields and now == taken.get(path):
            # The login command also writes this file, but has not changed it, so the project's copy
            # stays.
            del old[path], new[path]
        elif path not in order.login_fields and path not in taken and path in own:
            kept = volume.read(order.project, path) or b""
            volume.write(order.project, f"{path}.before-login", kept)
    # No field of an earlier account may stay beside the new login.
    if shared and not order.logins_add_up:
        old |= {
            path: own[path]
            for path in own.keys() & order.login_fields.keys()
            if _is_only_a_login(path)
        }
    fields.replace(order.project, old, new)
    return [name for path in new for name in _entries(new, path)]


def _is_only_a_login(path: str) -> bool:
    """Whether a file holds only a login. Settings and .env can hold keys for other services."""
    return not path.endswith(("settings.json", ".env"))


def _take_login(order: Order, shared: Record, taken: Record) -> list[str]:
    """Brings the project's login up to date with the store.

    Returns the names of the entries that the user logged in to within this project, which are not
    shared.
    """
    not_shareable: list[str] = []
    own = fields.read(fields.narrowed(order, shared.login), order.project, not_shareable)
    if shared.login_id != taken.login_id:
        replaced = _take_new_login(order, own, shared.login, taken.login)
        return [name for name in taken.own_entries if name not in replaced]
    if not fields.has_secret(order, own) and not not_shareable:
        # The project has lost its login, so it gets the shared one again.
        if order.task == "follow-once" or shared.login != taken.login:
            fields.replace(order.project, {}, shared.login)
        return []
    made_here = renewal.new_logins(taken.login, own, order.renewed_logins, time.time())
    own_entries = sorted({*taken.own_entries, *made_here})
    offered = renewal.without(shared.login, own_entries)
    if (after := renewal.renewed(own, offered, order.renewed_logins, taken.login)) != own:
        fields.replace(order.project, {}, after)
    return own_entries


def _take_imports(order: Order, shared: Record, taken: Record) -> None:
    for path, stamp in shared.imports.items():
        if taken.imports.get(path) != stamp:
            source = f"{IMPORTS}/{path}"
            try:
                mode = os.stat(f"{order.store}/{source}").st_mode & 0o777
                volume.write(order.project, path, volume.read(order.store, source) or b"", mode)
            except OSError as error:
                print(f"cannot place {path}: {error}", file=sys.stderr)


def _sync_and_detect_renewal(order: Order) -> bool:
    with volume.locked(order.project):  # Each of the project's sandboxes runs a follower.
        shared, taken = Record.read(order.store, SHARED), Record.read(order.project, TAKEN)
        own_entries = _take_login(order, shared, taken) if shared.login_id else []
        _take_imports(order, shared, taken)
        if (now := shared._replace(own_entries=own_entries)) != taken:
            now.write(order.project, TAKEN)
    return renewal.by_project(order, shared.login, own_entries) != shared.login


def _stamps(order: Order) -> list[object]:
    """A stamp for each file that the follower reads, so that a change to any causes a new pass.

    Any of the files may have been half written during the last pass.
    """
    files = fields.narrowed(order, Record.read(order.store, SHARED).login).login_fields
    paths = [f"{order.store}/{SHARED}", *(f"{order.project}/{path}" for path in files)]
    found: list[object] = []
    for path in paths:
        with suppress(OSError):
            about = os.lstat(path)
            found.append((path, about.st_ino, about.st_mtime_ns, about.st_size))
    return found


def main(order: Order) -> None:
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        # Rename the process, so that an agent's `pkill python` does not end it.
        name.write("sandgate-login")
    seen = None
    while True:
        now = _stamps(order)
        if now != seen and _sync_and_detect_renewal(order):
            print("renewed")
            return
        seen = now
        if order.task == "follow-once" or select.select([0], [], [], _POLL_SECONDS)[0]:
            return
