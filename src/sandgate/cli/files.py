"""open and cp."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, parsed
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError, UsageError
from sandgate.sandbox import access, entry, transfer
from sandgate.text import count, some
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
    file = ws.host / f"{ws.slug}.code-workspace"
    folder = {"path": str(ws.clone), "name": f"{ws.original.name} (sandbox: {ws.name})"}
    file.write_text(json.dumps({"folders": [folder], "settings": _WINDOW_SETTINGS}, indent=2))
    return file


def open_command(
    workspace: Which = None,
    editor: Annotated[str | None, typer.Option(help="Such as code, cursor or idea.")] = None,
) -> None:
    """Open the sandbox clone in a window of its own.

    The editor is --editor, the `editor` setting, an IDE on PATH, or $EDITOR.

    Example: sandgate open --editor cursor
    """
    ws = context.current(workspace)
    named = (
        parsed(shlex.split, editor) if editor else context.settings_for(ws.original).settings.editor
    )
    installed = [name for name in (*_VS_CODE, *_JETBRAINS) if shutil.which(name)][:1]
    fallback = os.environ.get("VISUAL") or os.environ.get("EDITOR", "")
    argv = list(named or installed or parsed(shlex.split, fallback))
    if not argv or not shutil.which(argv[0]):
        cause = f"the editor '{argv[0]}' was not found" if argv else "no editor was found"
        raise SandgateError(cause, f"pass --editor, or open {ws.clone} yourself")
    with access.locked(ws, console) as runner:
        sync(ws, runner)
    if context.first_time("untrusted window"):
        console.note(
            "leave this window untrusted (Restricted Mode, or Safe Mode in JetBrains). The agent"
            " writes these files, and a trusted window's extensions run what they find there, such"
            " as eslint.config.js or node_modules, on your machine."
        )
    name = Path(argv[0]).stem
    argv += ["--new-window", str(_workspace_file(ws))] if name in _VS_CODE else [str(ws.clone)]
    # From the original: an editor may read settings from the folder that it starts in.
    if name in _JETBRAINS:
        quiet = subprocess.DEVNULL
        subprocess.Popen(
            argv, cwd=ws.original, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
    elif code := subprocess.run(argv, cwd=ws.original, check=False).returncode:
        raise SandgateError(f"{argv[0]} exited with {code}")


def _inside(word: str) -> str | None:
    prefix, colon, path = word.partition(":")
    return (path or ".") if colon and prefix in ("", "sandbox") else None


def cp_command(
    source: Annotated[str, typer.Argument(help="A path here, or :PATH in the sandbox.")],
    target: Annotated[str, typer.Argument(help="The other one.")],
    workspace: Which = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files on the host.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a file or folder in or out. A sandbox path starts with a colon.

    It is relative to the workspace. Links are not followed, and do not come out.

    \b
    Examples:
      sandgate cp ~/Desktop/bug.png :
      sandgate cp :coverage/report.html ~/Downloads
    """
    inner_source, inner_target = _inside(source), _inside(target)
    if bool(inner_source) == bool(inner_target):
        raise UsageError(
            "exactly one path must be in the sandbox", "start it with a colon: `:notes.txt`"
        )
    with entry.enter(context.current(workspace), console) as session:
        if inner_source:
            copied = transfer.copy_out(
                session.control, inner_source, Path(target), overwrite=overwrite
            )
        else:
            copied = transfer.copy_in(
                session.control, Path(os.path.abspath(source)), str(inner_target)
            )
            if copied.destination.startswith("/tmp") and not (
                session.info["held"] or session.info["commands"]
            ):
                console.warn(
                    "/tmp is emptied when the sandbox stops, which is now; copy to the workspace"
                )
        session.leave()
    if copied.skipped:
        console.warn(f"left out links, git dirs and special files: {some(copied.skipped)}")
    if as_json:
        output.show_json(copied._asdict())
    say(f"Copied {count(len(copied.files), 'file')} to {copied.destination}")
