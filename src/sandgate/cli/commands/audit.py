"""`audit`: what was started, allowed, trusted, landed and spent, in all projects."""

from __future__ import annotations

import time
from typing import Annotated

import typer

from sandgate.base.errors import SandgateError, parse_argument
from sandgate.base.serialization import Json, from_plain
from sandgate.base.text import count, list_briefly, printable
from sandgate.base.units import parse_duration
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context, not_empty, refuse_together
from sandgate.cli.output import say
from sandgate.gateway.usage import Usage
from sandgate.operations import audit
from sandgate.operations.audit import Story

_MOST_SHOWN = 100


def _flags(event: Json) -> str:
    flags = [f"{flag['path']} ({flag['kind']})" for flag in event["flags"]]
    if not flags:
        return "no flags"
    how = "at the question" if event.get("asked") else "with --accept-flagged"
    return f"{count(event['flags_accepted'], 'flag')} accepted {how}: {list_briefly(flags)}"


def _details(event: Json) -> list[object]:
    match event["event"]:
        case "start":
            return [event["agent"], event["model"], event["provider"]]
        case "end":
            code = "killed" if event["exit_code"] is None else f"exit {event['exit_code']}"
            made = count(len(event["commits"]), "commit")
            return [
                event["agent"],
                event["model"],
                code,
                made,
                from_plain(event["usage"], Usage).cost,
            ]
        case "reached" | "refused":
            return [event["host"], event["agent"]]
        case "usage":
            return [event["model"], from_plain(event["usage"], Usage)]
        case "push":
            made = f"{count(len(event['commits']), 'commit')} to {event['branch']}"
            return [f"{made} at {event['after'][:7]}", event["agent"], _flags(event)]
        case "undo":
            return [f"{count(len(event['commits']), 'commit')} from {event['branch']}"]
        case "rule":
            return [f"{'removed ' if event['removed'] else ''}{event['action']} {event['rule']}"]
        case "trust":
            return [event["file"], list_briefly(event["settings"], 10)]
        case "key":
            return [f"{event['action']} {event['name']}"]
        case "remove":
            return ["with work discarded" if event["discarded_work"] else ""]
    return []


def _when(event: Json) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(event["at"]))


def _show_events(events: list[Json]) -> None:
    rows = [
        (
            _when(event),
            event["event"],
            event["project"] or "-",
            event["workspace"] or "-",
            ", ".join(str(part) for part in _details(event) if part),
        )
        for event in events
    ]
    output.table(("WHEN", "EVENT", "PROJECT", "WORKSPACE", "DETAILS"), rows)


def _show_story(story: Story) -> None:
    rows = [("Commit", story.commit)]
    if not story.runs:
        rows.append(("Agent", "none was running when it was made"))
    for run in story.runs:
        through = f", through {run.provider}" if run.provider else ""
        rows += [
            ("Agent", run.agent or "no longer on record"),
            ("Model", list_briefly(list(run.by_model)) + through),
            ("Usage", str(run.usage) if run.by_model else "no call was counted"),
            ("Reached", list_briefly(run.hosts_reached, 20) or "nothing"),
            ("Refused", list_briefly(run.hosts_refused, 20)),
        ]
    moves = [event for event in story.events if event["event"] in ("push", "undo")]
    for event in moves:
        where = f"{_when(event)}, {event['branch']} in {event['project']}"
        rows.append(
            ("Landed", f"{where}; {_flags(event)}")
            if event["event"] == "push"
            else ("Undone", where)
        )
    rows.append(("Landed", "" if moves else "not under this id"))
    output.fields((label, printable(text)) for label, text in rows)


def audit_command(
    commit: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Tell who made this commit, and how.", callback=not_empty),
    ] = None,
    project: Annotated[bool, typer.Option("--project", help="Only this project's.")] = False,
    workspace: WorkspaceOption = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only the last 12h, 7d or so.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what was started, allowed, trusted, landed and spent, in all projects.

    The record stays when a workspace is removed. It holds no key and no prompt.

    \b
    Examples:
      sandgate audit --project --since 7d
      sandgate audit --commit 1a2b3c4
    """
    here = context()
    if commit:
        for name, value in {"--project": project, "-w": workspace, "--since": since}.items():
            refuse_together({"--commit": True, name: bool(value)}, "choose one")
        story = audit.story_of(here.home, commit)
        (output.show_json if as_json else _show_story)(story)
        return
    seconds = None if since is None else parse_argument(parse_duration, since)
    original = here.project if project or workspace else None
    if project and not original:
        raise SandgateError("this is not a git repository", "change to your project's folder")
    events = audit.events(here.home, original, workspace, seconds)
    if as_json:
        output.show_json({"events": events})
    elif not events:
        say("Nothing is on record.")
    else:
        shown = events if since else events[-_MOST_SHOWN:]
        if len(shown) < len(events):
            say(
                f"These are the last {len(shown)} of {len(events):,}; --since or --json shows more."
            )
        _show_events(shown)
