"""In the sandbox: brings what is new in the store to this project's volume.

It prints "renewed" and ends if the agent has renewed the shared login. Otherwise `follow` goes on
until its input ends.
"""

import os
import select
import sys
from contextlib import suppress

from profiles import fields, volume
from profiles.order import Order
from profiles.records import IMPORTS, SHARED, TAKEN, Record
from profiles.renewal import renewed

_PAUSE = 0.2


def _take_login(order: Order, shared: Record, taken: Record) -> None:
    not_shareable: list[str] = []
    own = fields.read(order, order.project, not_shareable)
    if shared.login_id != taken.login_id:
        fields.replace(order.project, taken.login, shared.login)
    elif not fields.has_secret(order, own) and not not_shareable:
        if order.task == "follow-once" or shared.login != taken.login:  # It has lost its login.
            fields.replace(order.project, {}, shared.login)
    elif (after := renewed(own, shared.login, order.renewed_logins, taken.login)) != own:
        fields.replace(order.project, {}, after)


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
        order = fields.narrowed(order, shared.login)
        if shared.login_id:
            _take_login(order, shared, taken)
        _take_imports(order, shared, taken)
        if shared != taken:
            shared.write(order.project, TAKEN)
    own = fields.read(order, order.project)
    return renewed(shared.login, own, order.renewed_logins) != shared.login


def _stamps(order: Order) -> list[object]:
    files = order.credentials or Record.read(order.store, SHARED).login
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
