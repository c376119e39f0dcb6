"""inspect, verify and doctor."""

from pathlib import Path
from typing import Annotated

import typer

from sandgate.checks import Check
from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.home import Home
from sandgate.text import count, printable
from sandgate.workspace import model

_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow", "not checked": "yellow"}


def _show_checks(checks: list[Check]) -> None:
    output.table(
        ("CHECK", "RESULT", "SEEN"), ((c.id, c.status, c.detail) for c in checks), _COLOURS
    )
    for check in checks:
        if check.remedy:
            output.result(check.remedy, f"{check.id}: ", _COLOURS[check.status])


def inspect_command(workspace: Which = None, as_json: AsJson = False) -> None:
    """List all that the sandbox has been given, from the engine's own account.

    A stopped sandbox is started for a moment.

    Example: sandgate inspect --json
    """
    from sandgate.cli.network import show_rules
    from sandgate.diagnostics.inspection import account

    ws = context.current(workspace)
    found = account(ws, context.settings_for(ws.original), console)
    if as_json:
        return output.show_json(found)
    mounts = [
        f"{m['target']} ({m['mode']} {m['type']}){m['source'] and ' from ' + m['source']}"
        for m in found["mounts"]
    ]
    named = [
        f"{key['name']}: {key['source']}, for {key['upstream']} ({key['state']})"
        for key in found["keys"]
    ]
    limits = (f"{name} {value or 'none'}" for name, value in found["limits"].items())
    rows = {
        "Container": found["container"],
        "Engine": found["engine"],
        "Image": found["image"],
        "Runtime": found["runtime"],
        "User": found["user"],
        "Root": "read-only" if found["read_only_root"] else "writable",
        "Privileges": ", ".join(["privileged"] * found["privileged"] + found["security_options"]),
        "Capabilities": ", ".join(found["capabilities"]),
        "Devices": ", ".join(found["devices"]),
        "Sockets": ", ".join(map(printable, found["sockets"])),
        "Mounts": "\n".join(mounts),
        "Variables": " ".join(found["variables"]),
        "Keys": "\n".join(named),
        "Limits": ", ".join(limits),
        "Network device": found["network_mode"],
    }
    output.fields((label, text or "none") for label, text in rows.items())
    output.result()
    return show_rules(found["network"])


def verify_command(
    workspace: Which = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the report here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test the boundary, in a disposable sandbox with this workspace's settings.

    It uses canaries and its own loopback listeners: no real key, no work of yours.

    Example: sandgate verify --report verify.json
    """
    from sandgate.diagnostics.verify import run

    home = Home.find()
    like = context.current(workspace) if workspace else model.find(home, context.here(), None)
    loaded = context.settings_for(context.project())
    checks, facts = run.verify(home, like, loaded, console)
    found, saved = run.save_report(home, checks, facts, report)
    failed = sum(check.status == "fail" for check in checks)
    output.show_json(found) if as_json else _show_checks(checks)
    say(
        f"{count(failed, 'check')} of {len(checks)} failed. The report, with what it cannot prove, is {saved}"
    )
    raise typer.Exit(1 if failed else 0)


def doctor_command(workspace: Which = None, as_json: AsJson = False) -> None:
    """Check git, the settings, the engine, the image, the disk and leftovers.

    Example: sandgate doctor
    """
    from sandgate.diagnostics.doctor import examine

    home = Home.find()
    checks = list(examine(home, model.find(home, context.here(), workspace), context.project()))
    output.show_json({"checks": [c._asdict() for c in checks]}) if as_json else _show_checks(checks)
    raise typer.Exit(1 if any(check.status == "fail" for check in checks) else 0)
