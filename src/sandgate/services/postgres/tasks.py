"""One workspace's task databases. The command line and the MCP tools both come through here."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable, Mapping

from sandgate.base import logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.process import user_name
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.base.text import printable
from sandgate.base.units import parse_duration, show_duration
from sandgate.config.load import load
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import sources
from sandgate.services.postgres import cloning, query, registry
from sandgate.services.postgres.registry import Database
from sandgate.services.postgres.server import Server, parse_url
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace


class TaskDatabases:
    def __init__(self, ws: Workspace, settings: Settings) -> None:
        if not settings.databases.admin_url:
            raise UsageError(
                "task databases are not set up",
                "add `databases: {admin_url: {from_env: PG_ADMIN_URL}}` to the settings",
            )
        self.ws, self.settings, self.options = ws, settings, settings.databases
        self.server = Server(sources.fetch(settings.databases.admin_url, ws.home, settings))

    def listed(self) -> list[Database]:
        own = registry.of_workspace(self.ws.home, self.ws.slug).values()
        return [found for found in own if found.server == self.server.name and not found.expired]

    def get(self, name: str) -> Database:
        """This workspace's database of that name.

        Another workspace's database gives the same error as one that does not exist.
        """
        for database in self.listed():
            if database.name == name:
                return database
        raise SandgateError(
            f"this workspace has no database '{printable(name[:80])}'",
            "it may have expired; list them",
        )

    def _lifetime(self, ttl: str | None) -> int:
        try:
            seconds = parse_duration(ttl) if ttl else min(self.options.ttl, self.options.max_ttl)
        except ValueError as error:
            raise UsageError(
                f"cannot read the lifetime '{printable(str(ttl)[:40])}'", str(error)
            ) from None
        if seconds > self.options.max_ttl:
            most = show_duration(self.options.max_ttl)
            raise UsageError(
                f"a database may last {most} at most", "the user can raise databases.max_ttl"
            )
        return seconds

    def create(
        self, task: str = "", labels: Mapping[str, str] | None = None, ttl: str | None = None
    ) -> Database:
        """Creates an empty database, and a role that owns it.

        The task and the labels are kept only in Sandgate's record, so they may hold any character.
        """
        if len(task) > 200 or len(json.dumps(labels)) > 4000:
            raise UsageError(
                "the task or the labels are too long", "keep to 200 and 4,000 characters"
            )
        word = "_".join(re.findall(r"[a-z0-9]+", task.lower()))[:20].rstrip("_") or "task"
        now, home = time.time(), self.ws.home
        database = Database(
            name=f"sg_{self.ws.agent_name}_{word}_{os.urandom(4).hex()}",
            workspace=self.ws.slug,
            server=self.server.name,
            password=os.urandom(18).hex(),
            token=f"Sandgate task role {os.urandom(12).hex()}",
            owner=f"{user_name()}/{self.ws.slug}",
            task=task,
            labels=dict(labels or {}),
            created=now,
            expires=now + self._lifetime(ttl),
        )
        with self.server.admin() as admin:
            # The database is recorded before it is made, so that `expire` finds it after a crash.
            with registry.editing(home) as recorded:
                if len(self.listed()) >= self.options.quota:
                    raise SandgateError(
                        f"this workspace already has {self.options.quota} databases",
                        "delete one, or have the user raise databases.quota",
                    )
                recorded[database.name] = database
            try:
                self.server.create(admin, database, self.options.extensions)
            except BaseException:
                with logs.ignoring(SandgateError):
                    self.drop([database])
                raise
        return database

    def clone(
        self,
        source: str,
        task: str = "",
        labels: Mapping[str, str] | None = None,
        ttl: str | None = None,
        *,
        data: bool = False,
    ) -> Database:
        origin = self.options.sources.get(source)
        if not origin:
            named = ", ".join(self.options.sources) or "none"
            raise UsageError(
                f"there is no source '{printable(source[:80])}'", f"the settings name: {named}"
            )
        if data and not origin.data:
            raise SandgateError(
                f"only the schema of '{source}' may be cloned",
                f"the user can set databases.sources.{source}.data",
            )
        login = parse_url(
            sources.fetch(origin, self.ws.home, self.settings), f"the source '{source}'"
        )
        return self._fill_or_drop(self.create(task or source, labels, ttl), login, data=data)

    def fork(self, source: Database) -> Database:
        """Copies another workspace's database, which is read with that database's own role."""
        left = min(int(source.expires - time.time()) + 1, self.options.max_ttl)
        labels = source.labels | {"forked_from": source.name}
        database = self.create(source.task, labels, f"{max(left, 1)}s")
        return self._fill_or_drop(database, self.server.login(source), data=True)

    def _fill_or_drop(
        self, database: Database, login: Mapping[str, str], *, data: bool
    ) -> Database:
        try:
            cloning.copy(login, self.server.login(database), data=data)
        except BaseException:
            self.drop([database])
            raise
        return database

    def sql(self, name: str, text: str, max_rows: int = query.DEFAULT_ROWS) -> Json:
        if not 0 < max_rows <= query.MAX_ROWS or "\0" in text:
            raise UsageError(f"ask for 1 to {query.MAX_ROWS:,} rows, with no NUL in the SQL")
        timeout = self.options.sql_timeout
        login = {"client_encoding": "UTF8", "options": f"-c statement_timeout={timeout + 2}s"}
        with self.server.connect(self.server.login(self.get(name)) | login) as connection:
            return query.run(connection, text, max_rows, timeout)

    def schema(self, name: str) -> Json:
        answer = self.sql(name, query.SCHEMA, query.MAX_ROWS)
        tables = []
        for table, kind, *lists in answer["rows"]:
            values = [table, kind, *(json.loads(text or "[]") for text in lists)]
            tables.append(dict(zip(answer["columns"], values, strict=True)))
        return {"tables": tables, "truncated": answer["truncated"]}

    def drop(self, databases: Iterable[Database]) -> list[str]:
        here = [found for found in databases if found.server == self.server.name]
        if not here:
            return []
        with self.server.admin() as admin:
            for found in here:
                self.server.drop(admin, found)
                with registry.editing(self.ws.home) as recorded:
                    recorded.pop(found.name, None)
        return [found.name for found in here]

    def expire(self, *, everyones: bool = False) -> list[str]:
        """Drops this workspace's expired databases, and returns their names.

        With `everyones`, other workspaces' expired databases are dropped too, and all databases of
        removed workspaces.
        """
        every = registry.every(self.ws.home)
        if not everyones:
            return self.drop(d for d in every if d.expired and d.workspace == self.ws.slug)
        home = self.ws.home
        living = {*(ws.slug for ws in lookup.recorded(home)), *lookup.unreadable(home)}
        return self.drop(d for d in every if d.expired or d.workspace not in living)


def drop_all(ws: Workspace, reporter: Reporter) -> None:
    """Drops the databases of a workspace that is being removed.

    Any that cannot be dropped now is marked as expired, so that a later command drops it.
    """
    problem = "they are on another server"
    try:
        tasks = TaskDatabases(ws, load(ws.home, ws.original).settings)
        tasks.drop(registry.of_workspace(ws.home, ws.slug).values())
    except SandgateError as error:
        problem = error.cause
    left = registry.of_workspace(ws.home, ws.slug)
    if left:
        with registry.editing(ws.home) as recorded:
            for name in left.keys() & recorded.keys():
                recorded[name].expires = 0
        reporter.warn(f"its databases stay until the next `sandgate db` command: {problem}")
