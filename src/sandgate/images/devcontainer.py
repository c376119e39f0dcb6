"""The build that a devcontainer.json describes, from the original's committed, unhidden files."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile

from sandgate.base.errors import UsageError
from sandgate.base.text import printable
from sandgate.base.units import show_size
from sandgate.config.devcontainer.model import Build
from sandgate.config.globs import Globs
from sandgate.config.variables import fill
from sandgate.git import objects
from sandgate.images.layer import BASE_REPOSITORY, Layer
from sandgate.workspace.original import Original

MAX_CONTEXT = 100 * 1024**2
# The Dockerfile's name in the build's context. It is added under this name, since the real file may
# lie outside the context.
DOCKERFILE = ".sandgate.Dockerfile"
_PLAIN, _EXECUTABLE = "100644", "100755"
_ALTERNATIVE = "or set `image.devcontainer: false`"


def _instructions(dockerfile: bytes) -> Iterator[tuple[str, list[str]]]:
    """The name of each instruction in the Dockerfile, with the words that follow it."""
    text = dockerfile.decode("utf-8-sig", errors="replace").replace("\r", "")
    rows = [row for row in text.split("\n") if row.strip() and not row.lstrip().startswith("#")]
    for row in re.sub(r"\\[ \t]*\n", "", "\n".join(rows)).splitlines():
        name, *words = row.split() or [""]
        yield name.upper(), words


def _copied_paths(words: list[str]) -> list[str]:
    """The paths that a COPY or an ADD with these words takes from the context.

    A path with a variable in it could name anything in its folder, so the folder is returned.
    """
    if any(word.startswith("--from") for word in words):
        return []
    paths = [word for word in words if not word.startswith("--")]
    if paths and paths[0].startswith("["):
        with suppress(ValueError):
            paths = [str(path) for path in json.loads(" ".join(paths))]
    plain = (re.sub(r"[^/]*\$.*", "", path.strip("\"'")) for path in paths[:-1])
    return [posixpath.normpath(f"/{path}").lstrip("/") for path in plain]


def _is_copied(path: str, sources: list[str]) -> bool:
    return any(
        not source or fnmatchcase(path, source) or fnmatchcase(path, f"{source}/*")
        for source in sources
    )


def _mounts(words: list[str]) -> Iterator[dict[str, str]]:
    """The options of each --mount of a RUN."""
    for word in takewhile(lambda word: word.startswith("--"), words):
        if word.startswith("--mount="):
            options = (option.partition("=") for option in word.removeprefix("--mount=").split(","))
            yield {name: value for name, _, value in options}


def _mounted_paths(words: list[str]) -> list[str]:
    """The paths that a RUN with these words mounts from the context."""
    binds = (m for m in _mounts(words) if m.get("type", "bind") == "bind" and "from" not in m)
    return _copied_paths([*(m.get("source", m.get("src", ".")) for m in binds), "target"])


def _parents(
    instructions: list[tuple[str, list[str]]], given: Mapping[str, str]
) -> tuple[str, ...]:
    """The images that the Dockerfile names, apart from its own stages.

    They are pulled before the build, which has none of the user's logins.
    """
    stages, arguments, found = {"scratch"}, dict[str, str](), []

    def filled(text: str) -> str:
        return fill(re.sub(r"\$(\w+)", r"${\1}", text.strip("\"'")), arguments, {}).text

    for name, words in instructions:
        named = [word.removeprefix("--from=") for word in words if word.startswith("--from=")]
        named += [mount["from"] for mount in _mounts(words) if "from" in mount]
        plain = [word for word in words if not word.startswith("--")]
        if name == "ARG":
            for key, _, default in (word.partition("=") for word in plain):
                arguments.setdefault(key, given.get(key, filled(default)))
        elif name in ("FROM", "COPY", "RUN"):
            images = map(filled, plain[:1] if name == "FROM" else named)
            found += [each for each in images if each.lower() not in stages and not each.isdigit()]
            stages.update(word.lower() for word in plain[2:] if name == "FROM")
    return tuple(dict.fromkeys(name for name in found if re.fullmatch(r"\w[\w./:@-]*", name)))


def layer_for(build: Build, original: Original, hide: Globs) -> Layer:
    """The dev container's build, as a layer.

    Its context holds only the files that the Dockerfile copies, so a commit to any other file
    causes no rebuild.
    """
    git, head = original.git, original.git.resolve("HEAD")
    usable = {
        path: entry
        for path, entry in (objects.listing(git, head) if head else {}).items()
        if entry.mode in (_PLAIN, _EXECUTABLE) and path not in hide
    }
    if build.dockerfile not in usable:
        raise UsageError(
            f"the dev container's {printable(build.dockerfile)} is not committed, or is hidden",
            f"commit it, {_ALTERNATIVE}",
        )
    dockerfile = git.run("cat-file", "blob", usable[build.dockerfile].id)
    instructions = list(_instructions(dockerfile))
    sources = []
    for name, words in instructions:
        sources += _copied_paths(words) if name in ("COPY", "ADD") else _mounted_paths(words)
    start = f"{build.context}/".removeprefix("/")
    context = {path.removeprefix(start): usable[path] for path in usable if path.startswith(start)}
    context = {path: entry for path, entry in context.items() if _is_copied(path, sources)}

    ids = [entry.id for entry in context.values()]
    if sum(size for _, size in objects.measure(git, ids).values()) > MAX_CONTEXT:
        raise UsageError(
            f"the dev container's Dockerfile copies more than {show_size(MAX_CONTEXT)}",
            f"copy less, {_ALTERNATIVE}",
        )
    contents = dict(objects.contents(git, dict.fromkeys(ids)))
    return Layer(
        BASE_REPOSITORY,
        {path: contents[entry.id] for path, entry in context.items()} | {DOCKERFILE: dockerfile},
        build.arguments,
        executables=tuple(path for path, entry in context.items() if entry.mode == _EXECUTABLE),
        dockerfile=DOCKERFILE,
        target=build.target,
        parents=_parents(instructions, build.arguments),
        needs_buildkit=True,
    )
