"""The settings that a workspace's sandbox runs with.

An ordinary workspace reads them from the user's and the project's settings files. A scratch
workspace uses the settings that were stored for it by the check that made it.
"""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.config.addresses import Rule
from sandgate.config.devcontainer.model import Devcontainer
from sandgate.config.load import load, protect_values
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.workspace.model import Workspace


class _Stored(Struct):
    """The fields of `LoadedSettings` that `LoadedSettings.changed_to` keeps."""

    settings: Settings
    project: Path | None
    devcontainer: Devcontainer | None
    untrusted_read_only: tuple[Rule | str, ...]
    trial_registries: tuple[str, ...]
    members: dict[str, Settings] = {}


def store_for_scratch(ws: Workspace, loaded: LoadedSettings) -> None:
    """Store a scratch workspace's settings. They apply from its next start, and go with it."""
    record = _Stored(*(getattr(loaded, name) for name in _Stored.__struct_fields__))
    storage.write(ws.paths.scratch_settings, record, durable=False)


def of_ordinary(ws: Workspace) -> LoadedSettings:
    """A member's restrictions hold for as long as the sandbox has it, whatever `with` says."""
    return load(ws.home, ws.original, [member.original for member in ws.read_members()])


def settings_for(ws: Workspace) -> LoadedSettings:
    if not ws.scratch:
        return of_ordinary(ws)
    stored = storage.read(ws.paths.scratch_settings, _Stored)
    if not stored:
        raise SandgateError(
            f"the scratch workspace '{ws.name}' has no settings", "run `sandgate gc`"
        )
    protect_values(stored.settings)
    return LoadedSettings(
        layer={}, **{name: getattr(stored, name) for name in _Stored.__struct_fields__}
    )
