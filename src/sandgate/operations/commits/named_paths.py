"""Reads the paths that the user names, which may be in any of the sandbox's repositories."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from sandgate.base.errors import UsageError
from sandgate.base.text import printable
from sandgate.operations.context import Context
from sandgate.sandbox.place import Place
from sandgate.workspace.model import Workspace
from sandgate.workspace.transfer.split import NamedPath


def _named_path(context: Context, ws: Workspace, typed: str) -> NamedPath:
    """A path counts from the current folder, as in git, or from the root, as `diff` lists it."""
    below, meanings = Place.of(ws, context.folder, None).below, []
    for root in (ws.original, ws.clone):
        starts = [root / below] if typed.partition("/")[0] in (".", "..") else [root / below, root]
        for start in starts:
            whole = Path(os.path.normpath(start / typed))
            if whole.is_relative_to(root):
                meanings.append("/".join(whole.relative_to(root).parts))
    if not typed or not meanings:
        raise UsageError(
            f"'{printable(typed)}' is no path in the project", "see `sandgate diff --stat`"
        )
    return NamedPath(typed, list(dict.fromkeys(meanings)))


def by_repository(ws: Workspace, typed: Sequence[str]) -> dict[str, list[str]]:
    """The paths for each repository, by its slug. A member's are written as `../NAME/PATH`.

    With no paths, every repository is listed. Otherwise only those are that have any.
    """
    repositories = ws.repositories()
    found: dict[str, list[str]] = {} if typed else {each.slug: [] for each in repositories}
    for path in typed:
        owner = next((each for each in repositories[1:] if f"{path}/".startswith(each.prefix)), ws)
        inner = path if owner is ws else path[len(owner.prefix) :] or "."
        found.setdefault(owner.slug, []).append(inner)
    return found


def named_paths(
    context: Context, ws: Workspace, typed: Sequence[str]
) -> dict[str, list[NamedPath]]:
    """As `by_repository`, with the meanings of each path. Empty if there are no paths."""
    by_slug = {each.slug: each for each in ws.repositories()}
    return {
        slug: [_named_path(context, by_slug[slug], path) for path in paths]
        for slug, paths in by_repository(ws, typed).items()
        if paths
    }
