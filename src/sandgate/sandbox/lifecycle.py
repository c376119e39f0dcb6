"""Making, emptying and removing what a workspace has on its engine and its database server."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sandgate import records
from sandgate.config.load import Loaded
from sandgate.errors import SANDBOX_FAILED_EXIT, EngineError
from sandgate.gateway.policy.rules import EXCEPTIONS
from sandgate.git import index
from sandgate.git.commands import HostGit
from sandgate.home import Home
from sandgate.report import Reporter
from sandgate.sandbox import access, entry, terminal
from sandgate.sandbox.endpoint import Endpoint, discover, sharing_obstacle
from sandgate.sandbox.engine import LABEL, Engine
from sandgate.sandbox.spec import WORKSPACE_LABEL
from sandgate.workspace import integrity
from sandgate.workspace.lifecycle import create, rebuild
from sandgate.workspace.lifecycle.create import Recipe
from sandgate.workspace.lifecycle.restore import restore
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.sync.state import SyncState

SCRATCH_LOCK = "scratch.lock"


def remove_volumes(ws: Workspace) -> None:
    if ws.engine:
        engine = Engine(Endpoint(**ws.engine))
        labels = (f"{LABEL}={ws.home.owner}", f"{WORKSPACE_LABEL}={ws.slug}")
        for found in engine.labelled("containers", *labels):
            engine.remove_container(found["Id"])
        for found in engine.labelled("volumes", *labels):
            engine.remove_volume(found["Name"])


def remove(ws: Workspace, reporter: Reporter) -> None:
    """The sandbox must be stopped. Agents' volumes stay."""
    from sandgate.services.postgres import registry

    if registry.of_workspace(ws.home, ws.slug):
        from sandgate.services.postgres import tasks

        tasks.drop_all(ws, reporter)
    try:
        remove_volumes(ws)
    except EngineError as error:
        reporter.warn(f"its volumes stay until `sandgate gc`: {error.cause}")
    create.erase(ws)


def _recover_all(ws: Workspace, loaded: Loaded, reporter: Reporter) -> None:
    """Stop the sandbox, make the clone sound, and get into it all that the agent's side has."""
    with access.starting(ws):
        access.stop(ws, reporter)
        with access.locked(ws):
            try:
                integrity.check(ws)
            except (integrity.CloneGone, integrity.Tampered):
                restore(ws, reporter)
    entry.look_inside(ws, reporter, loaded=loaded)
    state = SyncState(ws)
    if ws.reread().form == "mirrored" and (state.seen.get("unreadable") or state.damage):
        entry.visit(ws, reporter, "chmod -R u+rwX /workspace", loaded=loaded)


def recreate(ws: Workspace, loaded: Loaded, reporter: Reporter, *, discard: bool) -> Workspace:
    """Destroy what the agent could write, and move to the form and engine now asked for."""
    _recover_all(ws, loaded, reporter)
    with access.starting(ws):
        access.stop(ws)
        with access.locked(ws):
            ws = ws.reread()
            obstacle = create.FOLDS_CASE if index.folds_case(ws.git) else sharing_obstacle(ws.home)
            form = create.choose_form(loaded.settings, obstacle, reporter)
            ws = rebuild.recreate(ws, ws.form if ws.scratch else form, reporter, discard=discard)
            try:
                remove_volumes(ws)
            except EngineError as error:
                # On the same engine the old home would come back, and "clean" would be untrue.
                if ws.engine and discover(ws.home).url == ws.engine["url"]:
                    raise
                reporter.warn(f"the old engine keeps this workspace's volumes: {error.cause}")
            (ws.host / entry.SETUP_DONE).unlink(missing_ok=True)
            ws = ws if ws.scratch else ws.save(engine=None)
            rebuild.apply_hide(ws, loaded.settings.hide, reporter, running=False)
    return ws


def without_reach(loaded: Loaded) -> Loaded:
    """Settings for a check, which needs no key and no port on the host."""
    settings = loaded.settings
    plain = settings._replace(secrets={}, network=settings.network._replace(publish=()))
    return Loaded(plain, {})


@contextmanager
def scratch(
    home: Home, like: Workspace | None, original: Original, tip: str, loaded: Loaded
) -> Iterator[Workspace]:
    """A workspace that holds just `tip`, with the engine, form and exceptions of `like`."""
    settings, quiet = loaded.settings, Reporter()
    if like and like.form == "mirrored":
        settings = settings._replace(workspace="mirrored")
    obstacle = "" if like else sharing_obstacle(home)
    recipe = Recipe(f"scratch-{os.urandom(4).hex()}", cannot_share=obstacle, scratch_tip=tip)
    ws = create.create(home, original, settings, recipe, quiet)
    try:
        with records.lock(ws.host / SCRATCH_LOCK):
            if like:
                exceptions: records.Json = records.read(like.host / EXCEPTIONS) | {"publish": {}}
                records.write(ws.host / EXCEPTIONS, exceptions)
            yield ws.save(engine=like.engine if like else None)
    finally:
        access.stop(ws)
        remove(ws.reread(), quiet)


def check(
    ws: Workspace, bridge: HostGit, commit: str, loaded: Loaded, command: str, reporter: Reporter
) -> int:
    """Run a command on exactly `commit`, in a sandbox that no agent has touched."""
    source = Original.of(ws).through(bridge, ws)
    loaded = without_reach(loaded)
    with (
        scratch(ws.home, ws, source, commit, loaded) as fresh,
        entry.enter(fresh, reporter, loaded=loaded) as session,
    ):
        code = terminal.run(
            session, ["bash", "-c", f"exec </dev/null\n{command}"], headless=True, stdout=2
        )
        return SANDBOX_FAILED_EXIT if session.leave(code)["ended"] or code is None else code
