"""Builds a recipe's images layer by layer, and installs its add-ons."""

from __future__ import annotations

import io
import os
import re
import tarfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from sandgate.backends.docker import addons, buildkit, containers, replies, sdk
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.facts import EngineFacts
from sandgate.backends.docker.images import FACTS_LABEL, ImageFacts
from sandgate.backends.spec import OWNER_LABEL
from sandgate.base import serialization
from sandgate.base.container_paths import RUNTIME_PYTHON
from sandgate.base.errors import EngineError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.images import sources
from sandgate.images.addons import Addon, Installed
from sandgate.images.layer import DRAFT_REPOSITORY, Layer
from sandgate.images.recipe import Base, Recipe

_LOOPBACK = re.compile(r"(?:^|(?<=//)|(?<=@))(?:127(?:\.\d+){3}|localhost|\[::1\])(?![\w.-]|.*@)")
_HINT = "check the `image` settings; behind a company proxy, see image.ca_certs"
_DEVCONTAINER_HINT = "correct the dev container's Dockerfile, or set `image.devcontainer: false`"
_IS_DEBIAN_WITH_NODE = """
command -v apt-get >/dev/null && command -v npm >/dev/null &&
  node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' && echo yes
"""


def _build_context(layer: Layer) -> io.BytesIO:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, content in sorted(layer.files.items()):
            if name == layer.dockerfile:
                content = buildkit.with_built_in_syntax(content)
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mode = 0o755 if name in layer.executables else 0o644
            archive.addfile(member, io.BytesIO(content))
    context.seek(0)
    return context


def _proxy_variables() -> dict[str, str]:
    """The host's proxy variables. As build arguments, they stay out of the image's history."""
    found = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        value = os.environ.get(name) or os.environ.get(name.upper())
        if value:
            found[name] = value
    return found


def for_virtual_machine(addresses: Mapping[str, str], name_for_host: str) -> dict[str, str]:
    """Rewrite loopback addresses for an engine that runs in a virtual machine.

    Loopback there is the virtual machine's own, so the host must be called `name_for_host`.
    """
    changed = {}
    for name, text in addresses.items():
        if name == "no_proxy":
            is_exempt = any(_LOOPBACK.match(entry.strip()) for entry in text.split(","))
            changed[name] = f"{text},{name_for_host}" if is_exempt else text
        else:
            changed[name] = _LOOPBACK.sub(name_for_host, text, count=1)
    return changed


class Builder:
    def __init__(self, api: Api, home: Home, reporter: Reporter, facts: EngineFacts) -> None:
        self._api = api
        self._home = home
        self._labels = {OWNER_LABEL: home.owner}
        self._reporter = reporter
        self._podman = facts.capabilities.product == replies.PODMAN
        self._on_containerd = facts.has_containerd_store
        self._name_for_host = facts.product.name_for_host  # Empty, unless in a virtual machine.

    def _download_access(self, addresses: Mapping[str, str]) -> tuple[dict[str, str], str | None]:
        """The variables and the network that a container needs in order to download.

        The variables are `addresses` and the proxy, as a container must write them. The network is
        "host" for Podman, for an engine with no bridge network, and when a proxy or mirror is on
        loopback. Otherwise it is None, which means the engine's default.
        """
        variables = {**addresses, **_proxy_variables()}
        if self._name_for_host:
            variables = for_virtual_machine(variables, self._name_for_host)
        has_bridge = any(found["Name"] == "bridge" for found in self._api.call("GET", "/networks"))
        on_loopback = any(
            _LOOPBACK.search(text) for name, text in variables.items() if name != "no_proxy"
        )
        return variables, None if has_bridge and not on_loopback and not self._podman else "host"

    def _uses_buildkit(self, layer: Layer) -> bool:
        """Podman's own builder knows BuildKit's syntax.

        On the containerd image store the classic builder compares the whole tree after each step,
        which nearly doubles the time of a first build.
        """
        return not self._podman and (layer.needs_buildkit or self._on_containerd)

    def _build(
        self,
        layer: Layer,
        tag: str,
        title: str,
        labels: Mapping[str, str] | None = None,
        hint: str = _HINT,
    ) -> None:
        variables, network = self._download_access(
            {name: layer.arguments[name] for name in layer.addresses}
        )
        arguments = {**layer.arguments, **variables}
        network = network if layer.downloads else "none"
        labels = self._labels | dict(labels or {})
        with self._reporter.progress(title) as show:
            sdk.build(
                self._api,
                _build_context(layer),
                layer,
                tag,
                arguments,
                labels,
                network,
                show,
                hint,
                with_buildkit=self._uses_buildkit(layer),
            )

    def _read_facts(self, tag: str, programs: Sequence[str]) -> ImageFacts:
        argv = [RUNTIME_PYTHON, "-I", "-c", sources.read("image/facts.py").decode(), *programs]
        result = containers.run_once(self._api, tag, argv, self._labels)
        if not result.out:
            raise EngineError(f"cannot read the image's package sources: {result.message[-500:]}")
        facts: ImageFacts = serialization.decode(result.out, ImageFacts)
        return facts

    def _pull_parent(self, name: str, *, refresh: bool) -> None:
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

    def _has_image(self, tag: str) -> bool:
        return bool(self._api.find(f"/images/{tag}/json"))

    def _is_debian_with_node(self, image: str) -> bool:
        argv = ["/bin/sh", "-c", _IS_DEBIAN_WITH_NODE]
        return containers.run_once(self._api, image, argv, self._labels).out.strip() == b"yes"

    def _ensure_parent(self, parent: str | Layer, *, refresh: bool) -> None:
        if isinstance(parent, str):
            self._pull_parent(parent, refresh=refresh)
        elif refresh or not self._has_image(parent.tag):
            for name in parent.parents:
                self._pull_parent(name, refresh=refresh)
            self._build(parent, parent.tag, "Building the dev container", hint=_DEVCONTAINER_HINT)

    def _ensure_base(self, recipe: Recipe, base: Base, *, refresh: bool = False) -> None:
        if self._has_image(base.tag):
            return
        self._ensure_parent(base.parent, refresh=refresh)
        if base.on_debian and (
            base is recipe.default or self._is_debian_with_node(str(base.parent))
        ):
            with self._downloading_agent(recipe, base):
                self._build(base.on_debian, base.tag, "Building the image (a minute or two, once)")
            return
        runtime = recipe.runtime
        if not self._has_image(runtime.tag):
            self._ensure_base(recipe, recipe.default, refresh=refresh)
            self._build(runtime, runtime.tag, "Fetching Sandgate's runtime (once)")
        self._build(base.on_other, base.tag, "Adding Sandgate's runtime to the image")

    def _mirror_access(self, recipe: Recipe) -> tuple[dict[str, str], str | None]:
        layer = recipe.runtime  # Like every base layer, it has the mirrors' addresses.
        return self._download_access({name: layer.arguments[name] for name in layer.addresses})

    def _downloading_agent(self, recipe: Recipe, base: Base) -> AbstractContextManager[None]:
        """During the build, which leaves a core idle, download the agent that will start next."""
        addon = recipe.agents.get(recipe.next_agent or "")
        if not addon or addon.installer != base.tag:
            return nullcontext()
        access = self._mirror_access(recipe)
        return addons.downloading(self._api, self._home, addon, str(base.parent), *access)

    def build(self, recipe: Recipe, *, refresh_parent: bool) -> None:
        self._ensure_base(recipe, recipe.base, refresh=refresh_parent)
        draft = f"{DRAFT_REPOSITORY}:{os.urandom(8).hex()}"
        self._build(recipe.project, draft, "Adding this project's layer")
        facts = self._read_facts(draft, recipe.programs)
        # The sandbox may reach the hosts in `sources`, so they must not come from a dev container,
        # which the project's files define.
        if recipe.base is not recipe.installer:
            self._ensure_base(recipe, recipe.installer)
            facts.sources = self._read_facts(recipe.installer.tag, ()).sources
        labelling = Layer("", {"Dockerfile": f"FROM {draft}\n".encode()}, {}, downloads=False)
        labels = {FACTS_LABEL: serialization.encode(facts).hex()}
        self._build(labelling, recipe.project.tag, "", labels)
        self._api.delete(f"/images/{draft}", noprune=1)

    def build_engine(self, recipe: Recipe, engine: Layer) -> None:
        self._ensure_base(recipe, recipe.default)
        if not self._has_image(engine.tag):
            self._build(engine, engine.tag, "Building the image of the inner engine (once)")

    def install(self, recipe: Recipe, addon: Addon, title: str) -> Installed:
        self._ensure_base(recipe, recipe.installer)
        variables, network = self._mirror_access(recipe)
        with self._reporter.progress(f"Installing {title}") as show:
            return addons.install(self._api, self._home, addon, variables, network, show)
