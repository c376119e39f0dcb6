"""Workspaces and profiles that are made for one check or login, and removed afterwards."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from sandgate.backends.base import Backend
from sandgate.backends.spec import OWNER_LABEL, PROFILE_LABEL
from sandgate.base import locks, logs
from sandgate.base.errors import EngineError, EngineRefusal
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.config.loaded import LoadedSettings
from sandgate.gateway.policy import exceptions
from sandgate.operations import erase
from sandgate.sandbox.client import stopping
from sandgate.sandbox.profiles.volumes import TEMPORARY_PROFILE_PREFIX
from sandgate.workspace.lifecycle import create, members
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.settings import store_for_scratch


def settings_for_check(loaded: LoadedSettings, *, keeps_files: bool = False) -> LoadedSettings:
    """Settings for a check: no keys, no MCP servers on the host, and no ports published there.

    The private files that `env_file` and `copy` name are left out too, unless `keeps_files` is set.
    """
    settings = loaded.settings
    inside = {name: server for name, server in settings.mcp.items() if not server.is_on_host}
    plain = structs.replace(
        settings, secrets={}, mcp=inside, network=structs.replace(settings.network, publish=())
    )
    return loaded.changed_to(plain if keeps_files else structs.replace(plain, env_file=(), copy=()))


def discard(ws: Workspace) -> None:
    stopping.stop(ws)
    erase.remove(ws.reread(), Reporter())


@contextmanager
def workspace(
    home: Home,
    like: Workspace | None,
    original: Original,
    tip: str | None,
    loaded: LoadedSettings,
    further: Sequence[tuple[Original, str | None]] = (),
) -> Iterator[Workspace]:
    """Make a scratch workspace that holds only the commit `tip`, and remove it afterwards.

    It gets the engine and the network exceptions of the workspace `like`. `further` has the
    repository and the commit of each member.
    """
    settings = loaded.settings
    name = f"scratch-{os.urandom(4).hex()}"
    recipe = create.NewWorkspace(name, scratch=True, scratch_tip=tip)
    ws = create.create(home, original, settings, recipe, Reporter())
    try:
        with locks.hold_while_alive(ws.paths.scratch_lock):
            store_for_scratch(ws, loaded)
            if like:
                exceptions.copy(like.paths.network_exceptions, ws.paths.network_exceptions)
            for other, commit in further:
                own = loaded.members[str(other.path)]
                of_member = structs.replace(recipe, scratch_tip=commit)
                member = members.make(ws, other, own, of_member, Reporter())
                store_for_scratch(member, loaded.changed_to(own))
            yield ws.save(engine=like.engine if like else None)
    finally:
        discard(ws)


@contextmanager
def profile(backend: Backend, home: Home, loaded: LoadedSettings) -> Iterator[LoadedSettings]:
    """Settings with a new profile, whose agents' volumes are removed afterwards."""
    name = TEMPORARY_PROFILE_PREFIX + os.urandom(4).hex()
    try:
        yield loaded.changed_to(structs.replace(loaded.settings, profile=name))
    finally:
        with logs.ignoring(EngineError, EngineRefusal):  # `gc` removes any that remain.
            for volume in backend.list("volume", {OWNER_LABEL: home.owner, PROFILE_LABEL: name}):
                backend.remove(volume)
