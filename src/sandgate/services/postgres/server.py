"""Connects to the Postgres server, and creates and drops task databases as its admin.

No error message from this module holds a URL or a password.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from sandgate.base import logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.services.postgres.registry import Database

Connection = psycopg.Connection[tuple[Any, ...]]
_LOCATION = ("host", "hostaddr", "port", "sslmode", "sslrootcert")


def parse_url(url: str, setting: str) -> dict[str, str]:
    try:
        parameters = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except psycopg.Error:
        raise UsageError(
            f"{setting} is not a Postgres URL",
            "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE",
        ) from None
    logs.protect(parameters.get("password", ""))
    if "@" in parameters.get("host", "") or not parameters.get("port", "0").isdigit():
        raise UsageError(
            f"{setting} is malformed", "name one host, and percent-encode the password"
        )
    return parameters


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


class Server:
    def __init__(self, admin_url: str) -> None:
        self._admin = parse_url(admin_url, "databases.admin_url")
        self.location = {key: self._admin[key] for key in _LOCATION if key in self._admin}
        self.location.setdefault("port", os.environ.get("PGPORT", "5432"))
        self.location.setdefault("host", self.location.get("hostaddr") or self._default_host())
        self.name = f"{self.location['host']}:{self.location['port']}"

    def _default_host(self) -> str:
        folders = ("/var/run/postgresql", "/tmp")
        sockets = (f for f in folders if os.path.exists(f"{f}/.s.PGSQL.{self.location['port']}"))
        return os.environ.get("PGHOST") or next(sockets, "localhost")

    def login(self, database: Database) -> dict[str, str]:
        return {
            **self.location,
            "user": database.name,
            "dbname": database.name,
            "password": database.password,
        }

    @contextmanager
    def connect(self, parameters: dict[str, Any]) -> Iterator[Connection]:
        try:
            connection = psycopg.connect(**{"connect_timeout": 10, **parameters}, autocommit=True)
        except psycopg.Error as error:
            raise SandgateError(
                f"cannot connect to the Postgres server: {first_line(error).rpartition('failed: ')[2]}",
                "check that it is running, and databases.admin_url",
            ) from None
        try:
            yield connection
        except psycopg.errors.InsufficientPrivilege as error:
            raise SandgateError(
                f"the admin lacks a right: {first_line(error)}",
                "it needs CREATEDB and CREATEROLE, and SUPERUSER for most extensions",
            ) from None
        except psycopg.Error as error:
            raise SandgateError(f"Postgres refused: {first_line(error)}") from None
        finally:
            connection.close()

    def admin(self, **overrides: str) -> Any:
        return self.connect({**self._admin, **self.location, **overrides})

    def create(self, admin: Connection, database: Database, extensions: Sequence[str]) -> None:
        name = sql.Identifier(database.name)
        # The password is hashed here, so that it cannot appear in the server's log.
        hashed = admin.pgconn.encrypt_password(
            database.password.encode(), database.name.encode(), b"scram-sha-256"
        )
        until = time.strftime("%Y-%m-%d %H:%M:%S+00", time.gmtime(database.expires + 1))

        def run(statement: Any, *values: Any) -> None:
            admin.execute(sql.SQL(statement).format(name, *values))

        with admin.transaction():
            run(
                "CREATE ROLE {0} LOGIN CONNECTION LIMIT 50 PASSWORD {1} VALID UNTIL {2}",
                hashed.decode(),
                until,
            )
            run("COMMENT ON ROLE {0} IS {1}", database.token)
            run("GRANT {0} TO CURRENT_USER")  # An admin that is no superuser needs this.
        # The database takes no connections until other roles have lost the right to connect.
        run("CREATE DATABASE {0} OWNER {0} TEMPLATE template0 ALLOW_CONNECTIONS false")
        run("REVOKE ALL ON DATABASE {0} FROM PUBLIC")
        run("ALTER DATABASE {0} ALLOW_CONNECTIONS true")
        if extensions:
            with self.admin(dbname=database.name) as inside:
                for extension in map(sql.Identifier, extensions):
                    inside.execute(
                        sql.SQL("CREATE EXTENSION IF NOT EXISTS {} CASCADE").format(extension)
                    )

    def drop(self, admin: Connection, database: Database) -> None:
        """Drops the role and its database.

        Nothing is dropped unless the role's comment is Sandgate's token, and the database is
        dropped only if that role owns it.
        """
        ours = "SELECT oid FROM pg_roles WHERE rolname = %s AND shobj_description(oid, 'pg_authid') = %s"
        if not (role := admin.execute(ours, (database.name, database.token)).fetchone()):
            return
        name = sql.Identifier(database.name)
        admin.execute(sql.SQL("ALTER ROLE {} NOLOGIN").format(name))
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usesysid = %s", role
        )
        owned = "SELECT datistemplate FROM pg_database WHERE datname = %s AND datdba = %s"
        if found := admin.execute(owned, (database.name, *role)).fetchone():
            if found[0]:
                admin.execute(sql.SQL("ALTER DATABASE {} IS_TEMPLATE false").format(name))
            admin.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(name))
        admin.execute(sql.SQL("DROP ROLE IF EXISTS {}").format(name))
