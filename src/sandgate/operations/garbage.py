"""`gc`: finds and removes leftovers, on the disk and on the engines.

Only what belongs to this state folder is touched, since other users may share an engine.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from sandgate.backends import registry
from sandgate.backends.base import Backend, Resource
from sandgate.backends.spec import (
    INSTALLER_LABEL,
    OWNER_LABEL,
    POD_USER,
    PROFILE_LABEL,
    SANDBOX_LABEL,
    WORKSPACE_LABEL,
)
from sandgate.base import locks, logs
from sandgate.base.errors import EngineError, SandgateError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.config.load import load
from sandgate.config.schema import Settings
from sandgate.images import addons
from sandgate.images.layer import REPOSITORIES
from sandgate.images.project import blueprint_for
from sandgate.operations import scratch
from sandgate.operations.context import Context
from sandgate.sandbox.profiles.volumes import TEMPORARY_PROFILE_PREFIX
from sandgate.sandbox.start.facts import start_facts
from sandgate.workspace import lookup
from sandgate.workspace.lifecycle import create
from sandgate.workspace.model import Workspace
from sandgate.workspace.untrusted import remove_tree

_DAY = 24 * 3600
# Matches the tags that Sandgate gives to images. Labels are not enough, because an image that the
# user builds on top of one of Sandgate's inherits its labels.
_OWN_TAG = re.compile(
    rf"(?:localhost/|docker\.io/library/)?((?:{'|'.join(REPOSITORIES)}):[0-9a-f]{{16}})"
)


class Leftover(Struct, frozen=True):
    kind: str
    name: str
    remove: Callable[[], object]


def _remove_lock(file: Path) -> None:
    with suppress(BlockingIOError), locks.hold_and_remove(file, locks.Rank.RECORD, wait=False):
        pass


def _on_disk(home: Home) -> Iterator[Leftover]:
    for file in sorted(home.locks.glob("*")):
        if not locks.is_held(file):
            yield Leftover("lock", str(file), partial(_remove_lock, file))
    in_use = {home.downloads_of(ws.original) for ws in lookup.recorded(home)}
    for folder in sorted(set(home.downloads.glob("*")) - in_use):
        yield Leftover("folder", str(folder), partial(remove_tree, folder))
    for ws in lookup.unfinished(home):
        if not locks.is_held(home.creation_lock(ws.slug)):
            yield Leftover("unfinished workspace", ws.slug, partial(create.erase, ws))
    for ws in lookup.recorded(home):
        lock = ws.paths.scratch_lock
        if ws.scratch and lock.exists() and not locks.is_held(lock):
            yield Leftover("scratch workspace", ws.slug, partial(scratch.discard, ws))
        for folder in ws.paths.bridges.glob("*"):
            if time.time() - folder.stat().st_mtime > _DAY:
                yield Leftover("folder", str(folder), partial(remove_tree, folder))


def _is_abandoned(container: Resource, known: Mapping[str, Workspace], *, building: bool) -> bool:
    ws = known.get(container.labels.get(WORKSPACE_LABEL, ""))
    if ws:
        return not locks.is_held(ws.paths.markers / container.labels[SANDBOX_LABEL])
    return not building


def _is_orphan(volume: Resource, known: Mapping[str, Workspace]) -> bool:
    if volume.labels.get(PROFILE_LABEL, "").startswith(TEMPORARY_PROFILE_PREFIX):
        return not any(locks.is_held(ws.paths.scratch_lock) for ws in known.values())
    slug = volume.labels.get(WORKSPACE_LABEL)
    return bool(slug) and slug not in known


def _needed_images_and_addons(home: Home, backend: Backend) -> set[str]:
    """The tags of the images, and the names of the add-ons' volumes, that some project needs."""
    known, wanted = lookup.recorded(home), set()
    places = {(ws.original, folder) for ws in known for folder in ("", start_facts(ws).folder)}
    for original, folder in ((None, ""), *places):
        with logs.ignoring(SandgateError):
            loaded = load(home, original)
            user = POD_USER if loaded.settings.engine.kubernetes else backend.probe().user
            found = blueprint_for(home, loaded, user, folder)
            tools = (addons.of_tool(each, found.recipe.installer.tag) for each in found.tools)
            wanted |= {addon.volume for addon in (*found.recipe.agents.values(), *tools) if addon}
            wanted |= {*found.recipe.tags, found.recipe.adapters.volume}
            if found.recipe.engine:
                wanted.add(addons.docker_client(found.recipe.engine.tag).volume)
    return wanted


def _outdated(home: Home, backend: Backend) -> Iterator[Resource]:
    wanted = _needed_images_and_addons(home, backend)
    for image in backend.list("image", {OWNER_LABEL: home.owner}):
        tag = _OWN_TAG.fullmatch(image.name)
        if tag and tag[1] not in wanted and not image.in_use:
            yield image
    for volume in backend.list("volume", {INSTALLER_LABEL: home.owner}):
        if volume.name not in wanted and not volume.in_use:
            yield volume


def _on_engine(home: Home, backend: Backend) -> list[Leftover]:
    backend.probe()
    ours = {OWNER_LABEL: home.owner}
    containers, volumes = backend.list("container", ours), backend.list("volume", ours)
    # The records are read after the engine's lists. In the other order, the volumes of a workspace
    # that is made in between would look like orphans.
    known = {ws.slug: ws for ws in lookup.recorded(home)}
    building = locks.is_held(home.image_lock)
    spared = lookup.unreadable(home)
    containers, volumes = (
        [found for found in listed if found.labels.get(WORKSPACE_LABEL) not in spared]
        for listed in (containers, volumes)
    )
    unused = [found for found in containers if _is_abandoned(found, known, building=building)]
    unused += [found for found in volumes if _is_orphan(found, known)]
    if not building:
        unused += _outdated(home, backend)
    return [Leftover(found.kind, found.name, partial(backend.remove, found)) for found in unused]


def find_leftovers(home: Home, settings: Settings | None, reporter: Reporter) -> list[Leftover]:
    found = list(_on_disk(home))
    used = [ws.engine for ws in lookup.recorded(home) if ws.engine]
    used.append(registry.current_endpoint(home, settings))
    used += [endpoint.builder for endpoint in used if endpoint.builder]
    endpoints = {endpoint.url: endpoint for endpoint in used}
    for endpoint in endpoints.values():
        try:
            found += _on_engine(home, registry.backend_at(endpoint))
        except EngineError as error:
            reporter.warn(f"not looked at: {error.cause}")
    return found


class Removed(Struct):
    kind: str
    name: str


def collect_garbage(context: Context, *, dry_run: bool) -> Iterator[Removed]:
    """Remove the leftovers, and yield each once it is gone. With `dry_run`, only yield them."""
    settings = None
    with logs.ignoring(SandgateError):  # Broken settings must not stop the clean-up.
        settings = context.settings().settings
    for leftover in find_leftovers(context.home, settings, context.reporter):
        try:
            if not dry_run:
                leftover.remove()
        except SandgateError as error:
            context.reporter.warn(f"{leftover.name} stays: {error.cause}")
        else:
            yield Removed(leftover.kind, leftover.name)
