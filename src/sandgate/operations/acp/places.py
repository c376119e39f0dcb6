"""Translates paths between the sandbox and the user's machine."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sandgate.workspace import hazards
from sandgate.workspace.model import Workspace

# A link to a file may end in its lines, as in `a.py:12` or `a.py#L12-L20`.
_LINES = re.compile(r"(?:#L?|:)(\d{1,9})(?:[:C-]L?\d{1,9}){0,3}\Z")


def path_of(uri: str) -> str | None:
    """The path that a `file:` URI or an absolute path names. None for any other URI."""
    if uri.startswith("/"):
        return uri
    return (
        unquote(urlsplit(uri).path)
        if re.match(r"(?i)file:(?://(?:localhost)?)?/(?!/)", uri)
        else None
    )


class Places:
    def __init__(self, ws: Workspace) -> None:
        self.ws = ws

    def in_clone(self, inside: str) -> str | None:
        """The clone's path for one of the sandbox's. None unless an editor may open and write it.

        Some editors apply a diff themselves, so what the clone withholds gets no path either.
        """
        ws, path = self.ws, posixpath.normpath(posixpath.join(self.ws.inside, inside))
        if not f"{path}/".startswith(f"{ws.inside}/") or not path.isprintable() or "\\" in path:
            return None
        found, root = ws.clone / path[len(ws.inside) + 1 :], os.path.realpath(ws.clone)
        for relative in (
            os.path.relpath(found, ws.clone),
            os.path.relpath(os.path.realpath(found), root),
        ):
            parts = set(map(hazards.normalise_path, relative.split("/")))
            if parts & {"..", ".git", "git~1"} or hazards.is_setting(relative):
                return None
            if hazards.is_named_head(relative):
                return None
        return str(found)

    def link(self, target: str) -> str | None:
        """The URI in the clone for the target of an agent's link, if it has one."""
        lines = _LINES.search(target)
        bare = target[: lines.start()] if lines else target
        path = path_of(bare)
        found = self.in_clone(path or bare) if bare else None
        if not found or not (path or os.path.isfile(found)):
            return None
        return Path(found).as_uri() + (f"#L{lines[1]}" if lines else "")

    def in_project(self, on_host: str) -> str | None:
        """A path in the original or the clone, from that one's root. None for any other path."""
        real = Path(os.path.realpath(Path("/", on_host.replace("\0", ""))))
        roots = (self.ws.clone.resolve(), self.ws.original.resolve())
        return next((real.relative_to(r).as_posix() for r in roots if real.is_relative_to(r)), None)

    def for_agent(self, text: str) -> str:
        """The user's text, with the paths of the original and the clone leading inside."""
        roots = "|".join(re.escape(str(root)) for root in (self.ws.clone, self.ws.original))
        return re.sub(rf"(?<![\w.-])(?:{roots})(?![\w-]|\.\w)", lambda _: self.ws.inside, text)
