"""Finds what this state folder has left behind, and nothing of anyone else's."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sandgate import records
from sandgate.config.load import load
from sandgate.errors import EngineError, SandgateError
from sandgate.home import Home
from sandgate.report import Reporter
from sandgate.sandbox import access, image, lifecycle
from sandgate.sandbox.capabilities import Capabilities
from sandgate.sandbox.endpoint import Endpoint, discover
from sandgate.sandbox.engine import LABEL, Engine
from sandgate.sandbox.spec import SANDBOX_LABEL, VERIFY_PROFILE, WORKSPACE_LABEL
from sandgate.workspace import model
from sandgate.workspace.lifecycle import create
from sandgate.workspace.untrusted import remove_tree

_DAY = 24 * 3600


class Leftover(NamedTuple):
    kind: str
    name: str
    remove: Callable[[], object]


def _drop_scratch(ws: model.Workspace) -> None:
    access.stop(ws)
    lifecycle.remove(ws, Reporter())


def _on_disk(home: Home) -> Iterator[Leftover]:
    for ws in model.recorded(home, create.UNFINISHED):
        if not records.is_held(home.state / "locks" / ws.slug):
            yield Leftover("unfinished workspace", ws.slug, functools.partial(create.erase, ws))
    for ws in model.recorded(home):
        lock = ws.host / lifecycle.SCRATCH_LOCK
        if ws.scratch and lock.exists() and not records.is_held(lock):
            yield Leftover("scratch workspace", ws.slug, functools.partial(_drop_scratch, ws))
        for folder in ws.host.glob("bridges/*"):
            if time.time() - folder.stat().st_mtime > _DAY:
                yield Leftover("folder", str(folder), functools.partial(remove_tree, folder))


def _wanted_images(home: Home, capabilities: Capabilities) -> set[str]:
    wanted = set()
    for original in {None, *(ws.original for ws in model.recorded(home))}:
        with suppress(SandgateError):
            wanted |= {
                layer.tag
                for layer in image.layers(home, load(home, original).settings, capabilities.user)
            }
    return wanted


def _on_engine(home: Home, engine: Engine) -> Iterator[Leftover]:
    ours = f"{LABEL}={home.owner}"
    containers, volumes = engine.labelled("containers", ours), engine.labelled("volumes", ours)
    # Read after the engine's lists, so that whatever is being made meanwhile is seen as wanted.
    known = {ws.slug: ws for ws in model.recorded(home)}
    verifying = any(records.is_held(ws.host / lifecycle.SCRATCH_LOCK) for ws in known.values())
    building = records.is_held(home.state / "locks" / "image")
    for found in containers:
        ws = known.get(found["Labels"].get(WORKSPACE_LABEL))
        if not (
            records.is_held(ws.host / "containers" / found["Labels"][SANDBOX_LABEL])
            if ws
            else building
        ):
            remove = functools.partial(engine.remove_container, found["Id"])
            yield Leftover("container", found["Names"][0].lstrip("/"), remove)
    for found in volumes:
        slug = found["Labels"].get(WORKSPACE_LABEL)
        from_verify = found["Labels"].get("sandgate.profile", "").startswith(VERIFY_PROFILE)
        if (slug and slug not in known) or (from_verify and not verifying):
            yield Leftover(
                "volume", found["Name"], functools.partial(engine.remove_volume, found["Name"])
            )
    wanted = _wanted_images(home, Capabilities.read(engine.endpoint, engine.call("GET", "/info")))
    used = {found["ImageID"] for found in engine.call("GET", "/containers/json", all=1)}
    for found in [] if building else engine.labelled("images", ours):
        for tag in found.get("RepoTags") or () if found["Id"] not in used else ():
            short = tag.rpartition("/")[2]
            if (
                short.split(":")[0] in ("sandgate", "sandgate-base", "sandgate-draft")
                and short not in wanted
            ):
                yield Leftover(
                    "image", tag, functools.partial(engine.raw, "DELETE", f"/images/{tag}")
                )


def find(home: Home, reporter: Reporter) -> list[Leftover]:
    found = list(_on_disk(home))
    used = [Endpoint(**ws.engine) for ws in model.recorded(home) if ws.engine]
    for endpoint in {known.url: known for known in (*used, discover(home))}.values():
        try:
            found += _on_engine(home, Engine(endpoint))
        except EngineError as error:
            reporter.warn(f"not looked at: {error.cause}")
    return found
