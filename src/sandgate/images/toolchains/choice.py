"""Which tools a project gets: those that the settings name, and those that its files ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec import Struct, structs

from sandgate.base.errors import UsageError
from sandgate.base.text import nearest
from sandgate.config.load import LoadedSettings
from sandgate.images.toolchains import registry, versions
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange

AUTO = "auto"
SETTING = "image.tools"
_MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml")


class ChosenTool(Struct, frozen=True):
    tool: Toolchain
    wish: ToolRequest  # `wish.file` is a path from the repository's root, or the name of a setting.
    span: VersionRange  # What to install.

    @property
    def is_typed(self) -> bool:
        return self.wish.file == SETTING

    def __str__(self) -> str:
        return f"{self.tool.name} {self.span}".strip()


class ChosenTools(Struct, frozen=True):
    tools: list[ChosenTool]
    problems: list[str]


def _parse(entry: str) -> tuple[Toolchain, ToolRequest]:
    name, _, version = entry.partition("@")
    tool = registry.find(name)
    if not tool:
        close = nearest(name.lower(), [AUTO, *registry.KNOWN])
        raise UsageError(
            f"{SETTING} names no tool: {name}",
            f"did you mean `{close}`?" if close else f"use {', '.join(registry.KNOWN)}",
        )
    if version in ("", "latest"):
        return tool, ToolRequest(SETTING)
    if not re.fullmatch(r"v?\d{1,6}(\.\d{1,6}){0,2}", version):
        raise UsageError(f"{SETTING} has {entry}", f"write a number after {name}@, or leave it out")
    if not tool.packages_for(VersionRange()):
        raise UsageError(f"{SETTING} has {entry}", f"write just `{name}`: its version is Debian's")
    return tool, ToolRequest(SETTING, [VersionRange.series(versions.parse(version))])


def typed(entries: Sequence[str]) -> dict[str, ToolRequest]:
    """The wishes that the entries of `image.tools` spell out, by tool.

    Raises UsageError for a wrong name or version.
    """
    found: dict[str, ToolRequest] = {}
    for entry in entries:
        if entry.lower() != AUTO:
            tool, wish = _parse(entry)
            if found.setdefault(tool.name, wish) != wish:
                raise UsageError(f"{SETTING} has two versions of {tool.name}", "keep one")
    return found


def _pinned(folder: ProjectFolder) -> Iterator[tuple[str, str, object]]:
    """The file, name and version of each tool that mise's or asdf's files pin in the folder."""
    for file in _MISE_FILES:
        tools = folder.toml(file, "tools")
        for name, written in tools.items() if isinstance(tools, dict) else ():
            first = written[0] if written and isinstance(written, list) else written
            yield file, name, first.get("version") if isinstance(first, dict) else first
    for row in folder.text(".tool-versions").split("\n"):
        words = row.partition("#")[0].split()
        if len(words) > 1:
            yield ".tool-versions", words[0], words[1]


def _wishes_in(folder: ProjectFolder) -> Iterator[tuple[str, ToolRequest]]:
    for file, name, written in _pinned(folder):
        tool = registry.find(name)
        if tool:
            yield tool.name, tool.wish(file, written)
    for tool in registry.KNOWN.values():
        yield from ((tool.name, wish) for wish in tool.detect(folder))


def _detected(loaded: LoadedSettings, below: str, problems: list[str]) -> dict[str, ToolRequest]:
    """The wish that counts for each tool that the project's files ask for.

    It comes from the nearest file that names a version, or else from the nearest file that asks for
    the tool at all. A dev container counts as nearest, then the folder `below`, then each folder
    above it.
    """
    assert loaded.project
    root, wishes = loaded.project.resolve(), []
    if loaded.devcontainer:
        file = loaded.devcontainer.path.relative_to(loaded.project).as_posix()
        for name, written in loaded.devcontainer.tools.items():
            wish = registry.KNOWN[name].wish(file, written)
            wishes.append((name, structs.replace(wish, is_feature=True)))
    for place in (PurePosixPath(below), *PurePosixPath(below).parents):
        folder = ProjectFolder(root, "/".join(place.parts), problems)
        for name, wish in _wishes_in(folder):
            wishes.append((name, structs.replace(wish, file=folder.name_of(wish.file))))
    found: dict[str, ToolRequest] = {}
    for name, wish in sorted(wishes, key=lambda pair: not (pair[1].spans or pair[1].unmet)):
        found.setdefault(name, wish)
    return found


def _with_required(wishes: Mapping[str, ToolRequest]) -> dict[str, ToolRequest]:
    required = {
        other: ToolRequest(wish.file)
        for name, wish in wishes.items()
        for other in registry.KNOWN[name].requires
    }
    return required | dict(wishes)


def choose(loaded: LoadedSettings, below: str = "") -> ChosenTools:
    """Chooses the project's tools and their versions.

    Files are read from the folder `below`, which is relative to the project's root, and from each
    folder above it up to the root.
    """
    entries, problems = loaded.settings.image.tools, list[str]()
    wishes = typed(entries)
    if AUTO in map(str.lower, entries) and loaded.project:
        wishes = _detected(loaded, below, problems) | wishes
    if any(secret.api == "read" for secret in loaded.settings.secrets.values()):
        wishes.setdefault("gh", ToolRequest("secrets.github.api"))
    wishes = _with_required(wishes)
    asked = {name: wish.spans for name, wish in wishes.items()}
    tools = []
    for name, tool in registry.KNOWN.items():
        wish = wishes.get(name)
        if wish:
            is_exact = wish.file == SETTING and wish.spans
            span = wish.spans[0] if is_exact else tool.to_install(wish.spans, asked)
            tools.append(ChosenTool(tool, wish, span))
    return ChosenTools(tools, problems)
