"""Reads a devcontainer.json. It takes only the keys that it knows to be safe. Pure."""

from __future__ import annotations

import posixpath
import re
import shlex
from pathlib import Path
from typing import Any

import msgspec
import pyjson5

from sandgate.base.errors import UsageError
from sandgate.base.text import printable
from sandgate.config import document
from sandgate.config.addresses import Publish
from sandgate.config.devcontainer.model import Build, Devcontainer

_WEAKENS = "it would weaken the sandbox"
_REFUSED = {
    **dict.fromkeys(("privileged", "runArgs", "capAdd", "securityOpt"), _WEAKENS),
    **dict.fromkeys(("mounts", "workspaceMount"), "only the `mounts` setting shows a host folder"),
    **dict.fromkeys(("dockerComposeFile", "service", "runServices"), "Compose is not supported"),
    **dict.fromkeys(("postStartCommand", "postAttachCommand"), "only the create commands run"),
    "initializeCommand": "it would run on your machine",
    "appPort": "only forwardPorts is published",
}
_FEATURE = re.compile(r"(?:ghcr\.io/devcontainers/features/)?([\w-]+)(?:[:@].*)?")
_LANGUAGES = ("go", "rust", "java", "ruby", "dotnet", "php", "node", "python")
_TOOL_OF_FEATURE = {"github-cli": "gh", **{name: name for name in _LANGUAGES}}
_PREINSTALLED_FEATURES = ("git", "git-lfs", "common-utils")
_REFERENCE = re.compile(r"\$\{(\w+)(?::([^:}]*))?(?::[^}]*)?\}")
_HOST_REFERENCES = ("localEnv", "env", "localWorkspaceFolder")

Command = str | list[str]


class _WrittenBuild(msgspec.Struct):
    dockerfile: str | None = None
    context: str = "."
    args: dict[str, str] = {}
    target: str | None = None
    options: list[str] = []


class _Written(msgspec.Struct, rename="camel"):
    image: str | None = None
    build: _WrittenBuild = msgspec.field(default_factory=_WrittenBuild)
    # `dockerFile` and `context` are the older spellings of the same keys under `build`.
    docker_file: str | None = None
    context: str | None = None
    container_env: dict[str, str | int | None] = {}
    remote_env: dict[str, str | int | None] = {}
    forward_ports: list[int | str] = []
    features: dict[str, Any] = {}
    on_create_command: Command | dict[str, Command] | None = None
    update_content_command: Command | dict[str, Command] | None = None
    post_create_command: Command | dict[str, Command] | None = None


class _Reader:
    def __init__(self, path: Path, root: Path) -> None:
        self._path = path
        self._root = root
        self.left_out: list[str] = []

    def leave_out(self, key: str, reason: str) -> None:
        self.left_out.append(f"{printable(key[:100])} is left out, since {reason}")

    def filled(self, key: str, text: str) -> str | None:
        """Fills in the `${...}` references in `text`. Returns None if one refers to the host.

        A reference to a variable of the container becomes `${NAME}`, to be filled in later.
        """
        if any(match[1] in _HOST_REFERENCES for match in _REFERENCE.finditer(text)):
            self.leave_out(key, "it reads a variable or a path of your machine")
            return None

        def value(match: re.Match[str]) -> str:
            return {
                "containerEnv": f"${{{match[2]}}}",
                "containerWorkspaceFolder": "${SANDGATE_WORKSPACE}",
                "containerWorkspaceFolderBasename": self._root.name,
                "localWorkspaceFolderBasename": self._root.name,
            }.get(match[1], match[0])

        return _REFERENCE.sub(value, text.replace("\0", ""))

    def variables(self, key: str, written: dict[str, Any]) -> dict[str, str]:
        found = {}
        for name, value in written.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                self.leave_out(f"{key}.{name}", "that is not a variable's name")
            elif value is not None:
                text = self.filled(f"{key}.{name}", str(value))
                if text is not None:
                    found[name] = text
        return found

    def in_repository(self, key: str, written: str) -> str:
        folder = self._path.parent.relative_to(self._root).as_posix()
        path = posixpath.normpath(posixpath.join(folder, written))
        if path.startswith("/") or path.split("/")[0] == "..":
            raise UsageError(
                f"{self._path}: {key} leads out of the repository", "give a path inside it"
            )
        return "" if path == "." else path

    def build(self, written: _Written) -> Build | None:
        build = written.build
        dockerfile = build.dockerfile or written.docker_file
        if not dockerfile:
            return None
        if build.options:
            self.leave_out("build.options", _WEAKENS)
        return Build(
            self.in_repository("build.dockerfile", dockerfile),
            self.in_repository("build.context", written.context or build.context),
            self.variables("build.args", build.args),
            build.target,
        )

    def image(self, written: str | None) -> str | None:
        name = self.filled("image", written.strip()) if written else None
        if name and not re.fullmatch(r"\w[\w./:@-]*", name, re.ASCII):
            raise UsageError(f"{self._path}: image is not an image's name", "correct it")
        return name

    def ports(self, written: list[int | str]) -> list[Publish]:
        found = []
        for port in written:
            number = re.sub(r"^(localhost|127\.0\.0\.1):", "", str(port))
            try:
                if ":" in number:
                    raise ValueError("it belongs to another container")
                found.append(Publish.parse(number))
            except ValueError as error:
                self.leave_out(f"forwardPorts {port}", str(error))
        return list(dict.fromkeys(found))

    def steps(self, key: str, written: Command | dict[str, Command] | None) -> list[str]:
        """Turns a lifecycle command into shell steps, each of which runs in a subshell.

        Commands that the file asks to run in parallel are run one after another.
        """
        if isinstance(written, dict):
            return [step for name in written for step in self.steps(f"{key}.{name}", written[name])]
        if not written:
            return []
        if isinstance(written, list):
            # `shlex.join` quotes each word, so the shell would not expand a variable for the
            # folder. The command runs in that folder, so "." serves instead.
            words = (word.replace("${containerWorkspaceFolder}", ".") for word in written)
            written = shlex.join(words)
        command = self.filled(key, written)
        return [f"({command}\n) || exit"] if command else []

    def tools(self, features: dict[str, Any]) -> dict[str, str]:
        found = {}
        for feature, written in features.items():
            options = written if isinstance(written, dict) else {"version": written}
            match = _FEATURE.fullmatch(feature)
            name = match[1] if match else ""
            if name in _TOOL_OF_FEATURE:
                if options.get("version") not in ("none", False):
                    found[_TOOL_OF_FEATURE[name]] = str(options.get("version", ""))
                for builder in ("maven", "gradle"):
                    if options.get(f"install{builder.title()}") in (True, "true"):
                        found[builder] = str(options.get(f"{builder}Version", ""))
            elif name not in _PREINSTALLED_FEATURES:
                self.leave_out(f"the feature {feature}", "only the common languages are known")
        return found


def _parse(path: Path, content: bytes) -> tuple[dict[str, Any], _Written]:
    try:
        plain = pyjson5.decode(document.decode(path, content), maxdepth=document.MAX_DEPTH)
        return plain, msgspec.convert(plain, _Written)
    except pyjson5.Json5Exception as error:
        cause = f"this is not valid JSON: {printable(str(error.message))}"
    except msgspec.ValidationError as error:
        cause = printable(str(error))
    raise UsageError(f"{path}: {cause}", "correct it, or set `image.devcontainer: false`")


def read(path: Path, content: bytes, root: Path) -> Devcontainer:
    plain, written = _parse(path, content)
    reader = _Reader(path, root)
    for key, reason in _REFUSED.items():
        if plain.get(key):
            reader.leave_out(key, reason)
    steps = [
        *reader.steps("onCreateCommand", written.on_create_command),
        *reader.steps("updateContentCommand", written.update_content_command),
        *reader.steps("postCreateCommand", written.post_create_command),
    ]
    build = reader.build(written)
    return Devcontainer(
        path=path,
        image=None if build else reader.image(written.image),
        build=build,
        env=reader.variables("containerEnv", written.container_env)
        | reader.variables("remoteEnv", written.remote_env),
        ports=reader.ports(written.forward_ports),
        setup="\n".join(steps),
        tools=reader.tools(written.features),
        left_out=reader.left_out,
    )
