"""Builds the image, and removes leftovers."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from sandgate.backends.base import Image
from sandgate.backends.registry import backend_for
from sandgate.errors import SandgateError
from sandgate.images.recipe import next_generation, recipe_for
from sandgate.launcher import garbage
from sandgate.operations.context import Context


class Built(Struct):
    image: Image
    previous: Image | None = None


class Removed(Struct):
    kind: str
    name: str


def build(context: Context, workspace: str | None, *, update: bool) -> Built:
    """`update` installs the agents afresh."""
    home, reporter, settings = context.home, context.reporter, context.settings().settings
    backend = backend_for(home, context.optional_workspace(workspace))
    user = backend.probe().user
    recipe = recipe_for(home, settings, user)
    if not update:
        return Built(backend.ensure_image(home, recipe, reporter))
    previous = backend.find_image(recipe)
    with next_generation(home):
        recipe = recipe_for(home, settings, user)
        return Built(backend.ensure_image(home, recipe, reporter, refresh_parent=True), previous)


def collect_garbage(context: Context, *, dry_run: bool) -> Iterator[Removed]:
    """Yields each thing as it goes."""
    for leftover in garbage.find(context.home, context.reporter):
        try:
            if not dry_run:
                leftover.remove()
        except SandgateError as error:
            context.reporter.warn(f"{leftover.name} stays: {error.cause}")
        else:
            yield Removed(leftover.kind, leftover.name)
