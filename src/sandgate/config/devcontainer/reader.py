"""Reads a devcontainer.json. It takes only the keys that it knows to be safe. Pure."""

from __future__ import annotations

import posixpath
import re
import shlex
from pathlib import Path
from typing import Any

import json5
import msgspec

from sandgate.base.errors import UsageError
from sandgate.base.text import printable
from sandgate.config import document
from sandgate.config.addresses import Publish
from sandgate.config.devcontainer.model import Build, Devcontainer
from sandgate.config.variables import HOME_VARIABLES

_WEAKENS = "it would weaken the sandbox"
_REFUSED = {
    **dict.fromkeys(("privileged", "runArgs", "capAdd", "securityOpt"), _WEAKENS),
    **dict.fromkeys(("mounts", "workspaceMount"), "only the `mounts` setting shows a host folder"),
    **dict.fromkeys(("dockerComposeFile", "service", "runServices"), "Compose is not supported"),
    **dict.fromkeys(("postStartCommand", "postAttachCommand"), "it may never end; see `on_start`"),
    "initializeCommand": "it would run on your machine",
    "appPort": "only forwardPorts is published",
}
_FEATURE = re.compile(r"(?:ghcr\.io/devcontainers/features/)?([\w-]+)(?:[:@].*)?")
_LANGUAGES = ("go", "rust", "java", "ruby", "dotnet", "php", "node", "python")
_TOOL_OF_FEATURE = {"github-cli": "gh", **{name: name for name in _LANGUAGES}}
_PREINSTALLED_FEATURES = ("git", "git-lfs", "common-utils")
_REFERENCE = re.compile(r"\$\{(\w+)(?::([^:}]*))?(?::([^}]*))?\}")
_HOST_REFERENCES = ("localEnv", "env", "localWorkspaceFolder")
_WORKSPACE = "${SANDGATE_WORKSPACE}"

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
    mounts: list[str | dict[str, Any]] = []
    workspace_mount: str = ""
    workspace_folder: str = ""
    on_create_command: Command | dict[str, Command] | None = None
    update_content_command: Command | dict[str, Command] | None = None
    post_create_command: Command | dict[str, Command] | None = None


def _target_of(mount: str | dict[str, Any]) -> str:
    if isinstance(mount, dict):
        return str(mount.get("target", "")).rstrip("/")
    found = re.search(r"\b(?:target|dst|destination)=([^,]*)", mount)
    return found[1].strip().rstrip("/") if found else ""


def _starting_with(path: str) -> re.Pattern[str]:
    """Matches the path in a text, where it is not just a part of another path."""
    return re.compile(rf"(?:(?<![\w./}}~-])|(?<=://)){re.escape(path)}(?![\w.-])")


class _Reader:
    def __init__(self, path: Path, root: Path, written: _Written) -> None:
        self._path = path
        self._root = root
        self.left_out: list[str] = []
        self.other_features: list[str] = []
        self._mounted = [target for target in map(_target_of, written.mounts) if target[:1] == "/"]
        # Where the file expects the repository, and the folder below that in which it works.
        top = self._with_name(_target_of(written.workspace_mount)) or f"/workspaces/{root.name}"
        folder = posixpath.normpath(self._with_name(written.workspace_folder) or top)
        self._top = top if f"{folder}/".startswith(f"{top}/") or folder == "/" else folder
        self._below = folder.removeprefix(self._top).rstrip("/")

    def _with_name(self, text: str) -> str:
        return text.replace("${localWorkspaceFolderBasename}", self._root.name)

    def leave_out(self, key: str, reason: str) -> None:
        self.left_out.append(f"{printable(key[:100])} is left out, since {reason}")

    def filled(self, key: str, text: str) -> str | None:
        """Fills in the `${...}` references in `text`. Returns None if one needs the host.

        A reference to a variable of the container is left in a shell's form, to be filled in later.
        A variable of the host counts as unset, so its default is taken.
        """
        references = _REFERENCE.finditer(text)
        if any(match[1] in _HOST_REFERENCES and match[3] is None for match in references):
            self.leave_out(key, "it reads a variable or a path of your machine")
            return None

        def value(match: re.Match[str]) -> str:
            kind, name, default = match.groups()
            return {
                **dict.fromkeys(_HOST_REFERENCES, default),
                "containerEnv": f"${{{name}}}" if default is None else f"${{{name}:-{default}}}",
                "containerWorkspaceFolder": _WORKSPACE + self._below,
                "containerWorkspaceFolderBasename": posixpath.basename(self._top + self._below),
            }.get(kind, match[0])

        return _REFERENCE.sub(value, self._with_name(text.replace("\0", "")))

    def _for_sandbox(self, key: str, text: str) -> str | None:
        """As `filled`, and paths lead to where the sandbox has the repository."""
        found = self.filled(key, text)
        return found and _starting_with(self._top).sub(_WORKSPACE, found)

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

    def environment(self, key: str, written: dict[str, Any]) -> dict[str, str]:
        found = {}
        for name, text in self.variables(key, written).items():
            is_list = re.search(r":[/$]", text.replace("://", ""))  # Such as PATH.
            is_mounted = any(_starting_with(target).search(text) for target in self._mounted)
            if name in HOME_VARIABLES:
                self.leave_out(f"{key}.{name}", "the sandbox keeps those files in its own home")
            elif is_mounted and not is_list:
                self.leave_out(f"{key}.{name}", "it leads to a mount that is left out")
            else:
                found[name] = _starting_with(self._top).sub(_WORKSPACE, text)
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
        words = written if isinstance(written, list) else [written]
        filled = [self._for_sandbox(key, word) for word in words]
        if None in filled:
            return []
        command = str(filled[0])
        if isinstance(written, list):  # The variable must stand outside each word's quotes.
            command = shlex.join(map(str, filled)).replace(_WORKSPACE, f"'\"{_WORKSPACE}\"'")
        entering = f"cd {shlex.quote(f'.{self._below}')} || exit\n" if self._below else ""
        return [f"({entering}{command}\n) || exit"]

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
                self.leave_out(f"the feature {feature}", "no feature's own installer is run")
                self.other_features.append(
                    printable(re.split("[:@]", feature.rpartition("/")[2])[0][:60])
                )
        return found


def _parse(path: Path, content: bytes) -> dict[str, Any]:
    try:
        plain = json5.loads(document.decode(path, content))
        found: dict[str, Any] = msgspec.convert(plain, dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise _malformed(
            path, f"this is not valid JSON: {str(error).removeprefix('<string>:')}"
        ) from None
    return found


def _malformed(path: Path, cause: str) -> UsageError:
    return UsageError(
        f"{path}: {printable(cause)}", "correct it, or set `image.devcontainer: false`"
    )


def _interpret(path: Path, plain: dict[str, Any], root: Path) -> Devcontainer:
    try:
        written = msgspec.convert(plain, _Written)
    except msgspec.ValidationError as error:
        raise _malformed(path, str(error)) from None
    reader = _Reader(path, root, written)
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
        env=reader.environment("containerEnv", written.container_env)
        | reader.environment("remoteEnv", written.remote_env),
        ports=reader.ports(written.forward_ports),
        setup="\n".join(steps),
        tools=reader.tools(written.features),
        left_out=reader.left_out,
        other_features=reader.other_features,
    )


def read(path: Path, content: bytes, root: Path) -> Devcontainer:
    return _interpret(path, _parse(path, content), root)


def read_label(label: str, path: Path, root: Path) -> list[Devcontainer]:
    """The entries of an image's `devcontainer.metadata` label. A malformed label has none."""
    try:
        found = msgspec.json.decode(label, type=list[dict[str, Any]] | dict[str, Any])
        return [
            _interpret(path, each, root) for each in (found if isinstance(found, list) else [found])
        ]
    except (msgspec.DecodeError, UsageError, RecursionError):
        return []
