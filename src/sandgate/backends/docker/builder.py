"""Builds a recipe's layers."""

from __future__ import annotations

import io
import os
import re
import tarfile
from collections.abc import Mapping

from sandgate.backends.docker import containers, output, sdk
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.images import FACTS_LABEL
from sandgate.backends.spec import OWNER_LABEL
from sandgate.container_paths import PROGRAMS
from sandgate.errors import EngineError
from sandgate.images.recipe import DRAFT_REPOSITORY, Layer, Recipe
from sandgate.report import Reporter


def _context(layer: Layer) -> io.BytesIO:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, content in sorted(layer.files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    context.seek(0)
    return context


def _proxy_variables() -> dict[str, str]:
    """The engine leaves these out of the image's history."""
    found = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        value = os.environ.get(name) or os.environ.get(name.upper())
        if value:
            found[name] = value
    return found


class Builder:
    def __init__(self, api: Api, owner: str, reporter: Reporter, *, podman: bool) -> None:
        self._api = api
        self._labels = {OWNER_LABEL: owner}
        self._reporter = reporter
        self._podman = podman

    def _network(self, layer: Layer, arguments: Mapping[str, str]) -> str | None:
        """The host's, where the engine has no bridge, or a proxy or mirror is on loopback."""
        if not layer.downloads:
            return "none"
        has_bridge = any(found["Name"] == "bridge" for found in self._api.call("GET", "/networks"))
        on_loopback = any(re.search(r"[/@](127\.|localhost)", text) for text in arguments.values())
        return None if has_bridge and not on_loopback and not self._podman else "host"

    def _build(self, layer: Layer, tag: str, title: str, labels: Mapping[str, str]) -> None:
        arguments = {**layer.arguments, **_proxy_variables()}
        network = self._network(layer, arguments)
        with self._reporter.progress(title) as show:
            sdk.build(self._api, _context(layer), tag, arguments, labels, network, show)

    def _facts(self, tag: str) -> str:
        name = f"sandgate-facts-{os.urandom(6).hex()}"
        request = {
            "Image": tag,
            "Entrypoint": ["/usr/bin/python3", "-I", f"{PROGRAMS}/facts.py"],
            "Labels": self._labels,
            "HostConfig": {"NetworkMode": "none", "AutoRemove": True},
        }
        try:
            with containers.start_attached(self._api, name, request) as sock:
                pieces = list(output.pieces(sock))
        finally:
            containers.remove(self._api, name)
        facts = b"".join(piece.data for piece in pieces if not piece.is_stderr)
        if not facts:
            said = b"".join(piece.data for piece in pieces).decode(errors="replace")[-500:]
            raise EngineError(f"cannot read the image's package sources: {said}")
        return facts.hex()

    def _get_parent(self, name: str, *, refresh: bool) -> None:
        present = self._api.find(f"/images/{name}/json")
        # An image that was imported or built here has nowhere to be pulled from.
        if present and not (refresh and present.get("RepoDigests") and not self._podman):
            return
        try:
            sdk.pull(self._api, name, self._reporter)
        except EngineError as error:
            if not present:
                raise
            self._reporter.warn(f"building on the {name} that is here: {error.cause}")

    def build(self, recipe: Recipe, *, refresh_parent: bool) -> None:
        base = recipe.base
        if not self._api.find(f"/images/{base.tag}/json"):
            self._get_parent(recipe.parent, refresh=refresh_parent)
            self._build(base, base.tag, "Building the image (a few minutes, once)", self._labels)
        draft = f"{DRAFT_REPOSITORY}:{os.urandom(8).hex()}"
        self._build(recipe.project, draft, "Adding this project's layer", self._labels)
        labelling = Layer("", {"Dockerfile": f"FROM {draft}\n".encode()}, {}, downloads=False)
        labels = self._labels | {FACTS_LABEL: self._facts(draft)}
        self._build(labelling, recipe.project.tag, "", labels)
        self._api.delete(f"/images/{draft}", noprune=1)
