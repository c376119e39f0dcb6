"""Builds a recipe's layers."""

from __future__ import annotations

import io
import os
import re
import tarfile
from collections.abc import Mapping

from sandgate.backends.docker import containers, sdk
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.images import FACTS_LABEL
from sandgate.backends.spec import OWNER_LABEL
from sandgate.container_paths import PROGRAMS
from sandgate.errors import EngineError
from sandgate.images.recipe import DRAFT_REPOSITORY, Layer, Recipe
from sandgate.report import Reporter

_LOOPBACK = re.compile(r"(?:^|(?<=//)|(?<=@))(?:127(?:\.\d+){3}|localhost|\[::1\])(?![\w.-]|.*@)")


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


def for_virtual_machine(addresses: Mapping[str, str], name_for_host: str) -> dict[str, str]:
    """There, loopback is the virtual machine's own, so the host's goes by another name."""
    changed = {}
    for name, text in addresses.items():
        if name == "no_proxy":
            is_exempt = any(_LOOPBACK.match(entry.strip()) for entry in text.split(","))
            changed[name] = f"{text},{name_for_host}" if is_exempt else text
        else:
            changed[name] = _LOOPBACK.sub(name_for_host, text, count=1)
    return changed


class Builder:
    def __init__(
        self, api: Api, owner: str, reporter: Reporter, *, podman: bool, name_for_host: str
    ) -> None:
        """`name_for_host` is empty unless the engine runs in a virtual machine."""
        self._api = api
        self._labels = {OWNER_LABEL: owner}
        self._reporter = reporter
        self._podman = podman
        self._name_for_host = name_for_host

    def _network(self, layer: Layer, arguments: Mapping[str, str]) -> str | None:
        """The host's, where the engine has no bridge, or a proxy or mirror is on loopback."""
        if not layer.downloads:
            return "none"
        has_bridge = any(found["Name"] == "bridge" for found in self._api.call("GET", "/networks"))
        on_loopback = any(
            _LOOPBACK.search(text) for name, text in arguments.items() if name != "no_proxy"
        )
        return None if has_bridge and not on_loopback and not self._podman else "host"

    def _build(self, layer: Layer, tag: str, title: str, labels: Mapping[str, str]) -> None:
        addresses = {name: layer.arguments[name] for name in layer.addresses} | _proxy_variables()
        arguments = {**layer.arguments, **addresses}
        if self._name_for_host:
            arguments |= for_virtual_machine(addresses, self._name_for_host)
        network = self._network(layer, {} if self._name_for_host else arguments)
        with self._reporter.progress(title) as show:
            sdk.build(self._api, _context(layer), tag, arguments, labels, network, show)

    def _facts(self, tag: str) -> str:
        argv = ["/usr/bin/python3", "-I", f"{PROGRAMS}/facts.py"]
        result = containers.run_once(self._api, tag, argv, self._labels)
        if not result.out:
            raise EngineError(f"cannot read the image's package sources: {result.message[-500:]}")
        return result.out.hex()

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
