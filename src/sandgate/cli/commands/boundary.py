"""`inspect`, `verify` and `doctor`: show and test a sandbox's boundary, and check the machine."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sandgate.base.checks import Check
from sandgate.base.serialization import Json
from sandgate.base.text import count, printable
from sandgate.cli import output
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import say
from sandgate.cli.show_rules import show_rules
from sandgate.operations.diagnostics import doctor, inspection
from sandgate.operations.diagnostics.verify import run

_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow", "not checked": "yellow"}


def _show_checks(checks: list[Check]) -> None:
    output.table(
        ("CHECK", "RESULT", "SEEN"), ((c.id, c.status, c.detail) for c in checks), _COLOURS
    )
    for check in checks:
        if check.remedy:
            output.result(check.remedy, f"{check.id}: ", _COLOURS[check.status])


def _mount_line(mount: Json) -> str:
    line = f"{mount['target']} ({mount['mode']} {mount['type']})"
    return f"{line} from {mount['source']}" if mount["source"] else line


def _show_inner_engine(found: Json) -> None:
    rows = {
        "Inner engine": found["container"],
        "Privileges": ", ".join(
            (["privileged"] if found["privileged"] else []) + found["security_options"]
        ),
        "Capabilities": ", ".join(found["capabilities"]),
        "Devices": ", ".join(found["devices"]),
        "Mounts": "\n".join(map(_mount_line, found["mounts"])),
        "Images": ", ".join(found["images"]),
        "Relaxed for it": "\n".join(found["relaxes"]),
    }
    output.fields((label, text or "none") for label, text in rows.items())
    output.result()


def _show_account(found: Json) -> None:
    keys = [
        f"{key['name']}: {key['source']}, for {key['upstream']} ({key['state']})"
        for key in found["keys"]
    ]
    limits = [f"{name} {value or 'none'}" for name, value in found["limits"].items()]
    privileges = (["privileged"] if found["privileged"] else []) + found["security_options"]
    rows = {
        "Container": found["container"],
        "Engine": found["engine"],
        "Image": found["image"],
        "Runtime": found["runtime"],
        "User": found["user"],
        "Root": "read-only" if found["read_only_root"] else "writable",
        "Privileges": ", ".join(privileges),
        "Capabilities": ", ".join(found["capabilities"]),
        "Devices": ", ".join(found["devices"]),
        "Sockets": ", ".join(map(printable, found["sockets"])),
        "Mounts": "\n".join(map(_mount_line, found["mounts"])),
        "Variables": " ".join(found["variables"]),
        "From env_file": " ".join(found["env_file"]),
        "Copied files": ", ".join(map(printable, found["copy"])),
        "Keys": "\n".join(keys),
        "Host MCP": "\n".join(
            f"{name}: {each['server']}, for {', '.join(each['tools'])}"
            for name, each in found["host_mcp"].items()
        ),
        "Repositories": "\n".join(
            f"{each['inside']} from {each['original']}" for each in found["with"]
        ),
        "Limits": ", ".join(limits),
        "Policy": "\n".join(
            f"{each['path']}, for {', '.join(each['ceilings']) or 'nothing'}"
            for each in found["policy"]
        ),
        "Network device": found["network_mode"],
    }
    output.fields((label, text or "none") for label, text in rows.items())
    output.result()
    if found["containers"]:
        _show_inner_engine(found["containers"])
    show_rules(found["network"])


def inspect_command(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """List all that the sandbox has been given, from the engine's own account.

    A stopped sandbox is started for a moment.

    Example: sandgate inspect --json
    """
    here = context()
    found = inspection.inspect(here, here.workspace(workspace))
    if as_json:
        output.show_json(found)
    else:
        _show_account(found)


def verify_command(
    workspace: WorkspaceOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the report here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test the boundary, in a disposable sandbox with this workspace's settings.

    It uses canaries and its own loopback listeners: no real key, no work of yours.

    Example: sandgate verify --report verify.json
    """
    verified = run.verify(context(), workspace, report)
    if as_json:
        output.show_json(verified.report)
    else:
        _show_checks(verified.checks)
    failed = sum(check.status == "fail" for check in verified.checks)
    say(
        f"{count(failed, 'check')} of {len(verified.checks)} failed. The report, with what it"
        f" cannot prove, is {verified.saved_at}"
    )
    raise typer.Exit(1 if failed else 0)


def doctor_command(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """Check git, the settings, the keys, the engine, the image, the disk and leftovers.

    Each key is proved with one call that costs nothing.

    With --json it prints what a bug report needs, and no secret.

    Example: sandgate doctor
    """
    examined = doctor.doctor(context(), workspace)
    checks = examined.checks
    if as_json:
        output.show_json(examined.report)
    else:
        _show_checks(checks)
    raise typer.Exit(1 if any(check.status == "fail" for check in checks) else 0)
