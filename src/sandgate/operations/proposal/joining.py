"""Proposes `with`, for a start in a folder that holds several repositories."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from shlex import quote

import yaml
from msgspec import structs

from sandgate.base import logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import abbreviated
from sandgate.config import layers, load, trust
from sandgate.config.reader import read_layer
from sandgate.operations import settings as approvals
from sandgate.operations.context import Context
from sandgate.operations.proposal import project
from sandgate.operations.proposal.project import Proposal


def repositories_in(folder: Path) -> list[Path]:
    with logs.ignoring(OSError):
        inside = (each for each in folder.iterdir() if not each.is_symlink())
        return sorted(each for each in inside if each.name[0] != "." and (each / ".git").exists())
    return []


def line_for(members: Sequence[Path]) -> str:
    named = {"with": [f"../{member.name}" for member in members]}
    return yaml.safe_dump(named, default_flow_style=None, width=1000, allow_unicode=True)


def propose(context: Context, lead: Path, members: Sequence[Path]) -> Proposal:
    """For a lead that has no settings. It also installs for each member that has none."""
    proposal, steps = project.make(context, lead), []
    for member in members:
        if not project.has_own_settings(context, member):
            setup = project.make(context, member).settings.get("setup")
            steps += [f"(cd {quote(f'../{member.name}')} && {setup})"] if setup else []
    settings = yaml.safe_load(line_for(members)) | proposal.settings
    if steps:
        settings["setup"] = " && ".join([*steps, *filter(None, [settings.get("setup")])])
    return structs.replace(proposal, settings=settings)


def how_to_add(lead: Path, members: Sequence[Path]) -> str:
    return (
        f"add `{line_for(members).strip()}` to .sandgate.yaml in {abbreviated(lead)}, and run"
        " `sandgate trust` and `agent-start` there"
    )


def add_to_settings(context: Context, lead: Path, members: Sequence[Path]) -> None:
    """Add the line to a file that is trusted as it stands, and trust the result."""
    file, record = load.project_file(lead), trust.read(context.home, lead)
    if not (file and record and load.is_approved(record, file)) or layers.WITH in file.layer:
        raise SandgateError(
            "its settings are not trusted, or have `with`", how_to_add(lead, members)
        )
    addition = (b"" if file.content.endswith(b"\n") else b"\n") + line_for(members).encode()
    try:
        read_layer(file.path, file.content + addition)
    except UsageError:
        raise SandgateError(
            f"no line can be added to {file.path}", how_to_add(lead, members)
        ) from None
    with file.path.open("ab") as opened:
        opened.write(addition)
    written = load.project_file(lead)
    if written and written.content == file.content + addition:
        approvals.trust_settings(context, lead, written)
