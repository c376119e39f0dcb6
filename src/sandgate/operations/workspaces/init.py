"""Makes a workspace: on request, or because a command needs one."""

from __future__ import annotations

import functools
from pathlib import Path

from msgspec import Struct, structs

from sandgate.backends import registry
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import abbreviated
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking, stopping
from sandgate.workspace import lookup
from sandgate.workspace.lifecycle import adopt, create, members, orphans, rebuild
from sandgate.workspace.lifecycle.create import NewWorkspace
from sandgate.workspace.model import DEFAULT, Workspace
from sandgate.workspace.original import Original


class Initialised(Struct):
    ws: Workspace
    is_new: bool
    left_behind: list[str] = []  # The original's uncommitted files.


def _make(
    context: Context, recipe: NewWorkspace, *, needs_engine: bool = False, is_typed: bool = True
) -> Workspace:
    home, original = context.home, Original(context.project or context.folder)
    settings = context.settings_of(original.path).settings
    if recipe.populate:
        # An adopted clone's commits are based on the real history, so nothing is hidden yet.
        # `_adopt` applies `hide` afterwards, which moves the commits onto snapshots.
        settings = structs.replace(settings, hide=())
    else:
        advice = orphans.advice_for(home, original.path)
        if advice:
            context.reporter.warn(advice)
    if recipe.name != DEFAULT and is_typed:
        lookup.check_name(recipe.name)
        context.reporter.note(
            f"'{recipe.name}' is a new workspace{context.name_suggestion(recipe.name)}"
        )
    if needs_engine:
        backend = registry.backend_for(home, None, settings)
        backend.refuse_unsupported(settings)
        backend.probe()
    return create.create(home, original, settings, recipe, context.reporter)


def with_members(context: Context, ws: Workspace) -> Workspace:
    """Make the members that are missing. A sandbox that runs gets them at its next start."""
    settings = context.settings_for(ws).settings
    if not members.wanted(ws, settings):
        return ws
    with locking.start_lock(ws):
        is_stopped = stopping.is_stopped(ws)
        return members.make_missing(ws.reread(), settings, context.reporter) if is_stopped else ws


def make_for_command(
    context: Context, name: str | None, *, branch: str | None = None, needs_engine: bool
) -> Workspace:
    ws = _make(context, NewWorkspace(name or DEFAULT, branch), needs_engine=needs_engine)
    context.reporter.tell(f"Made the sandbox clone {abbreviated(ws.clone)}")
    return with_members(context, ws)


def make_quietly(context: Context, name: str) -> Workspace:
    """Make a workspace whose name Sandgate chose. That is no typo, so no note points it out."""
    return with_members(
        context, _make(context, NewWorkspace(name), needs_engine=True, is_typed=False)
    )


def _adopt(context: Context, source: Path, recipe: NewWorkspace) -> Workspace:
    if context.project and context.project.is_relative_to(source):
        raise UsageError("--adopt takes the agent's clone", "run it in your own repository")
    populate = functools.partial(adopt.populate_from, source, context.reporter)
    ws = _make(context, structs.replace(recipe, populate=populate))
    with locking.locked(ws):
        hide = context.settings_for(ws).settings.hide
        rebuild.apply_hide(ws, hide, context.reporter, running=False)
    context.reporter.tell(
        f"Copied the commits and files of {source}. It is unchanged; delete it when you like."
    )
    return ws


def init(
    context: Context, name: str | None, branch: str | None, depth: int | None, clone: Path | None
) -> Initialised:
    """Make a workspace, unless it exists. `clone` is an existing clone to adopt, for --adopt."""
    if not context.folder.is_dir():
        raise UsageError(f"{context.folder} is not a folder", "give the path of your repository")
    orphan = clone and orphans.reunite(context.home, context.project or context.folder, clone)
    if orphan:
        context.reporter.tell(f"The workspaces of {orphan.original} now belong to this repository.")
        return Initialised(orphan.reread(), is_new=False)
    ws = context.find_repository(name)
    if ws:
        if clone or depth or branch not in (None, ws.base):
            raise SandgateError(
                f"the workspace '{ws.name}' already exists", "make another with -w NAME"
            )
        context.reporter.tell("The workspace already exists.")
        return Initialised(with_members(context, ws), is_new=False)
    recipe = NewWorkspace(name or DEFAULT, branch, depth)
    ws = with_members(context, _adopt(context, clone, recipe) if clone else _make(context, recipe))
    return Initialised(ws, is_new=True, left_behind=Original.of(ws).uncommitted())
