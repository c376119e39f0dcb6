"""Turns the files that a prompt mentions into the sandbox's own.

Editors attach the open file unasked, so an attachment is no proof that the user means to share it.
A file that would stay out of the sandbox therefore stays out of the prompt too.
"""

from __future__ import annotations

from pathlib import Path
from urllib.parse import urlsplit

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


def _stays_out(ws: Workspace, path: str, text: str) -> bool:
    hide = Globs(settings_for(ws).settings.hide, ignore_case=True)
    if path in hide or path in hidden.paths(TransferHistory.load(ws)) or ".git" in path.split("/"):
        return True
    if secret_content.is_candidate(path) and secret_content.holds_secret(
        path, text.encode(errors="replace")
    ):
        return True
    return any(ignored_among(git, [path]) for git in (Original.of(ws).git, clone_git(ws)))


def _mention(places: Places, block: Json, reporter: Reporter) -> Json:
    ws, resource = places.ws, block.get("resource", block)
    on_host = path_of(resource["uri"])
    if not on_host:  # It is no file, but a page or a piece of a terminal that the user has picked.
        return block if not resource["uri"].lower().startswith("file:") else text_block("")
    path, copy = places.in_project(on_host), f"`sandgate cp{ws.flag}` copies a file in"
    if path is None:
        reporter.warn(f"{on_host} is outside the project, so the agent does not get it; {copy}")
        return text_block(f"({Path(on_host).name}, which is not in the sandbox)")
    lines = urlsplit(resource["uri"]).fragment
    uri = Path(ws.inside, path).as_uri() + (f"#{lines}" if lines else "")
    link = {"type": "resource_link", "uri": uri, "name": block.get("name", path)}
    if path != "." and _stays_out(ws, path, resource.get("text", "")):
        reporter.warn(f"your {path} is ignored or hidden, so the agent gets only its name; {copy}")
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
    return [block for block in blocks if block.get("text") != ""]
