"""What an agent's run came to."""

from __future__ import annotations

from sandgate.cli import output
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError
from sandgate.git import objects
from sandgate.git.objects import Commit
from sandgate.records import Json
from sandgate.sandbox import access
from sandgate.text import count, printable, some
from sandgate.units import show_duration
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.review import status, unsaved
from sandgate.workspace.sync.syncing import sync


def commit_json(commit: Commit) -> Json:
    return {"id": commit.id, "subject": commit.subject, "author": commit.author}


def commit_lines(commits: list[Commit], most: int = 15) -> str:
    lines = [f"{commit.id[:7]} {printable(commit.subject[:200])}" for commit in commits[-most:]]
    earlier = [f"({len(commits) - most:,} earlier)"] if len(commits) > most else []
    return "\n".join([*earlier, *lines])


def show(ws: Workspace, run: Json, *, as_json: bool) -> None:
    commits, dirty, warnings = [], [], []
    try:
        with access.locked(ws, console) as runner:
            repo = sync(ws, runner, thorough=True)
            head, before = (
                repo.state.busy_tip or repo.git.resolve("HEAD"),
                [run["head"], *TransferHistory(ws).seen],
            )
            commits = objects.commits(repo.git, filter(None, [head]), filter(None, before))
            work = unsaved.find(repo)
            dirty, warnings = work.files, status.warnings(repo, work)
    except SandgateError as error:
        warnings = ["; ".join(filter(None, (error.cause, error.hint)))]
    seconds, refused = run["finished"] - run["started"], run.get("refused", [])
    if as_json:
        output.show_json(
            {
                "workspace": ws.name,
                "agent": run["agent"],
                "exit_code": run["exit_code"],
                "seconds": round(seconds, 2),
                "commits": [commit_json(commit) for commit in commits],
                "uncommitted": dirty,
                **{f"hosts_{kind}": run.get(kind, []) for kind in ("reached", "refused", "failed")},
                "warnings": warnings,
            }
        )
        return
    say()
    say(
        f"{run['agent']} exited with {run['exit_code']} after {show_duration(seconds)}.",
        style="bold",
    )
    rows = [
        ("Commits", commit_lines(commits) or "none"),
        ("Uncommitted", f"{count(len(dirty), 'file')}: {some(dirty)}" if dirty else ""),
        ("Refused", f"{some(refused)} (see `sandgate allow --help`)" if refused else ""),
        ("Unreachable", some(run.get("failed", []))),
        (
            "Next",
            f"`sandgate diff{ws.flag}` to review, `agent-push{ws.flag}` to take it"
            if commits or dirty
            else "",
        ),
    ]
    output.fields(rows, say)
    for warning in warnings:
        console.warn(warning)
