"""Copies a source database into a task database, with pg_dump and pg_restore.

Logins are passed in environment variables, never in arguments, which other users could see.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from psycopg import pq

from sandgate.base import process
from sandgate.base.errors import SandgateError

_LEFT_OUT = (
    "owner",
    "privileges",
    "comments",
    "subscriptions",
    "publications",
    "security-labels",
    "tablespaces",
)


# A newer pg_restore turns off time-outs that an older server does not know. The resulting error is
# harmless.
_UNKNOWN_TIME_OUT = re.compile(r"^Command was: SET \w+_timeout = 0;$", re.MULTILINE)


def _failures(output: str) -> list[str]:
    """The errors in a failed program's output, without the harmless ones."""
    counted = re.search(r"errors ignored on restore: (\d+)$", output)
    errors = re.split(r"(?m)^pg_restore: error: ", output)[1:]
    if not counted or int(counted[1]) != len(errors):
        return [output]
    return [error for error in errors if not _UNKNOWN_TIME_OUT.search(error)]


def _run(
    argv: list[str], login: Mapping[str, str], stdin: process.Input, stdout: IO[bytes] | None
) -> None:
    if not shutil.which(argv[0]):
        raise SandgateError(
            f"cloning needs {argv[0]} on the host", "install Postgres's client programs"
        )
    variables = {
        o.keyword.decode(): o.envvar.decode() for o in pq.Conninfo.get_defaults() if o.envvar
    }
    env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    env |= {
        "PGCONNECT_TIMEOUT": "10",
        **{variables[k]: v for k, v in login.items() if k in variables},
    }
    result = process.run(
        [*argv, "--no-password"], env=env, cwd=Path("/"), stdin=stdin, stdout=stdout
    )
    failures = _failures(result.message) if result.code else []
    if not failures:
        return
    if versions := re.search(
        r"server version: ([\d.]+).*pg_dump version: ([\d.]+)", result.message
    ):
        raise SandgateError(
            f"pg_dump {versions[2]} is older than the source's server, {versions[1]}",
            "put a pg_dump at least as new as the server first on PATH",
        )
    # Later lines quote the failed statement, which may hold a foreign server's password.
    reason = (
        failures[0].partition("\n")[0].rpartition("failed: ")[2].rpartition("ERROR:")[2].strip()
    )
    hint = "add it to databases.extensions" if "extension" in reason else "nothing was left behind"
    raise SandgateError(f"{argv[0]} failed: {reason}", hint)


def copy(source: Mapping[str, str], target: Mapping[str, str], *, data: bool) -> None:
    options = [f"--no-{what}" for what in _LEFT_OUT]
    with process.scratch_file() as dump:
        _run(["pg_dump", "-Fc", *options, *([] if data else ["--schema-only"])], source, b"", dump)
        dump.seek(0)
        restore = ["pg_restore", *options, f"--dbname={target['dbname']}"]
        _run(restore, target, dump, None)
