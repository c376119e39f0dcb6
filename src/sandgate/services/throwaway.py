"""Throwaway services: what each needs, and how it is reached, tested and seeded."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import UsageError
from sandgate.base.text import variable_name
from sandgate.config.addresses import OWN_PORTS
from sandgate.config.schema import Service, Settings

_KINDS = {
    **dict.fromkeys(("postgres", "postgis", "pgvector", "timescaledb"), "postgres"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    "redis": "redis",
    "azure-sql-edge": "mssql",
}
PORTS = {"postgres": 5432, "mysql": 3306, "redis": 6379, "mssql": 1433}
_GIGABYTE = 1024**3


class PlannedService(Struct, frozen=True):
    name: str
    service: Service
    port: int
    env: dict[str, str]  # The variables of the service's own container.
    memory: int = _GIGABYTE
    command: tuple[str, ...] | None = None
    password: str = ""  # The password that Sandgate generated for the service.
    client_env: Mapping[str, str] = {}
    # `ready` and `load` are shell commands that run in the service's container. The first tests
    # whether the service answers, and the second loads a seed from stdin.
    ready: str = ""
    load: str = ""
    exported: Mapping[str, str] = {}  # The variables that the sandbox gets.


def kind_of(image: str) -> str | None:
    *folders, last = image.partition("@")[0].split("/")
    name = last.partition(":")[0]
    if name in ("mssql", "mssql-server", "sqlserver") or (name == "server" and "mssql" in folders):
        return "mssql"
    return _KINDS.get(name)


def _url(scheme: str, user: str, password: str, port: int, database: str) -> str:
    user, password, database = (quote(part, safe="") for part in (user, password, database))
    login = f"{user}:{password}" if password else user
    return f"{scheme}://{login}@127.0.0.1:{port}/{database}".replace("//@", "//")


def _postgres(base: PlannedService) -> PlannedService:
    password = base.password
    env = {"POSTGRES_USER": "postgres", "POSTGRES_PASSWORD": password, "POSTGRES_DB": "app"}
    env |= {} if password else {"POSTGRES_HOST_AUTH_METHOD": "trust"}
    env |= {"PGPORT": str(base.port), **base.env}
    user, password, database = (env[f"POSTGRES_{key}"] for key in ("USER", "PASSWORD", "DB"))
    client = {"PGHOST": "127.0.0.1", "PGPORT": str(base.port), "PGUSER": user}
    client |= {"PGPASSWORD": password, "PGDATABASE": database}
    # The client connects over TCP, since the image first runs a temporary server that listens only
    # on its Unix socket, and that server must not count as ready.
    return structs.replace(
        base,
        env=env,
        client_env=client,
        ready="psql -Xc 'select 1'",
        load="psql -Xq -v ON_ERROR_STOP=1",
        exported={
            "DATABASE_URL": _url("postgresql", user, password, base.port, database),
            **client,
        },
    )


def _mysql(base: PlannedService) -> PlannedService:
    password = base.password
    env = {"MYSQL_ROOT_PASSWORD": password, "MYSQL_DATABASE": "app"}
    env |= {} if password else {"MYSQL_ALLOW_EMPTY_PASSWORD": "yes"}
    env |= {name.replace("MARIADB_", "MYSQL_"): value for name, value in base.env.items()}
    env |= base.env
    password, database = env["MYSQL_ROOT_PASSWORD"], env["MYSQL_DATABASE"]
    # MariaDB 11 has no `mysql` program.
    client = f'"$(command -v mariadb || command -v mysql)" -h127.0.0.1 -P{base.port} -uroot "$MYSQL_DATABASE"'
    return structs.replace(
        base,
        env=env,
        command=(f"--port={base.port}",),
        client_env={"MYSQL_PWD": password},
        ready=f"{client} -e 'select 1'",
        load=client,
        exported={"DATABASE_URL": _url("mysql", "root", password, base.port, database)},
    )


def _redis(base: PlannedService) -> PlannedService:
    password = base.password
    client = f"redis-cli -p {base.port}"
    return structs.replace(
        base,
        command=("redis-server", "--port", str(base.port), "--requirepass", password),
        client_env={"REDISCLI_AUTH": password} if password else {},
        ready=f"{client} ping | grep PONG",
        load=f"! {client} | grep -E '^(ERR|WRONGTYPE|Invalid argument)'",
        exported={"REDIS_URL": _url("redis", password and "default", password, base.port, "0")},
    )


def _sql_server(base: PlannedService) -> PlannedService:
    # SQL Server refuses a password with fewer than three kinds of character, hence the prefix.
    password = (
        base.env.get("MSSQL_SA_PASSWORD") or base.env.get("SA_PASSWORD") or f"Sg-{base.password}"
    )
    env = {"ACCEPT_EULA": "Y", "MSSQL_SA_PASSWORD": password, "MSSQL_TCP_PORT": str(base.port)}
    # Each version keeps its client in another folder, and some have none.
    find = "sqlcmd=$(ls /opt/mssql-tools*/bin/sqlcmd 2>/dev/null | tail -n 1)"
    client = f'"${{sqlcmd:-sqlcmd}}" -S 127.0.0.1,{base.port} -U sa -C -b'
    listens = f"bash -c ': </dev/tcp/127.0.0.1/{base.port}'"
    return structs.replace(
        base,
        env=env | base.env,
        memory=2 * _GIGABYTE,
        client_env={"SQLCMDPASSWORD": password},
        ready=f"{find}; if [ -n \"$sqlcmd\" ]; then {client} -Q 'select 1'; else {listens}; fi",
        load=f"{find}; {client} -i /dev/stdin",
        exported={"MSSQL_URL": _url("mssql", "sa", password, base.port, "master")},
    )


_SET_UP = {"postgres": _postgres, "mysql": _mysql, "redis": _redis, "mssql": _sql_server}


def plan(settings: Settings, forwarded: Collection[int]) -> list[PlannedService]:
    if settings.services and settings.runtime in ("runsc", "gvisor"):
        raise UsageError(
            "`services` cannot share a gVisor sandbox's loopback",
            "use `network.forward` or task databases there, or remove `runtime`",
        )
    taken, planned = {*OWN_PORTS, *forwarded}, []
    fixed = {service.port for service in settings.services.values()}
    for name, service in settings.services.items():
        kind = kind_of(service.image)
        port = service.port or PORTS.get(kind or "")
        if not port:
            raise UsageError(
                f"services.{name} needs `port`",
                "only Postgres, MySQL, MariaDB, SQL Server and Redis are known",
            )
        while not service.port and (port in taken or port in fixed):
            port += 1
        if port in taken:
            raise UsageError(
                f"services.{name} wants port {port}, which is taken", "give it another"
            )
        if service.seed and not kind:
            raise UsageError(
                f"services.{name} has a seed, which {service.image} has no known way to load"
            )
        if not service.password and kind in (None, "mssql"):
            raise UsageError(
                f"services.{name} cannot go without a password",
                "remove `password`; only Postgres, MySQL, MariaDB and Redis are known to allow it",
            )
        taken.add(port)
        found = PlannedService(name, service, port, dict(service.env))
        if kind:
            password = os.urandom(16).hex() if service.password else ""
            logs.protect(password)
            found = _SET_UP[kind](structs.replace(found, password=password))
        planned.append(
            structs.replace(
                found, ready=service.ready or found.ready, memory=service.memory or found.memory
            )
        )
    return planned


def exported(planned: list[PlannedService]) -> dict[str, str]:
    """The variables that tell the sandbox how to reach the services.

    The first service of a kind gets the usual names, such as DATABASE_URL. Each service also gets
    NAME_PORT, and NAME_URL if its kind is known.
    """
    env: dict[str, str] = {}
    for found in reversed(planned):
        env[variable_name(found.name, "PORT")] = str(found.port)
        if found.exported:
            env[variable_name(found.name, "URL")] = next(iter(found.exported.values()))
        env |= found.exported
    if "MSSQL_URL" in env:
        env.setdefault("DATABASE_URL", env["MSSQL_URL"])
    return env


def check_seeds(planned: list[PlannedService], original: Path) -> None:
    for found in planned:
        seed = found.service.seed
        if not seed:
            continue
        # The agent could push a link in place of the seed, and so have any file of the user's
        # loaded.
        redirected = seed.is_relative_to(original) and seed.resolve() != seed
        if redirected or not seed.is_file():
            raise UsageError(f"the seed {seed} is missing, or is a link", "name a plain file")
