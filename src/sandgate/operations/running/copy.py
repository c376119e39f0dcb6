"""Copies files into and out of the sandbox."""

from __future__ import annotations

import os
from pathlib import Path

from sandgate.base.container_paths import TEMPORARY
from sandgate.operations.context import Context
from sandgate.sandbox import files
from sandgate.sandbox.client import entry
from sandgate.sandbox.files import Copied
from sandgate.sandbox.protocol.control import Purpose
from sandgate.workspace.model import Workspace


def copy_out(
    context: Context, ws: Workspace, source: str, target: Path, *, overwrite: bool
) -> Copied:
    with entry.enter(ws, context.reporter, Purpose.FILES) as session:
        copied = files.copy_out(session.control, source, target, ws.clone, overwrite=overwrite)
        session.leave()
    return copied


def copy_in(context: Context, ws: Workspace, source: Path, target: str) -> Copied:
    with entry.enter(ws, context.reporter, Purpose.FILES) as session:
        copied = files.copy_in(session.control, Path(os.path.abspath(source)), target)
        stays_up = session.info.held or session.info.commands
        for folder in TEMPORARY:
            if Path(copied.destination).is_relative_to(folder) and not stays_up:
                context.reporter.warn(
                    f"{folder} is emptied when the sandbox stops, which is now; copy to the workspace"
                )
        session.leave()
    return copied
