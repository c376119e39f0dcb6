"""Opens the sandbox clone in the user's editor."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from sandgate.base.errors import SandgateError, parse_argument
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync.syncing import sync

_VS_CODE = ("code", "cursor", "code-insiders", "codium", "windsurf")
_JETBRAINS = ("idea", "pycharm", "webstorm", "goland", "rider", "clion", "rubymine", "phpstorm")
_WINDOW_SETTINGS = {
    "git.autoRepositoryDetection": False,
    "git.repositoryScanMaxDepth": 0,
    "git.detectSubmodules": False,
    "git.detectWorktrees": False,
    "task.allowAutomaticTasks": "off",
    "task.autoDetect": "off",
}


def _workspace_file(ws: Workspace) -> Path:
    file = ws.paths.editor_window
    folders = [
        {"path": str(each.clone), "name": f"{each.original.name} (sandbox: {ws.name})"}
        for each in ws.repositories()
    ]
    file.write_text(json.dumps({"folders": folders, "settings": _WINDOW_SETTINGS}, indent=2))
    return file


def _editor(context: Context, ws: Workspace, named: str | None) -> list[str]:
    chosen = (
        parse_argument(shlex.split, named) if named else context.settings_for(ws).settings.editor
    )
    installed = [name for name in (*_VS_CODE, *_JETBRAINS) if shutil.which(name)]
    fallback = os.environ.get("VISUAL") or os.environ.get("EDITOR", "")
    argv = list(chosen or installed[:1] or parse_argument(shlex.split, fallback))
    if not argv or not shutil.which(argv[0]):
        cause = f"the editor '{argv[0]}' was not found" if argv else "no editor was found"
        raise SandgateError(cause, f"pass --editor, or open {ws.clone} yourself")
    return argv


def open_clone(context: Context, ws: Workspace, editor: str | None) -> None:
    argv = _editor(context, ws, editor)
    for each in ws.repositories():
        with locking.locked(each, context.reporter) as running:
            sync(each, running)
    if context.is_first_time("untrusted window"):
        context.reporter.note(
            "leave this window untrusted (Restricted Mode, or Safe Mode in JetBrains). The agent"
            " writes these files, and a trusted window's extensions run what they find there, such"
            " as eslint.config.js or node_modules, on your machine."
        )
    name = Path(argv[0]).stem
    argv += ["--new-window", str(_workspace_file(ws))] if name in _VS_CODE else [str(ws.clone)]
    # The editor is started in the original, because it may read settings from its current folder,
    # and the agent writes the clone's files.
    if name in _JETBRAINS:
        quiet = subprocess.DEVNULL
        subprocess.Popen(
            argv, cwd=ws.original, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
        return
    code = subprocess.run(argv, cwd=ws.original, check=False).returncode
    if code:
        raise SandgateError(f"{argv[0]} exited with {code}")
