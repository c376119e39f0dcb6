"""The record of the task databases that Sandgate made. Nothing outside it is ever dropped."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sandgate import records
from sandgate.config.addresses import DATABASE_PORT
from sandgate.home import Home


class Database(NamedTuple):
    name: str  # Its role's too.
    workspace: str
    server: str
    password: str
    # Also set as the role's comment, which the role cannot change. It tells ours from a namesake.
    token: str
    owner: str
    task: str
    labels: dict[str, str]
    created: float
    expires: float

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires

    @property
    def env(self) -> dict[str, str]:
        """How to reach it from inside."""
        return {
            "DATABASE_URL": f"postgresql://{self.name}:{self.password}@127.0.0.1:{DATABASE_PORT}/{self.name}",
            "PGHOST": "127.0.0.1",
            "PGPORT": str(DATABASE_PORT),
            "PGUSER": self.name,
            "PGPASSWORD": self.password,
            "PGDATABASE": self.name,
        }

    def public(self) -> records.Json:
        times = {
            key: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(getattr(self, key)))
            for key in ("created", "expires")
        }
        shown = {key: getattr(self, key) for key in ("name", "owner", "task", "labels")}
        return {**shown, "url": self.env["DATABASE_URL"], **times}


def file_of(home: Home) -> Path:
    return home.state / "databases.json"


def every(home: Home) -> list[Database]:
    return [
        Database(**found) for found in records.read(file_of(home)).get("databases", {}).values()
    ]


def of_workspace(home: Home, slug: str) -> dict[str, Database]:
    return {found.name: found for found in every(home) if found.workspace == slug}


@contextmanager
def editing(home: Home) -> Iterator[dict[str, records.Json]]:
    with records.edit(file_of(home)) as record:
        yield record.setdefault("databases", {})
