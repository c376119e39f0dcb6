"""Which tools a project gets: those that the settings name, and those that its files ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct, structs

from sandgate.base.errors import UsageError
from sandgate.base.text import nearest, printable
from sandgate.config.loaded import LoadedSettings
from sandgate.images.toolchains import registry, versions
from sandgate.images.toolchains.base import Toolchain, ToolRequest
from sandgate.images.toolchains.project_files import ProjectFolder
from sandgate.images.toolchains.versions import VersionRange

AUTO = "auto"
SETTING = "image.tools"
_MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml")
_IN_EVERY_IMAGE = {"npm", "pip", "git", "git-lfs", "jq", "ripgrep", "fd", "tmux", "curl"}


class ChosenTool(Struct, frozen=True):
    tool: Toolchain
    request: ToolRequest  # `request.file` is a path from the repository's root, or the name of a setting.
    span: VersionRange  # What to install.

    @property
    def is_typed(self) -> bool:
        return self.request.file == SETTING

    def __str__(self) -> str:
        return f"{self.tool.name} {self.span}".strip()


class ChosenTools(Struct, frozen=True):
    tools: list[ChosenTool]
    problems: list[str]
    unknown: list[str]  # Each tool that Sandgate cannot install, with the file that names it.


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
    """The requests that the entries of `image.tools` spell out, by tool.

    Raises UsageError for a wrong name or version.
    """
    found: dict[str, ToolRequest] = {}
    for entry in entries:
        if entry.lower() != AUTO:
            tool, request = _parse(entry)
            if found.setdefault(tool.name, request) != request:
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


def _requests_in(folder: ProjectFolder) -> Iterator[tuple[str, ToolRequest]]:
    for file, name, written in _pinned(folder):
        tool = registry.find(name)
        if tool:
            yield tool.name, tool.request_for(file, written)
    for tool in registry.KNOWN.values():
        yield from ((tool.name, request) for request in tool.detect(folder))


def _folders(project: Path, below: str, problems: list[str]) -> Iterator[ProjectFolder]:
    for place in (PurePosixPath(below), *PurePosixPath(below).parents):
        yield ProjectFolder(project.resolve(), "/".join(place.parts), problems)


def _detected(loaded: LoadedSettings, below: str, problems: list[str]) -> dict[str, ToolRequest]:
    """The request that counts for each tool that the project's files ask for.

    It comes from the nearest file that names a version, or else from the nearest file that asks for
    the tool at all. A dev container counts as nearest, then the folder `below`, then each folder
    above it, and last the repositories under `with`.
    """
    assert loaded.project
    requests = []
    if loaded.devcontainer:
        file = loaded.devcontainer.path.relative_to(loaded.project).as_posix()
        known = filter(None, map(registry.find, loaded.devcontainer.other_features))
        of_features = {tool.name: "" for tool in known} | loaded.devcontainer.tools
        for name, written in of_features.items():
            request = registry.KNOWN[name].request_for(file, written)
            requests.append((name, structs.replace(request, is_feature=True)))
    for folder in _folders(loaded.project, below, problems):
        for name, request in _requests_in(folder):
            requests.append((name, structs.replace(request, file=folder.name_of(request.file))))
    for member in map(Path, loaded.members):
        for name, request in _requests_in(ProjectFolder(member, "", problems)):
            requests.append(
                (name, structs.replace(request, file=f"../{member.name}/{request.file}"))
            )
    found: dict[str, ToolRequest] = {}
    for name, request in sorted(requests, key=lambda pair: not (pair[1].spans or pair[1].unmet)):
        found.setdefault(name, request)
    return found


def _unknown(loaded: LoadedSettings, below: str) -> list[str]:
    assert loaded.project
    found = []
    if loaded.devcontainer:
        lacking = (name for name in loaded.devcontainer.other_features if not registry.find(name))
        found += [f"{name} ({loaded.devcontainer.path.name})" for name in lacking]
    for folder in _folders(loaded.project, below, []):
        found += [
            f"{printable(name[:60])} ({folder.name_of(file)})"
            for file, name, _ in _pinned(folder)
            if not registry.find(name) and name not in _IN_EVERY_IMAGE
        ]
    return found


def _with_required(requests: Mapping[str, ToolRequest]) -> dict[str, ToolRequest]:
    required = {
        other: ToolRequest(request.file)
        for name, request in requests.items()
        for other in registry.KNOWN[name].requires
    }
    return required | dict(requests)


def choose(loaded: LoadedSettings, below: str = "") -> ChosenTools:
    """Chooses the project's tools and their versions.

    Files are read from the folder `below`, which is relative to the project's root, and from each
    folder above it up to the root.
    """
    entries, problems = loaded.settings.image.tools, list[str]()
    requests, unknown = typed(entries), []
    if AUTO in map(str.lower, entries) and loaded.project:
        requests = _detected(loaded, below, problems) | requests
        unknown = _unknown(loaded, below)
    if any(secret.api == "read" for secret in loaded.settings.secrets.values()):
        requests.setdefault("gh", ToolRequest("secrets.github.api"))
    requests = _with_required(requests)
    asked = {name: request.spans for name, request in requests.items()}
    tools: list[ChosenTool] = []
    for name, tool in registry.KNOWN.items():
        request = requests.get(name)
        if request:
            is_exact = request.file == SETTING and request.spans
            span = request.spans[0] if is_exact else tool.to_install(request.spans, asked)
            if not tool.is_covered_by(span, {each.tool.name: each.span for each in tools}):
                tools.append(ChosenTool(tool, request, span))
    return ChosenTools(tools, problems, unknown)
