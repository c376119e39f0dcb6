"""Throwaway services: containers on the sandbox's loopback, which end with it."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from sandgate.config.addresses import OWN_PORTS
from sandgate.config.schema import Service, Settings
from sandgate.credentials.keys import usual_variable
from sandgate.errors import SandboxError, UsageError
from sandgate.report import Reporter
from sandgate.sandbox import spec
from sandgate.sandbox.capabilities import Capabilities
from sandgate.sandbox.engine import Engine, Refused, frames

_KINDS = {
    **dict.fromkeys(("postgres", "postgis", "pgvector", "timescaledb"), "postgres"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    "redis": "redis",
}
_PORTS = {"postgres": 5432, "mysql": 3306, "redis": 6379}
# The official images start as root, prepare their data folder, and then switch user.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "SETPCAP"]


class Planned(NamedTuple):
    name: str
    service: Service
    port: int
    env: dict[str, str]  # For the service.
    command: list[str] | None = None
    client_env: Mapping[str, str] = {}
    ready: str = ""  # Shell commands that run in the service.
    load: str = ""
    exported: Mapping[str, str] = {}  # For the sandbox.


def kind_of(image: str) -> str | None:
    return _KINDS.get(image.partition("@")[0].rpartition("/")[2].partition(":")[0])


def _url(scheme: str, user: str, password: str, port: int, database: str) -> str:
    user, password, database = (quote(part, safe="") for part in (user, password, database))
    return f"{scheme}://{user}:{password}@127.0.0.1:{port}/{database}"


def _postgres(base: Planned, password: str) -> Planned:
    env = {"POSTGRES_USER": "postgres", "POSTGRES_PASSWORD": password, "POSTGRES_DB": "app"}
    env |= {"PGPORT": str(base.port), **base.env}
    user, password, database = (env[f"POSTGRES_{key}"] for key in ("USER", "PASSWORD", "DB"))
    client = {"PGHOST": "127.0.0.1", "PGPORT": str(base.port), "PGUSER": user}
    client |= {"PGPASSWORD": password, "PGDATABASE": database}
    # Over TCP, since the image first runs a temporary server that listens only on its socket.
    return base._replace(
        env=env,
        client_env=client,
        ready="psql -Xc 'select 1'",
        load="psql -Xq -v ON_ERROR_STOP=1",
        exported={
            "DATABASE_URL": _url("postgresql", user, password, base.port, database),
            **client,
        },
    )


def _mysql(base: Planned, password: str) -> Planned:
    env = {"MYSQL_ROOT_PASSWORD": password, "MYSQL_DATABASE": "app"}
    env |= {
        name.replace("MARIADB_", "MYSQL_"): value for name, value in base.env.items()
    } | base.env
    password, database = env["MYSQL_ROOT_PASSWORD"], env["MYSQL_DATABASE"]
    # MariaDB 11 has no `mysql` program.
    client = f'"$(command -v mariadb || command -v mysql)" -h127.0.0.1 -P{base.port} -uroot "$MYSQL_DATABASE"'
    return base._replace(
        env=env,
        command=[f"--port={base.port}"],
        client_env={"MYSQL_PWD": password},
        ready=f"{client} -e 'select 1'",
        load=client,
        exported={"DATABASE_URL": _url("mysql", "root", password, base.port, database)},
    )


def _redis(base: Planned, password: str) -> Planned:
    client = f"redis-cli -p {base.port}"
    return base._replace(
        command=["redis-server", "--port", str(base.port), "--requirepass", password],
        client_env={"REDISCLI_AUTH": password},
        ready=f"{client} ping | grep PONG",
        load=f"! {client} | grep -E '^(ERR|WRONGTYPE|Invalid argument)'",
        exported={"REDIS_URL": _url("redis", "default", password, base.port, "0")},
    )


def plan(settings: Settings, forwarded: Collection[int]) -> list[Planned]:
    if settings.services and settings.runtime in ("runsc", "gvisor"):
        raise UsageError(
            "`services` cannot share a gVisor sandbox's loopback",
            "use `network.forward` or task databases there, or remove `runtime`",
        )
    taken, planned = {*OWN_PORTS, *forwarded}, []
    fixed = {service.port for service in settings.services.values()}
    for name, service in settings.services.items():
        kind = kind_of(service.image)
        if not (port := service.port or _PORTS.get(kind or "")):
            raise UsageError(
                f"services.{name} needs `port`", "only Postgres, MySQL, MariaDB and Redis are known"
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
        taken.add(port)
        found = Planned(name, service, port, dict(service.env))
        if kind:
            found = {"postgres": _postgres, "mysql": _mysql, "redis": _redis}[kind](
                found, os.urandom(16).hex()
            )
        planned.append(found._replace(ready=service.ready or found.ready))
    return planned


def exported(planned: list[Planned]) -> dict[str, str]:
    """The first service of a kind gets the usual names; each also gets NAME_URL and NAME_PORT."""
    env: dict[str, str] = {}
    for found in reversed(planned):
        env[usual_variable(found.name, "PORT")] = str(found.port)
        if found.exported:
            env[usual_variable(found.name, "URL")] = next(iter(found.exported.values()))
        env |= found.exported
    return env


def fetch_images(
    engine: Engine, planned: list[Planned], original: Path, reporter: Reporter
) -> None:
    """All that can fail before anything has started."""
    for found in planned:
        seed = found.service.seed
        # A pushed link could point the seed at any file of the user's.
        if seed and (
            not seed.is_file() or (seed.is_relative_to(original) and seed.resolve() != seed)
        ):
            raise UsageError(f"the seed {seed} is missing, or is a link", "name a plain file")
        if not engine.find(f"/images/{found.service.image}/json"):
            from sandgate.sandbox import sdk

            sdk.pull(engine, found.service.image, reporter)


class _Started:
    """A service's container. Its output is kept here, since the engine's copy goes with it."""

    def __init__(self, planned: Planned, name: str, output: socket.socket) -> None:
        self.planned, self.name, self.log = planned, name, b""
        self._output = output
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        with suppress(OSError), self._output, self._output.makefile("rb") as file:
            for _, piece in frames(file):
                self.log = (self.log + piece)[-2000:]

    def failure(self, what: str, hint: str) -> SandboxError:
        log = self.log.decode(errors="replace").strip()
        return SandboxError(f"the service '{self.planned.name}' {what}. Its log ends:\n{log}", hint)

    def detach(self) -> None:
        with suppress(OSError):
            self._output.shutdown(socket.SHUT_RDWR)


def _await(engine: Engine, sandbox: str, started: _Started) -> None:
    planned = started.planned
    env = [f"{name}={value}" for name, value in planned.client_env.items()]
    probe = (started.name, ["sh", "-c", planned.ready], env)
    if not planned.ready:  # The image may have no shell, so look from the sandbox.
        probe = (sandbox, ["/bin/nc", "-z", "127.0.0.1", str(planned.port)], [])
    deadline = time.monotonic() + planned.service.timeout
    while True:
        with suppress(Refused):
            if not engine.execute(*probe).code:
                break
        started.reader.join(0.15)
        if not started.reader.is_alive():
            raise started.failure("stopped", f"check services.{planned.name}, and its `memory`")
        if time.monotonic() > deadline:
            raise started.failure("did not become ready", f"raise services.{planned.name}.timeout")
    if seed := planned.service.seed:
        with seed.open("rb") as file:
            result = engine.execute(started.name, ["sh", "-c", planned.load], env, file)
        if result.code:
            raise SandboxError(
                f"the seed {seed} did not load: {result.message}", "correct the file"
            )


def start(
    engine: Engine,
    planned: list[Planned],
    sandbox: str,
    labels: Mapping[str, str],
    settings: Settings,
    capabilities: Capabilities,
) -> None:
    running = []
    try:
        for found in planned:
            limits = capabilities.fit(settings.limits)._replace(memory=found.service.memory)
            request = {
                "Image": found.service.image,
                "Cmd": found.command,
                "Env": [f"{name}={value}" for name, value in found.env.items()],
                "Labels": dict(labels),
                "HostConfig": {
                    **spec.confinement(limits, capabilities),
                    "CapAdd": _CAPABILITIES,
                    "NetworkMode": f"container:{sandbox}",
                    # Its processes then die with the sandbox's, however that ends.
                    "PidMode": f"container:{sandbox}",
                },
            }
            name = f"{sandbox}-{found.name}"
            running.append(_Started(found, name, engine.start_attached(name, request)))
        for started in running:
            _await(engine, sandbox, started)
    finally:
        for started in running:
            started.detach()
