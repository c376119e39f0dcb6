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


def _meanings(context: Context, ws: Workspace, typed: str) -> list[str]:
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
    return list(dict.fromkeys(meanings))


def _owner_from_root(ws: Workspace, path: str) -> tuple[Workspace, str]:
    """A member's path is written as `../NAME/PATH`."""
    for member in ws.read_members():
        if f"{path}/".startswith(member.prefix):
            return member, path[len(member.prefix) :] or "."
    return ws, path


def by_repository(ws: Workspace, typed: Sequence[str]) -> dict[str, list[str]]:
    """Paths that count from the root, by the slug of the repository that each is in.

    With no paths, every repository is listed. Otherwise only those are that have any.
    """
    found: dict[str, list[str]] = {} if typed else {each.slug: [] for each in ws.repositories()}
    for path in typed:
        owner, inner = _owner_from_root(ws, path)
        if os.path.normpath(inner).partition("/")[0] in ("", ".."):
            raise UsageError(
                f"'{printable(path)}' is no path in the project",
                "give it as `sandgate diff --stat` lists it",
            )
        found.setdefault(owner.slug, []).append(inner)
    return found


def _owner(context: Context, ws: Workspace, typed: str) -> tuple[Workspace, str]:
    """Where the path leads from the current folder comes first, as in git."""
    whole = Path(os.path.normpath(context.folder / typed))
    roots = {root: each for each in ws.repositories() for root in (each.original, each.clone)}
    root = max(filter(whole.is_relative_to, roots), key=lambda each: len(each.parts), default=None)
    if not root:
        return _owner_from_root(ws, typed)
    return (ws, typed) if roots[root] is ws else (roots[root], str(whole))


def named_paths(
    context: Context, ws: Workspace, typed: Sequence[str]
) -> dict[str, list[NamedPath]]:
    """The meanings of each path, by the slug of its repository. Empty if there are no paths."""
    found: dict[str, list[NamedPath]] = {}
    for path in typed:
        owner, inner = _owner(context, ws, path)
        named = NamedPath(path, _meanings(context, owner, inner))
        found.setdefault(owner.slug, []).append(named)
    return found
