"""status, ls and path."""

import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from sandgate import records
from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError
from sandgate.home import Home
from sandgate.records import Json
from sandgate.text import count, printable, some
from sandgate.units import show_duration
from sandgate.workspace import model
from sandgate.workspace.model import Workspace


def _describe(ws: Workspace, *, detailed: bool) -> Json:
    from sandgate.sandbox import access
    from sandgate.workspace.review import status, unpushed, unsaved
    from sandgate.workspace.sync.syncing import obstacle, sync

    run = records.read(ws.host / "run.json")
    found: Json = {
        "name": ws.name,
        "project": ws.original.name,
        "original": ws.original,
        "path": ws.clone,
        "base": ws.base,
        "form": ws.form,
        "engine": ws.engine and ws.engine["url"],
        "agent_name": ws.agent_name,
        "agent": run.get("agent"),
        "exit_code": run.get("exit_code"),
        "refused": run.get("refused", []),
        "created": ws.created,
    }
    with access.locked(ws, console) as runner:
        live = runner.ask("status") if runner else {}
        repo = sync(ws, runner, thorough=detailed)
        now, work = status.of(repo), unsaved.find(repo)
        found["warnings"] = status.warnings(repo, work) if detailed else []
        if detailed:
            commits = unpushed.by_ref(repo)
            found["unsaved"] = unsaved.describe(commits, work)
            found["elsewhere"] = unpushed.describe(unpushed.without(commits, now.unpushed))
            found["complete"] = not obstacle(repo) and not (repo.state.unsynced and not runner)
            found["damaged"] = bool(repo.state.damage)
    return found | {
        "state": "stopped" if not live else "running" if live["commands"] else "up",
        "published": live.get("published", {}),
        "branch": now.branch,
        "head": now.head,
        "ahead": len(now.unpushed),
        "behind": now.behind,
        "commits": [{"id": commit.id, "subject": commit.subject} for commit in now.unpushed],
        "dirty": work.files,
    }


def status_command(workspace: Which = None, as_json: AsJson = False) -> None:
    """Show the workspace's unpushed commits, uncommitted files and warnings.

    Example: sandgate status --json
    """
    ws = context.current(workspace)
    found = _describe(ws, detailed=True)
    if as_json:
        output.show_json(found)
    else:
        _show(ws, found)
    if found["damaged"]:
        raise SandgateError(
            "the agent's git dir is damaged, so this may not be all of its work",
            f"`sandgate recreate{ws.flag}` repairs it, and keeps the commits and files",
        )


def _show(ws: Workspace, found: Json) -> None:
    commits = [f"{c['id'][:7]} {printable(c['subject'][:200])}" for c in found["commits"][-10:]]
    dirty, behind = found["dirty"], found["behind"]
    nothing = "nothing" if found["complete"] else "unknown: see the warnings"
    output.fields(
        [
            ("Workspace", f"{ws.name} ({ws.form}, {found['state']})"),
            ("Clone", context.short(ws.clone)),
            ("Original", f"{context.short(ws.original)}, branch {ws.base}"),
            (
                "Branch",
                printable(found["branch"] or "detached") if found["branch"] != ws.base else "",
            ),
            (
                "To push",
                "\n".join([count(found["ahead"], "commit"), *commits]) if commits else nothing,
            ),
            (
                "To pull",
                "unknown" if behind is None else count(behind, "commit") if behind else "nothing",
            ),
            ("Uncommitted", f"{count(len(dirty), 'file')}: {some(dirty)}" if dirty else ""),
            ("Also only here", "\n".join(found["elsewhere"])),
            ("Published", some([f"{i} at localhost:{o}" for i, o in found["published"].items()])),
            ("Refused", some(found["refused"])),
        ]
    )
    for warning in found["warnings"]:
        console.warn(warning)


def _listing() -> list[Json]:
    found = []
    for ws in model.every(Home.find()):
        try:
            found.append(_describe(ws, detailed=False))
        except (SandgateError, OSError) as error:
            hint = f"; {error.hint}" if isinstance(error, SandgateError) and error.hint else ""
            console.warn(f"{ws.slug}: {error}{hint}")
            known = {"name": ws.name, "project": ws.original.name, "path": ws.clone}
            found.append(known | {"state": "broken", "created": ws.created, "engine": None})
    return found


def _row(found: Json) -> list[object]:
    state = found["state"]
    if state == "stopped" and found["exit_code"] is not None:
        state = f"exit {found['exit_code']}" if found["exit_code"] else "done"
    remote = found["engine"] and not found["engine"].startswith("unix:")
    behind = found.get("behind")
    return [
        found["project"],
        found["name"] + (f" @{found['engine'].split('/')[2].rpartition('@')[2]}" if remote else ""),
        found.get("agent") or "-",
        state,
        f"+{found.get('ahead', '?')} -{'?' if behind is None else behind}",
        len(found.get("dirty", ())),
        len(found.get("refused", ())),
        show_duration(time.time() - found["created"]),
    ]


def ls_command(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it live.")] = False,
    as_json: AsJson = False,
) -> None:
    """List every project's workspaces. COMMITS is +to push and -to pull.

    Example: sandgate ls --watch
    """
    headings = ("PROJECT", "WORKSPACE", "AGENT", "STATE", "COMMITS", "DIRTY", "REFUSED", "AGE")
    while True:
        listing = _listing()
        if as_json:
            output.show_json(listing, line=watch)
        else:
            if watch and sys.stdout.isatty():
                sys.stdout.write("\x1b[H\x1b[2J")
            if listing:
                output.table(headings, map(_row, listing), {"running": "green", "broken": "red"})
            else:
                say("No workspaces yet. Run `agent-start` in a repository.")
        if not watch:
            return
        time.sleep(2)


def path_command(
    workspace: Which = None,
    other: Annotated[
        bool, typer.Option("--other", help="Inside a sandbox clone, print the original.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the sandbox clone's path.

    Example: git -C "$(sandgate path)" log
    """
    from sandgate.workspace import integrity

    ws = context.current(workspace)
    leaving = other and context.here().is_relative_to(ws.clone)
    if not leaving:
        with suppress(integrity.CloneGone):  # Only a clone that is not safe to enter is withheld.
            integrity.check(ws)
    if as_json:
        output.show_json({"path": ws.clone, "original": ws.original, "inside": ws.inside})
    else:
        print(ws.original if leaving else ws.clone)
