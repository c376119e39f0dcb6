"""From the current folder to a workspace and its settings."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sandgate import records
from sandgate.cli.output import console, say
from sandgate.errors import SandgateError
from sandgate.home import Home
from sandgate.workspace import model, moved
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.load import Loaded
    from sandgate.workspace.lifecycle.create import Recipe


def arrive(path: Path) -> Path:
    """Returns `path`, once the workspaces of a project that has moved there have followed it."""
    for former in {ws.original for ws in moved.follow(Home.find(), path)}:
        console.note(f"this repository has moved from {short(former)}; its workspaces follow it")
    return path


def here() -> Path:
    try:
        folder = Path.cwd()
    except FileNotFoundError:
        raise SandgateError("the current folder no longer exists", "change to another") from None
    return arrive(folder)


def _orphan_advice(root: Path | None) -> str:
    """For a move that cannot be told from a fresh clone, such as one to another disk."""
    orphans = moved.orphans(Home.find())
    if not root or not orphans:
        return ""
    from sandgate.workspace.history import TransferHistory
    from sandgate.workspace.original import Original

    original = Original(root)
    for ws in orphans:
        if TransferHistory(ws).is_about(original):
            return (
                f"if this is the repository that was at {ws.original}, `sandgate init --adopt"
                f" {ws.clone}` brings its workspaces here"
            )
    return ""


def current(name: str | None) -> Workspace:
    try:
        return model.require(Home.find(), here(), name)
    except model.NoWorkspace as error:
        error.hint = "; ".join(filter(None, (error.hint, _orphan_advice(project()))))
        raise


def project(path: Path | None = None) -> Path | None:
    """The original that `path` belongs to, whether or not it has a workspace."""
    path = path or here()
    _, ws = model.locate(Home.find(), path)
    return (
        ws.original
        if ws
        else next((p for p in (path, *path.parents) if (p / ".git").exists()), None)
    )


def settings_for(original: Path | None) -> Loaded:
    from sandgate.config.load import load

    loaded = load(Home.find(), original)
    for warning in loaded.warnings:
        console.warn(warning)
    return loaded


def make(path: Path, recipe: Recipe, *, needs_engine: bool, hide_later: bool = False) -> Workspace:
    from sandgate.sandbox.endpoint import discover, sharing_obstacle
    from sandgate.workspace.lifecycle import create
    from sandgate.workspace.original import Original

    home = Home.find()
    original = Original(project(path) or path)
    settings = settings_for(original.path).settings
    if not recipe.populate and (advice := _orphan_advice(original.path)):
        console.warn(advice)
    if needs_engine:
        from sandgate.sandbox.engine import Engine

        Engine(discover(home)).raw("GET", "/_ping")
    recipe = recipe._replace(cannot_share=sharing_obstacle(home))
    return create.create(
        home, original, settings._replace(hide=()) if hide_later else settings, recipe, console
    )


def current_or_new(name: str | None) -> Workspace:
    if ws := model.find(Home.find(), here(), name):
        return ws
    from sandgate.workspace.lifecycle.create import Recipe

    ws = make(here(), Recipe(name or model.DEFAULT), needs_engine=True)
    say(f"Made the sandbox clone {short(ws.clone)}")
    return ws


def short(path: Path) -> str:
    home = Path.home()
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) and home.name else str(path)


def first_time(topic: str) -> bool:
    """True once per user."""
    with records.edit(Home.find().folder() / "told.json") as told:
        first, told[topic] = topic not in told, True
    return first
