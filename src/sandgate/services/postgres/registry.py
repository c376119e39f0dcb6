"""The record of the task databases that Sandgate made. No other database is ever dropped."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from sandgate.base import logs, storage
from sandgate.base.paths import Home
from sandgate.base.serialization import Json
from sandgate.config.addresses import DATABASE_PORT


class Database(Struct):
    name: str  # The name of the database, and also of its role.
    workspace: str
    server: str
    password: str
    # A random text that is also set as the role's comment, which the role cannot change. It tells
    # Sandgate's role from another role of the same name.
    token: str
    owner: str
    task: str
    labels: dict[str, str]
    created: float
    expires: float

    def __post_init__(self) -> None:
        logs.protect(self.password)

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires

    @property
    def env(self) -> dict[str, str]:
        """The variables with which a program in the sandbox reaches this database."""
        return {
            "DATABASE_URL": f"postgresql://{self.name}:{self.password}@127.0.0.1:{DATABASE_PORT}/{self.name}",
            "PGHOST": "127.0.0.1",
            "PGPORT": str(DATABASE_PORT),
            "PGUSER": self.name,
            "PGPASSWORD": self.password,
            "PGDATABASE": self.name,
        }

    def public(self) -> Json:
        return {
            "name": self.name,
            "owner": self.owner,
            "task": self.task,
            "labels": self.labels,
            "url": self.env["DATABASE_URL"],
            "created": _timestamp(self.created),
            "expires": _timestamp(self.expires),
        }


class _Registry(Struct):
    databases: dict[str, Database] = {}


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def every(home: Home) -> list[Database]:
    return list(storage.read_or_default(home.databases, _Registry).databases.values())


def of_workspace(home: Home, slug: str) -> dict[str, Database]:
    return {found.name: found for found in every(home) if found.workspace == slug}


@contextmanager
def editing(home: Home) -> Iterator[dict[str, Database]]:
    with storage.edit(home.databases, _Registry) as registry:
        yield registry.databases
