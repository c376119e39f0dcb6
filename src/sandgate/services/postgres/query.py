"""Runs the agent's SQL with bounded rows, bytes and time. Rows are read one by one."""

from __future__ import annotations

import os
import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.services.postgres.server import Connection

DEFAULT_ROWS, MAX_ROWS = 100, 1000
MAX_BYTES = 256 * 1024
_MAX_ROW = 8 * 1024**2
# After the result is cut, a statement gets this long to finish before it is cancelled.
_GRACE = 0.5
_NUMBERS = {20: int, 21: int, 23: int, 26: int}
_BOOLEAN = 16

SCHEMA = """
SELECT n.nspname || '.' || c.relname AS name,
  CASE WHEN c.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS kind,
  (SELECT json_agg(json_build_object('name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
     'nullable', NOT a.attnotnull, 'default', pg_get_expr(d.adbin, d.adrelid)) ORDER BY a.attnum)
   FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
   WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
  (SELECT json_agg(pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = c.oid) AS constraints,
  (SELECT json_agg(pg_get_indexdef(indexrelid)) FROM pg_index WHERE indrelid = c.oid) AS indexes
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
ORDER BY 1
"""


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def _cell(value: bytes | None, kind: int) -> Any:
    if value is None:
        return None
    return value == b"t" if kind == _BOOLEAN else _NUMBERS.get(kind, _text)(value)


class _ResultReader:
    """Collects the result of the last statement, within the limits on rows and bytes."""

    def __init__(self, max_rows: int, deadline: float) -> None:
        self.max_rows, self.deadline = max_rows, deadline
        self.answer: Json = {"columns": [], "rows": [], "status": None, "truncated": None}
        self._size, self._is_between_statements = 0, True

    def take(self, result: Any) -> None:
        if result.status == ExecStatus.FATAL_ERROR:
            fields = (DiagnosticField.MESSAGE_PRIMARY, DiagnosticField.MESSAGE_DETAIL)
            text = ". ".join(filter(None, (_text(result.error_field(field)) for field in fields)))
            raise SandgateError(f"the SQL failed: {(text or _text(result.error_message))[:2000]}")
        if result.status in (ExecStatus.COPY_IN, ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH):
            raise SandgateError(
                "COPY needs a client of its own", "use psql with the database's URL"
            )
        columns = range(result.nfields)
        if self._is_between_statements:
            names = [_text(result.fname(n)) for n in columns]
            self.answer, self._size = (
                {"columns": names, "rows": [], "status": None, "truncated": None},
                0,
            )
        self._is_between_statements = result.status != ExecStatus.SINGLE_TUPLE
        if self._is_between_statements:
            self.answer["status"] = _text(result.command_status)
        elif not self.answer["truncated"]:
            values = [result.get_value(0, n) for n in columns]
            self._size += sum(len(value or b"") + 4 for value in values)
            if len(self.answer["rows"]) == self.max_rows:
                self.cut(f"only the first {self.max_rows} rows are shown")
            elif self._size > MAX_BYTES:
                self.cut(f"only the rows that fit in {MAX_BYTES // 1024} KB are shown")
            else:
                self.answer["rows"].append(
                    [_cell(v, result.ftype(n)) for n, v in enumerate(values)]
                )

    def cut(self, reason: str) -> None:
        self.answer["truncated"] = self.answer["truncated"] or reason
        self.deadline = min(self.deadline, time.monotonic() + _GRACE)


@contextmanager
def _interposed(pg: Any) -> Iterator[tuple[socket.socket, socket.socket]]:
    """Puts this code between the driver and the server, and yields a socket to each.

    The driver would load a row of any size into memory, so the bytes are counted before it gets
    them.
    """
    driver, end = socket.socketpair()
    with driver, end, socket.socket(fileno=os.dup(pg.socket)) as server:
        server.settimeout(10)
        end.setblocking(False)
        os.dup2(end.fileno(), pg.socket, inheritable=False)
        try:
            yield driver, server
        finally:
            os.dup2(server.fileno(), pg.socket, inheritable=False)


def _read(connection: Connection, text: str, reading: _ResultReader) -> bool:
    """Sends the SQL and gives its results to `reading`. Returns False if it was abandoned."""
    pg, unparsed = connection.pgconn, 0
    with _interposed(pg) as (driver, server):
        pg.send_query(text.encode(errors="replace"))
        pg.set_single_row_mode()
        while (left := reading.deadline - time.monotonic()) > 0:
            pg.flush()
            pg.consume_input()
            if not pg.is_busy():
                if (result := pg.get_result()) is None:
                    return True
                reading.take(result)
                unparsed = 0
                continue
            waiting: list[Any] = [pg.socket, driver, server]
            ready = select.select(waiting, [], [], min(0.2, left))[0]
            if driver in ready:
                server.sendall(driver.recv(1 << 16))
            elif ready == [server]:
                if not (chunk := server.recv(4096)):
                    raise SandgateError("the database server closed the connection")
                if (unparsed := unparsed + len(chunk)) > _MAX_ROW:
                    reading.cut("a row is too large to show")
                    break
                driver.sendall(chunk)
    return False


def run(connection: Connection, text: str, max_rows: int, timeout: int) -> Json:
    """Runs the SQL, and returns the last statement's result.

    The time limit is enforced here, since the SQL could switch off the server's own limit.
    """
    reading = _ResultReader(max_rows, time.monotonic() + timeout)
    if _read(connection, text, reading):
        return reading.answer
    with logs.ignoring(psycopg.Error):
        connection.cancel_safe(timeout=2)
    if not reading.answer["truncated"]:
        raise SandgateError(
            f"the SQL was cancelled after {timeout} seconds",
            "for long work use psql with the database's URL, or raise databases.sql_timeout",
        )
    reading.answer["truncated"] += "; the rest was cancelled, so check which changes were committed"
    return reading.answer
