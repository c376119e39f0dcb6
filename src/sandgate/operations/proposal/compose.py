"""The `services` that a project's Compose file suggests.

Only the databases that Sandgate knows are taken. No variable is read from the host or from a .env
file, since the proposed settings are likely to be committed.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from sandgate.base.serialization import Json
from sandgate.config.addresses import OWN_PORTS
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.services import throwaway

_NAMES = ("compose.y*ml", "docker-compose.y*ml", "*compose[.-]test*.y*ml", "*compose[.-]dev*.y*ml")
_FOLDERS = ("", "docker/", "test/", "tests/", ".devcontainer/")
_VARIABLE = re.compile(
    r"(POSTGRES|MYSQL|MARIADB|MSSQL)_(?!.*(_FILE|PORT|HOST)\Z)\w+|SA_PASSWORD", re.ASCII
)
_REFERENCE = re.compile(r"\$\$|\$\{\w+:?-([^${}]*)\}|\$")


class Found(Struct):
    file: str = ""
    services: dict[str, Json] = {}
    left_out: list[str] = []  # The services that need an image which Sandgate does not know.


def _text(written: object) -> str | None:
    """A value with the default of each variable filled in. None if one has no default."""
    text = str(written).lower() if isinstance(written, bool) else str(written)
    if written is None or any(match[0] == "$" for match in _REFERENCE.finditer(text)):
        return None
    return _REFERENCE.sub(lambda match: "$" if match[0] == "$$" else match[1], text)


def _listed(service: Json, key: str) -> list[Any]:
    found = service.get(key)
    return found if isinstance(found, list) else []


def _variables(service: Json) -> dict[str, str]:
    written = service.get("environment")
    if not isinstance(written, dict):
        pairs = (str(entry).partition("=") for entry in _listed(service, "environment"))
        written = {name: value for name, _, value in pairs}
    texts = {str(name): _text(value) for name, value in written.items()}
    return {name: text for name, text in texts.items() if text and _VARIABLE.fullmatch(name)}


def _published_port(service: Json, usual: int) -> int:
    """The port at which the project's tests expect the service on localhost."""
    for entry in _listed(service, "ports"):
        pair = (
            f"{entry.get('published')}:{entry.get('target')}" if isinstance(entry, dict) else entry
        )
        found = re.search(rf"(?:^|:)(\d{{4,5}}):{usual}(?:/tcp)?$", _text(pair) or "")
        if found and 1024 <= int(found[1]) < 65536:
            return int(found[1])
    return usual


def _seed(service: Json, file: str, tracked: Collection[str]) -> str | None:
    """The SQL file that the image would load at its first start, if there is exactly one."""
    found = []
    for entry in _listed(service, "volumes"):
        pair = f"{entry.get('source')}:{entry.get('target')}" if isinstance(entry, dict) else entry
        source, mounted, _ = str(pair).partition(":/docker-entrypoint-initdb.d")
        top = posixpath.normpath(posixpath.join(posixpath.dirname(file), source))
        found += [path for path in tracked if mounted and top in (path, posixpath.dirname(path))]
    return found[0] if len(found) == 1 and found[0].endswith(".sql") else None


def _service(written: Json, image: str, kind: str) -> Json:
    env, service = _variables(written), dict[str, Any](image=image)
    if kind == "postgres":  # The image's default database, which is not Sandgate's.
        env.setdefault("POSTGRES_DB", env.get("POSTGRES_USER", "postgres"))
    is_open = env.get("POSTGRES_HOST_AUTH_METHOD") == "trust" or any(
        "ALLOW_EMPTY" in n for n in env
    )
    if is_open or (kind == "redis" and "requirepass" not in str(written.get("command"))):
        service["password"] = False
    return service | ({"env": env} if env else {})


def _read(folder: ProjectFolder, file: str, tracked: Collection[str]) -> Found:
    found, written, taken = Found(file), folder.yaml(file, "services"), set(OWN_PORTS)
    for name, each in written.items() if isinstance(written, dict) else ():
        if not isinstance(each, dict) or each.get("profiles") or "build" in each:
            continue
        image = _text(each.get("image")) or ""
        kind = throwaway.kind_of(image) if re.fullmatch(r"\w[\w./:@-]*", image, re.ASCII) else None
        port = _published_port(each, throwaway.PORTS[kind]) if kind else 0
        is_name = re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", str(name), re.ASCII)
        if not kind or not is_name or port in taken:
            found.left_out.append(str(name))
            continue
        taken.add(port)
        service = found.services[str(name)] = _service(each, image, kind)
        if port != throwaway.PORTS[kind]:
            service["port"] = port
        if seed := _seed(each, file, tracked):
            service["seed"] = seed
    return found


def find(root: Path, tracked: Collection[str], problems: list[str]) -> Found:
    """What the first of the usual Compose files that has a known database gives.

    A file that cannot be read adds a line to `problems`.
    """
    folder = ProjectFolder(root, "", problems)
    candidates = sorted(path for path in tracked if "compose" in path)
    for pattern in (f"{place}{name}" for place in _FOLDERS for name in _NAMES):
        for file in candidates:
            if fnmatchcase(file, pattern) and file.count("/") == pattern.count("/"):
                found = _read(folder, file, tracked)
                if found.services:
                    return found
    return Found()
