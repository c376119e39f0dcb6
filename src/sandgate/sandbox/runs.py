"""The record of a workspace's latest agent run, which outlives its sandbox."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path

from sandgate import records
from sandgate.config.addresses import join_port
from sandgate.gateway.log import Event, RotatingFile
from sandgate.records import Json
from sandgate.workspace.model import Workspace

_MAX_HOSTS = 500


def record_file(ws: Workspace) -> Path:
    return ws.host / "run.json"


def output_file(ws: Workspace) -> RotatingFile:
    return RotatingFile(ws.host / "agent.log", 16 * 1024**2)


class Tally:
    """The hosts that a sandbox reached and was refused during some span."""

    def __init__(self) -> None:
        self.hosts: dict[str, Counter[str]] = {
            k: Counter() for k in ("reached", "refused", "failed")
        }

    def add(self, event: Event) -> bool:
        """Returns whether the host is new."""
        hosts = self.hosts[{"denied": "refused", "failed": "failed"}.get(event.verdict, "reached")]
        name = join_port(event.host, event.port)
        if name in hosts or len(hosts) < _MAX_HOSTS:
            hosts[name] += 1
        return hosts[name] == 1

    def summary(self) -> Json:
        return {
            kind: [name for name, _ in hosts.most_common()] for kind, hosts in self.hosts.items()
        }


class Run:
    def __init__(self, ws: Workspace, fields: Json) -> None:
        self._file, self.tally = record_file(ws), Tally()
        self.fields = {**fields, "started": time.time(), "finished": None, "exit_code": None}
        self.save()

    def save(self, **changes: object) -> None:
        self.fields |= changes
        records.write(self._file, self.fields | self.tally.summary())


def is_live(ws: Workspace, run: Json) -> bool:
    """A record that is unfinished may be one whose supervisor was killed."""
    if not run or run["finished"]:
        return False
    return records.is_held(ws.host / "containers" / run["container"])
