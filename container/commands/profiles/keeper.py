"""The keeper, which is the only writer of a profile's store. It prints its answer as JSON.

It runs as root, in a container that has no network, and nothing from any project except the volumes
that the order names. It runs no program from those volumes.
"""

import functools
import hashlib
import json
import os

from profiles import division, fields, renewal, volume
from profiles.fields import Login
from profiles.order import Json, Order
from profiles.records import IMPORTS, INHERITED, SHARED, TAKEN, Record


def _new_id() -> str:
    return os.urandom(8).hex()


@functools.cache
def _users_files() -> Json:
    return volume.read_record(os.getcwd(), "users-files.json")


def _matches_users_file(path: str, content: bytes) -> bool:
    """Whether the file has the same content as the user's own file on the host.

    In an undivided volume, nothing else tells a file that `import` brought from one that an agent
    wrote.
    """
    return _users_files().get(path) == hashlib.sha256(content).hexdigest()


def _add_imports(order: Order, root: str, stamp: str) -> dict[str, str]:
    added = {}
    for top in order.imports:
        for path in volume.files_below(root, top):
            content = volume.read(root, path)
            if content is not None and (stamp != INHERITED or _matches_users_file(path, content)):
                mode = 0o755 if os.stat(f"{root}/{path}").st_mode & 0o100 else 0o644
                volume.write(order.store, f"{IMPORTS}/{path}", content, mode)
                added[path] = stamp
    return added


def _inherited_login(order: Order, root: str) -> Login:
    """The login in an undivided volume.

    It is empty if no setting names the login's files, since the login cannot then be told from the
    other files.
    """
    return fields.read(order, root) if order.credentials else {}


def _first_record(order: Order) -> Record:
    imports: dict[str, str] = {}
    for root in reversed(order.undivided):
        imports |= _add_imports(order, root, INHERITED)
    logins = (_inherited_login(order, root) for root in order.undivided)
    record = Record(INHERITED, next(filter(None, logins), {}), imports)
    record.write(order.store, SHARED)
    return record


def _login(order: Order, shared: Record) -> Json:
    left_out: list[str] = []
    made = fields.read(order, order.project, left_out)
    has_login = fields.has_secret(order, made)
    if has_login:
        for path, before in shared.login.items() if order.logins_add_up else ():
            now = made.get(path, {})
            made[path] = before | now if isinstance(before, dict) and isinstance(now, dict) else now
        shared._replace(login_id=_new_id(), login=made).write(order.store, SHARED)
    return {"changed": has_login, "left_out": left_out}


def _renew(order: Order, shared: Record) -> Json:
    after, taken = shared.login, Record.read(order.project, TAKEN)
    # A project that has not yet taken the store's current login has older tokens, which must not
    # replace the store's.
    if (taken.login_id, taken.login) == (shared.login_id, shared.login):
        after = renewal.by_project(order, shared.login, taken.own_entries)
    if after != shared.login:
        shared._replace(login=after).write(order.store, SHARED)
    return {"changed": after != shared.login}


def _logout(order: Order, shared: Record) -> Json:
    shared._replace(login_id=_new_id(), login={}).write(order.store, SHARED)
    found = bool(shared.login)
    for root in (*order.others, *order.undivided):
        found |= fields.erase(order, root)
        if volume.read(root, TAKEN):
            Record.read(root, TAKEN)._replace(login={}).write(root, TAKEN)
    return {"changed": found}


def _import(order: Order, shared: Record) -> Json:
    added = _add_imports(order, os.path.realpath(IMPORTS), _new_id())
    shared._replace(imports=shared.imports | added).write(order.store, SHARED)
    return {"changed": bool(added)}


def _divide(order: Order, shared: Record) -> Json:
    if volume.read(order.project, TAKEN):  # The project has used its own volume already.
        return {"changed": False}
    os.chown(order.project, *order.user)
    division.copy_share(order)
    taken = Record()
    if order.inherits_settings:
        imports = {path: stamp for path, stamp in shared.imports.items() if stamp == INHERITED}
        taken = Record(INHERITED, _inherited_login(order, order.source), imports)
    taken.write(order.project, TAKEN)
    return {"changed": True}


_TASKS = {"login": _login, "renew": _renew, "logout": _logout, "import": _import, "divide": _divide}


def main(order: Order) -> None:
    os.umask(0o022)
    with volume.locked(order.store):
        shared = Record.read(order.store, SHARED)
        answer = _TASKS[order.task](order, shared if shared.login_id else _first_record(order))
    print(json.dumps(answer))
