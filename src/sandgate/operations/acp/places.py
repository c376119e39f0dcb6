"""Translates paths between the sandbox and the user's machine."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sandgate.base.container_paths import WORKSPACES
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
        every = ws.repositories()
        self._trees = {each.inside: each for each in every}
        self._trees |= {f"{WORKSPACES}/{each.original.name}": each for each in every if every[1:]}
        # The longest come first, since one repository may be in another's folder.
        on_host = ((root, each) for each in every for root in (each.clone, each.original))
        self._roots = dict(sorted(on_host, key=lambda pair: -len(str(pair[0]))))

    def in_clone(self, inside: str) -> str | None:
        """The clone's path for one of the sandbox's. None unless an editor may open and write it.

        Some editors apply a diff themselves, so what the clone withholds gets no path either.
        """
        path = posixpath.normpath(posixpath.join(self.ws.inside, inside))
        tree = next((each for each in self._trees if f"{path}/".startswith(f"{each}/")), None)
        if not tree or not path.isprintable() or "\\" in path:
            return None
        ws = self._trees[tree]
        found, root = ws.clone / path[len(tree) + 1 :], os.path.realpath(ws.clone)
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

    def in_project(self, on_host: str) -> tuple[Workspace, str] | None:
        """For a path in an original or a clone: its workspace, and the path from that one's root."""
        real = Path(os.path.realpath(Path("/", on_host.replace("\0", ""))))
        for root, ws in self._roots.items():
            if real.is_relative_to(root.resolve()):
                return ws, real.relative_to(root.resolve()).as_posix()
        return None

    def for_agent(self, text: str) -> str:
        """The user's text, with the paths of the originals and the clones leading inside."""
        roots = "|".join(re.escape(str(root)) for root in self._roots)
        pattern = rf"(?<![\w.-])(?:{roots})(?![\w-]|\.\w)"
        return re.sub(pattern, lambda found: self._roots[Path(found[0])].inside, text)
