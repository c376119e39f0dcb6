"""In the sandbox: brings what is new in the store to this project's volume.

It prints "renewed" and ends if the agent has renewed the shared login. Otherwise `follow` goes on
until its input ends.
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

_PAUSE = 0.2


def _entries(login: Login, path: str) -> Json:
    found = login.get(path)
    return found if isinstance(found, dict) else {}


def _take_new_login(order: Order, own: Login, shared: Login, taken: Login) -> list[str]:
    """After a `sandgate login` or `logout`. Returns the entries that it has replaced."""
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
            del old[path], new[path]  # It is some other file that the login also writes.
        elif path not in order.login_fields and path not in taken and path in own:
            kept = volume.read(order.project, path) or b""
            volume.write(order.project, f"{path}.before-login", kept)
    if shared and not order.logins_add_up:  # Nothing of an earlier account may stay beside it.
        old |= {
            path: own[path]
            for path in own.keys() & order.login_fields.keys()
            if _is_only_a_login(path)
        }
    fields.replace(order.project, old, new)
    return [name for path in new for name in _entries(new, path)]


def _is_only_a_login(path: str) -> bool:
    """The others can hold the user's keys for other services."""
    return not path.endswith(("settings.json", ".env"))


def _take_login(order: Order, shared: Record, taken: Record) -> list[str]:
    """Returns the entries of the project's login that are its own."""
    not_shareable: list[str] = []
    own = fields.read(fields.narrowed(order, shared.login), order.project, not_shareable)
    if shared.login_id != taken.login_id:
        replaced = _take_new_login(order, own, shared.login, taken.login)
        return [name for name in taken.own_entries if name not in replaced]
    if not fields.has_secret(order, own) and not not_shareable:
        if order.task == "follow-once" or shared.login != taken.login:  # It has lost its login.
            fields.replace(order.project, {}, shared.login)
        return []
    made_here = renewal.made_anew(taken.login, own, order.renewed_logins, time.time())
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


def _has_renewal(order: Order) -> bool:
    with volume.locked(order.project):  # Each of the project's sandboxes does this.
        shared, taken = Record.read(order.store, SHARED), Record.read(order.project, TAKEN)
        own_entries = _take_login(order, shared, taken) if shared.login_id else []
        _take_imports(order, shared, taken)
        if (now := shared._replace(own_entries=own_entries)) != taken:
            now.write(order.project, TAKEN)
    return renewal.by_project(order, shared.login, own_entries) != shared.login


def _stamps(order: Order) -> list[object]:
    """Of each file that a decision rests on, since any may have been half written at the last look."""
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
        name.write("sandgate-login")  # Out of the way of an agent's `pkill python`.
    seen = None
    while True:
        now = _stamps(order)
        if now != seen and _has_renewal(order):
            print("renewed")
            return
        seen = now
        if order.task == "follow-once" or select.select([0], [], [], _PAUSE)[0]:
            return
