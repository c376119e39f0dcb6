"""Shows the effective settings, and approves a project's files."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from sandgate.agents import registry
from sandgate.base import audit
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.config import layers, load, reference, trust
from sandgate.config.devcontainer import file as devcontainer_file
from sandgate.config.devcontainer.model import Devcontainer
from sandgate.config.document import read_bounded
from sandgate.config.globs import Globs
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import showing
from sandgate.images import devcontainer
from sandgate.operations.context import Context
from sandgate.operations.diagnostics.settings import check
from sandgate.workspace.original import Original

_MOST_AUDITED = 200


class Approval(Struct):
    """What approving a project's file would do."""

    path: Path | None  # None if the file has gone.
    grants: list[Json]
    dockerfile: tuple[Path, str] | None  # The Dockerfile that the file names, with its text.
    lifted: list[str]  # The restrictions and other settings that approval would take out of force.
    file: load.SettingsFile | None = None
    former: list[Json] = []  # What was approved before.


class DevcontainerApproval(Struct):
    found: Devcontainer
    dockerfile: str
    copied: list[str]  # The files that are passed to the image's build.
    fingerprint: str
    build_fingerprint: str | None


class Approved(Struct):
    settings: Approval | None
    devcontainer: DevcontainerApproval | None = None


def project_of(context: Context, workspace: str | None) -> Path | None:
    return context.workspace(workspace).original if workspace else context.project


def effective(context: Context, project: Path | None) -> list[Json]:
    loaded = context.settings_of(project)
    check(context.home, loaded)
    found = list(reference.describe(loaded.layer, defaults=True))
    for ceiling in loaded.settings.ceilings:
        found += (row | {"key": f"policy.{row['key']}"} for row in showing.rows(ceiling))
    return found


def agent_names(context: Context, project: Path | None) -> list[str]:
    """The agents' names, for shell completion and aliases. Broken settings cause no message."""
    try:
        return list(registry.known(load.load(context.home, project).settings))
    except SandgateError:
        return list(registry.BUILT_IN)


def _approval_of(file: load.SettingsFile | None, record: trust.Trust | None) -> Approval:
    approval = Approval(None, [], None, load.lifted_by_approval(record, file), file)
    if file:
        approval.path = file.path
        approval.grants = list(reference.describe(file.layer, defaults=False))
        dockerfile = layers.build(file.layer).image.dockerfile
        if dockerfile:
            approval.dockerfile = dockerfile, read_bounded(dockerfile).decode(errors="replace")
    return approval


def _other_lifted_settings(
    context: Context, original: Path, file: load.SettingsFile | None
) -> list[str]:
    """The settings that the project's file no longer has, but an earlier version keeps in force.

    `hide` and `deny` are left out, since `load.lifted_by_approval` lists those.
    """
    loaded, in_file = load.without_devcontainer(context.home, original), file.layer if file else {}
    still_in_force = {
        key: entry
        for key, entry in loaded.layer.items()
        if key not in (*in_file, layers.HIDE, layers.DENY) and not loaded.is_own(key)
    }
    lines = [
        f"{row['key']}: {json.dumps(row['value'])}"
        for row in reference.describe(still_in_force, defaults=False)
    ]
    read_only_in_file = in_file[layers.READ_ONLY].value if layers.READ_ONLY in in_file else ()
    return lines + [
        f"read_only: {rule}" for rule in loaded.untrusted_read_only if rule not in read_only_in_file
    ]


def _check_with_user_settings(context: Context, file: load.SettingsFile | None) -> None:
    if file:
        together = layers.merge(load.load(context.home, None).layer, file.layer)
        check(context.home, LoadedSettings(layers.build(together), together))


def trust_settings(context: Context, original: Path, file: load.SettingsFile | None) -> None:
    load.approve(context.home, original, file)
    # Only the settings' names are recorded, since a value may be a password.
    names = [".".join(key) for key in file.layer] if file else []
    _audit_trust(context, original, ".sandgate.yaml", file.fingerprint if file else None, names)


def _audit_trust(
    context: Context, original: Path, file: str, fingerprint: str | None, names: list[str]
) -> None:
    details = {"file": file, "fingerprint": fingerprint, "settings": names[:_MOST_AUDITED]}
    audit.record(context.home, "trust", original, None, **details)


def _approve_settings(
    context: Context, original: Path, confirm: Callable[[Approval], None]
) -> Approval | None:
    file, record = load.project_file(original), trust.read(context.home, original)
    if not file and not (record and record.has_settings):
        return None
    _check_with_user_settings(context, file)
    approval = _approval_of(file, record)
    approval.lifted += _other_lifted_settings(context, original, file)
    confirm(approval)
    trust_settings(context, original, file)
    return approval


def review_change(context: Context, agrees: Callable[[Approval], bool]) -> None:
    """If the project's file has changed since it was trusted, offer to approve the change.

    `agrees` is shown the change, and returns whether to approve it.
    """
    original = context.project
    record = trust.read(context.home, original) if original else None
    file = load.project_file(original) if original and record and record.fingerprint else None
    if not (original and record and file) or load.is_approved(record, file):
        return
    try:
        approval = _approval_of(file, record)
    except SandgateError:
        # The project's file names another file that cannot be read. `sandgate trust` reports that.
        return
    approval.lifted += _other_lifted_settings(context, original, file)
    approved = load.approved_layer(record, file.path)
    approval.former = list(reference.describe(approved, defaults=False))
    if load.names_approved_files(record, file):
        approval.dockerfile = None
    if agrees(approval):
        _check_with_user_settings(context, file)
        trust_settings(context, original, file)


def devcontainer_of(context: Context, original: Path) -> DevcontainerApproval | None:
    settings = load.without_devcontainer(context.home, original).settings
    path = devcontainer_file.locate(original, settings.image.devcontainer)
    if not path:
        return None
    file = devcontainer_file.load(path, original)
    found, layer = file.read(), None
    if found.build:
        layer = devcontainer.layer_for(found.build, Original(original), Globs(settings.hide))
    files = dict(layer.files) if layer else {}
    dockerfile = files.pop(devcontainer.DOCKERFILE, b"").decode(errors="replace")
    of_build = layer.fingerprint if layer else None
    return DevcontainerApproval(found, dockerfile, sorted(files), file.fingerprint, of_build)


def trust_devcontainer(context: Context, original: Path, approval: DevcontainerApproval) -> None:
    with trust.editing(context.home, original) as record:
        record.devcontainer = approval.fingerprint
        record.devcontainer_build = approval.build_fingerprint
    _audit_trust(context, original, approval.found.path.name, approval.fingerprint, [])


def _approve_devcontainer(
    context: Context, original: Path, confirm: Callable[[DevcontainerApproval], None]
) -> DevcontainerApproval | None:
    approval = devcontainer_of(context, original)
    if approval:
        confirm(approval)
        trust_devcontainer(context, original, approval)
    return approval


def approve(
    context: Context,
    workspace: str | None,
    confirm: Callable[[Approval], None],
    confirm_devcontainer: Callable[[DevcontainerApproval], None],
) -> Approved:
    """Trust the project's settings file and its dev container.

    Each `confirm` callback is shown exactly what would be trusted, and may raise to refuse it.
    """
    original = project_of(context, workspace)
    if not original:
        raise SandgateError("this is not a git repository", "change to your project's folder")
    approved = Approved(_approve_settings(context, original, confirm))
    try:
        approved.devcontainer = _approve_devcontainer(context, original, confirm_devcontainer)
    except SandgateError as error:
        if not approved.settings:
            raise
        context.reporter.warn(f"the dev container is not trusted: {error.summary}")
    if approved.settings or approved.devcontainer:
        return approved
    if trust.read(context.home, original):
        return Approved(Approval(None, [], None, []))
    raise SandgateError(
        f"{original} has no .sandgate.yaml and no dev container", "there is nothing to trust"
    )
