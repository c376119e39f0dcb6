"""The network log: a line for each connection, with no path, header or body."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from sandgate.base.paths import WorkspacePaths
from sandgate.base.storage import RecordLog

# `open` marks a connection that has lasted a while; it is logged again when it ends.
Outcome = Literal["allowed", "denied", "failed", "open"]


class LogEntry(Struct, frozen=True):
    time: float
    host: str
    port: int
    verdict: Outcome
    rule: str
    via: str
    sent: int = 0
    received: int = 0


def network_log(paths: WorkspacePaths) -> RecordLog[LogEntry]:
    return RecordLog(paths.network_log, LogEntry)
