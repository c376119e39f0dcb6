"""Reads and writes the fields of an agent's files that are a login, and no others.

A `Login` maps each file's path to the login's fields in that file. A file that is shared whole, and
is not a JSON object, is held as hexadecimal text.
"""

import json
import re
from contextlib import suppress
from typing import Any

from profiles import volume
from profiles.order import Json, Order

Login = dict[str, Json | str]
_VARIABLE = re.compile(r"""\s*(?:export\s+)?(\w+)=["']?(.*?)["']?\s*""")
# What a shared value may look like. Some agents run a value that starts with `!` as a command, or
# look up a value that starts with `$`, so neither is shared. Nor is a URL. Copilot's token names
# its model's host in `proxy-ep`, which must be one of GitHub's.
SECRET = r"(?!.*://|.*proxy-ep=(?![\w.-]+\.githubcopilot\.com(?:;|$)))\w[\w.~+/=|:;,-]*"
_KINDS = {"secret": SECRET, "text": r"(?![!$/])(?!.*://).*"}


class Unsafe(Exception):
    """A field of a login has a value that could name a program or a host."""


def _parse(path: str, content: bytes) -> Json | None:
    with suppress(ValueError, RecursionError):
        lines = content.decode("utf-8-sig").splitlines()
        if path.endswith(".env"):
            return {found[1]: found[2] for found in map(_VARIABLE.fullmatch, lines) if found}
        parsed = json.loads("\n".join(line for line in lines if not line.lstrip().startswith("//")))
        return parsed if isinstance(parsed, dict) else None
    return None


def _render(path: str, before: bytes, fields: Json) -> bytes:
    if not path.endswith(".env"):
        return json.dumps(fields, indent=2).encode() + b"\n"
    lines, new = [], dict(fields)
    for line in before.decode().splitlines():
        found = _VARIABLE.fullmatch(line)
        if not found or (new.get(found[1]) == found[2] and new.pop(found[1]) is not None):
            lines.append(line)
    lines += (f"{name}={value}" for name, value in new.items())
    return "".join(f"{line}\n" for line in lines).encode()


def _shape_of(name: str, shape: Json) -> Json | str | None:
    return next((inner for key, inner in shape.items() if re.fullmatch(key, name)), None)


def _shareable_part(value: Any, shape: Json | str, left_out: list[str]) -> Any:
    """The part of `value` that the shape describes.

    Names of unsafe entries go to `left_out`. An object with an unsafe field is left out whole,
    since its other fields may depend on that one.
    """
    if isinstance(value, list):
        items = []
        for item in value:
            try:
                items.append(_shareable_part(item, shape, left_out))
            except Unsafe as error:
                left_out.append(str(error))
        return items
    if isinstance(shape, str):
        pattern = _KINDS.get(shape, shape)
        if isinstance(value, dict) or (isinstance(value, str) and not re.fullmatch(pattern, value)):
            raise Unsafe
        return value
    if not isinstance(value, dict):
        return None
    kept: Json = {}
    for name, inner in value.items():
        expected = _shape_of(name, shape)
        if expected is None or inner in (None, ""):
            continue
        try:
            found = _shareable_part(inner, expected, left_out)
        except Unsafe:
            if isinstance(expected, str):
                raise Unsafe(name) from None
            left_out.append(name)
        else:
            kept |= {} if found in (None, {}, []) else {name: found}
    return kept


def read(order: Order, root: str, left_out: list[str] | None = None) -> Login:
    """The login in the volume at `root`. Entries that cannot be shared are named in `left_out`."""
    login: Login = {}
    left_out = [] if left_out is None else left_out
    for name, shape in order.login_fields.items():
        for path in volume.files_below(root, name):
            content = volume.read(root, path)
            if not content:
                continue
            fields = _parse(path, content)
            if shape is None:
                login[path] = fields if fields and not path.endswith(".env") else content.hex()
                continue
            try:
                login |= {path: kept} if (kept := _shareable_part(fields, shape, left_out)) else {}
            except Unsafe as error:
                left_out.append(str(error))
    return login


def _holds_secret(value: Any, shape: Json | str | None) -> bool:
    if isinstance(shape, dict) and isinstance(value, dict):
        return any(_holds_secret(inner, _shape_of(name, shape)) for name, inner in value.items())
    return shape in ("secret", None)


def has_secret(order: Order, login: Login) -> bool:
    """Whether the login holds a secret. Without one, it only says how the user would log in."""
    return any(_holds_secret(each, order.login_fields.get(path)) for path, each in login.items())


def narrowed(order: Order, shared: Login) -> Order:
    """The order, with the login's files filled in if no setting names them.

    The login's files are then taken to be the files of the shared login.
    """
    if order.credentials:
        return order
    return order._replace(credentials=list(shared), login_fields=dict.fromkeys(shared))


def _without(fields: Json, old: Json) -> Json:
    kept = {}
    for name, value in fields.items():
        if name not in old:
            kept[name] = value
        elif isinstance(value, dict) and isinstance(old[name], dict):
            kept |= {name: rest} if (rest := _without(value, old[name])) else {}
    return kept


def _with(fields: Json, new: Json) -> Json:
    merged = dict(fields)
    for name, value in new.items():
        are_objects = isinstance(value, dict) and isinstance(fields.get(name), dict)
        merged[name] = _with(fields[name], value) if are_objects else value
    return merged


def replace(root: str, old: Login, new: Login) -> None:
    """Removes the fields of `old` from the files, and adds those of `new`. Other fields stay."""
    for path in {**old, **new}:
        removed, added = old.get(path, {}), new.get(path, {})
        if isinstance(added, str):
            volume.write(root, path, bytes.fromhex(added))
            continue
        before = b"" if isinstance(removed, str) else volume.read(root, path) or b""
        fields = _parse(path, before) if before.strip() else {}
        if fields is None and path.endswith("settings.json"):
            continue  # The file has the user's comments or a mistake, so leave it alone.
        after = _with(_without(fields or {}, {} if isinstance(removed, str) else removed), added)
        if not after:
            volume.remove(root, path)
        elif after != fields:
            volume.write(root, path, _render(path, before, after))


def erase(order: Order, root: str) -> bool:
    """Removes the login from the volume at `root`. Returns whether there was one."""
    found = has_secret(order, read(order, root))
    for path in order.credentials:
        found |= volume.remove(root, path)
    replace(root, read(order, root), {})  # These files also hold settings.
    for path, start in order.keys_in_settings.items():
        before = volume.read(root, path) or b""
        pattern = rf'((?:{start})\s*:\s*")(?:[^"\\]|\\.)+'.encode()
        if (after := re.sub(pattern, rb"\1", before)) != before:
            volume.write(root, path, after)
            found = True
    return found
