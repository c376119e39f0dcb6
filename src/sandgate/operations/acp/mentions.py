"""Turns the files that a prompt mentions into the sandbox's own.

Editors attach the open file unasked, so an attachment is no proof that the user means to share it.
A file that would stay out of the sandbox therefore stays out of the prompt too.
"""

from __future__ import annotations

import base64
import os
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from sandgate.base import logs
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.config.globs import Globs
from sandgate.operations.acp.messages import text_block
from sandgate.operations.acp.places import Places, path_of
from sandgate.workspace import hidden, secret_content
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.integrity import clone_git
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original
from sandgate.workspace.settings import settings_for
from sandgate.workspace.sync.clone_files import ignored_among

_MOST_READ = 1 << 20


def _file_of(uri: str) -> str | None:
    """The file on this machine that a URI names. Editors have schemes of their own for files."""
    if path := path_of(uri):
        return path
    parts = urlsplit(uri)
    if parts.scheme in ("http", "https"):
        return None
    path = unquote(parts.path)
    without_distribution = "/" + path[1:].partition("/")[2]  # As in file://wsl.localhost/Ubuntu/…
    candidates = (*parse_qs(parts.query).get("path", ()), path, without_distribution)
    found = next((each for each in candidates if each[:1] == "/" and os.path.isfile(each)), None)
    return found or (path or uri if parts.scheme == "file" else None)


def _holds_secret(path: str, on_host: str, resource: Json) -> bool:
    """An attachment may be only a few lines of a key, so the whole file is judged too."""
    if not secret_content.is_candidate(path):
        return False
    versions = [resource.get("text", "").encode(errors="replace")]
    with logs.ignoring(ValueError):
        versions.append(base64.b64decode(resource.get("blob", "")))
    if os.path.isfile(on_host):
        with open(on_host, "rb") as file:
            versions.append(file.read(_MOST_READ))
    return any(secret_content.holds_secret(path, content) for content in versions)


def _stays_out(ws: Workspace, path: str) -> bool:
    hide = Globs(settings_for(ws).settings.hide, ignore_case=True)
    if path in hide or path in hidden.paths(TransferHistory.load(ws)) or ".git" in path.split("/"):
        return True
    return any(ignored_among(git, [path]) for git in (Original.of(ws).git, clone_git(ws)))


def _mention(places: Places, block: Json, reporter: Reporter) -> Json:
    resource = block.get("resource", block)
    on_host = _file_of(resource["uri"])
    if not on_host:  # It is a page, or a piece of a terminal, that the user has picked.
        return block
    ws, path = places.in_project(on_host) or (places.ws, None)
    copy = f"`sandgate cp{ws.flag}` copies a file in"
    if path is None:
        reporter.warn(f"{on_host} is outside the project, so the agent does not get it; {copy}")
        return text_block(f"({Path(on_host).name}, which is not in the sandbox)")
    lines = urlsplit(resource["uri"]).fragment
    uri = Path(ws.inside, path).as_uri() + (f"#{lines}" if lines else "")
    link = {"type": "resource_link", "uri": uri, "name": block.get("name", path)}
    if path != "." and (_stays_out(ws, path) or _holds_secret(path, on_host, resource)):
        reporter.warn(
            f"your {path} is ignored, hidden or secret, so the agent gets only its name; {copy}"
        )
        return link
    if "resource" in block:
        return {"type": "resource", "resource": {**resource, "uri": uri}}
    if not (ws.clone / path).exists():
        reporter.warn(f"the sandbox lacks {path}; commit it and run `agent-pull{ws.flag}`")
    return link


def for_agent(places: Places, prompt: list[Json], reporter: Reporter) -> list[Json]:
    blocks = []
    for block in prompt:
        if block["type"] == "text":
            blocks.append(text_block(places.for_agent(block["text"])))
        elif block["type"] == "image":
            blocks.append(block)
        else:
            blocks.append(_mention(places, block, reporter))
    return blocks
