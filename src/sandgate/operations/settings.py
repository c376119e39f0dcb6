"""Shows the effective settings, and approves a project's file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from sandgate.agents import registry
from sandgate.config import layers, load, reference, trust
from sandgate.diagnostics.settings import check
from sandgate.errors import SandgateError
from sandgate.operations.context import Context
from sandgate.serialization import Json


class Approval(Struct):
    """What approving a project's file would do."""

    path: Path | None  # None if the file has gone.
    grants: list[Json]
    dockerfile: tuple[Path, str] | None  # The one that it names, with its text.
    lifted: list[str]


def project_of(context: Context, workspace: str | None) -> Path | None:
    return context.workspace(workspace).original if workspace else context.project


def effective(context: Context, project: Path | None) -> list[Json]:
    loaded = context.settings_of(project)
    check(context.home, loaded)
    return list(reference.describe(loaded.layer, defaults=True))


def agent_names(context: Context, project: Path | None) -> list[str]:
    """For the shell, where broken settings must cause no message."""
    try:
        return list(registry.known(load.load(context.home, project).settings))
    except SandgateError:
        return list(registry.BUILT_IN)


def approve(
    context: Context, workspace: str | None, confirm: Callable[[Approval], None]
) -> Approval:
    """`confirm` is shown exactly what gets trusted, and may raise to refuse it."""
    original = project_of(context, workspace)
    if not original:
        raise SandgateError("this is not a git repository", "change to your project's folder")
    file, record = load.project_file(original), trust.read(context.home, original)
    if not file and not record:
        raise SandgateError(f"{original} has no .sandgate.yaml", "there is nothing to trust")
    approval = Approval(None, [], None, load.lifted_by_approval(record, file))
    if file:
        together = layers.merge(load.load(context.home, None).layer, file.layer)
        check(context.home, load.Loaded(layers.build(together), together))
        approval.path = file.path
        approval.grants = list(reference.describe(file.layer, defaults=False))
        dockerfile = layers.build(file.layer).image.dockerfile
        if dockerfile:
            text = load.read_bounded(dockerfile).decode(errors="replace")
            approval.dockerfile = dockerfile, text
    confirm(approval)
    load.approve(context.home, original, file)
    return approval
