"""The repositories on GitHub that a workspace's base branch depends on.

The GitHub key may fetch these. The list is read from the original, so an agent cannot add a
repository by naming it in the workspace's files.
"""

from __future__ import annotations

import functools
import posixpath
import re
from pathlib import Path

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers import github
from sandgate.git import objects
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.review import manifests

_OTHER_DEPENDENCY_FILES = re.compile(r"(?:^|/)(?:\.gitmodules|go\.sum|Package\.resolved)\Z")
_MAX_FILE_SIZE = 64 * 1024**2


def _named_in(path: str, content: bytes, key: Key) -> set[str]:
    text = content.decode(errors="replace")
    # Only the dependencies count here. Other URLs in a package.json are mere links.
    if path.endswith("package.json"):
        sources = manifests.read(path, content).sources
        text = " ".join(each if ":" in each else f"github:{each}" for each in sources)
    found = github.repositories_named(text, key.upstream)
    if path.endswith(".gitmodules"):
        for relative in re.findall(r"(?m)^\s*url\s*=\s*(\.\./\S+)", text):
            beside = (posixpath.normpath(f"{own}/{relative}") for own in key.own_repos)
            found.update(name.lower().removesuffix(".git") for name in beside)
    return found


@functools.lru_cache(4)
def _at_commit(repository: Path, commit: str, key: Key) -> set[str]:
    git = Original(repository).git
    listing = objects.listing(git, commit)
    files = {
        path: entry.id
        for path, entry in listing.items()
        if _OTHER_DEPENDENCY_FILES.search(path) or manifests.is_known(path)
    }
    sizes = objects.measure(git, files.values())
    paths = [
        path
        for path, blob in files.items()
        if sizes.get(blob, ("", _MAX_FILE_SIZE))[1] < _MAX_FILE_SIZE
    ]
    contents = objects.contents(git, (files[path] for path in paths))
    named = (
        _named_in(path, content, key) for path, (_, content) in zip(paths, contents, strict=True)
    )
    return set().union(*named)


def of_base(ws: Workspace, key: Key) -> set[str]:
    """The repositories that the base branch depends on, each as OWNER/NAME in lower case."""
    original = Original.of(ws)
    tip = original.base_tip(ws)
    return _at_commit(original.path, tip, key) if tip else set()
