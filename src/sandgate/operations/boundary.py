"""Evidence about the boundary and this machine."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from sandgate.base.checks import Check
from sandgate.base.serialization import Json
from sandgate.operations.context import Context
from sandgate.operations.diagnostics import bug_report, inspection
from sandgate.operations.diagnostics.doctor import examine
from sandgate.operations.diagnostics.verify import run
from sandgate.sandbox.client import entry
from sandgate.workspace.model import Workspace


class Verified(Struct):
    checks: list[Check]
    report: Json
    saved_at: Path


class Examined(Struct):
    checks: list[Check]
    report: Json


def inspect(context: Context, ws: Workspace) -> Json:
    loaded = context.settings_for(ws)
    with entry.enter(ws, context.reporter) as session:
        found = inspection.of_session(session, loaded)
        session.leave()
    return found


def verify(context: Context, workspace: str | None, report: Path | None) -> Verified:
    like = context.workspace(workspace) if workspace else context.find(None)
    checks, facts = run.verify(context.home, like, context.settings(), context.reporter)
    return Verified(checks, *run.save_report(context.home, checks, facts, report))


def doctor(context: Context, workspace: str | None) -> Examined:
    ws, project = context.optional_workspace(workspace), context.project
    checks = list(examine(context.home, ws, project))
    return Examined(checks, bug_report.make(context.home, ws, project, checks))
