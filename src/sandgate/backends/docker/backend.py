"""The back end for Docker and Podman.

docker-py is slow to load, so the modules that use it are imported only by the methods that need
them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from sandgate.backends.base import Backend, Image, Instance, Kind, Resource, StartProgress
from sandgate.backends.capabilities import Capabilities
from sandgate.backends.docker import (
    advice,
    build_cache,
    containers,
    diagnosis,
    images,
    replies,
    requests,
)
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.facts import EngineFacts
from sandgate.backends.docker.instance import DockerInstance
from sandgate.backends.spec import SandboxSpec, Volume
from sandgate.base import locks
from sandgate.base.checks import Check
from sandgate.base.paths import Home
from sandgate.base.process import Result
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Endpoint

if TYPE_CHECKING:
    from sandgate.backends.docker.builder import Builder
    from sandgate.config.schema import Settings
    from sandgate.images.addons import Addon, Installed
    from sandgate.images.bundle import Bundle
    from sandgate.images.recipe import Recipe


class DockerBackend(Backend):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._api = Api(endpoint)
        self._facts = EngineFacts(self._api)

    def probe(self) -> Capabilities:
        return self._facts.capabilities

    def find_image(self, recipe: Recipe) -> Image | None:
        return images.find(self._api, recipe.project.tag)

    def ensure_image(
        self, home: Home, recipe: Recipe, reporter: Reporter, *, refresh_parent: bool = False
    ) -> Image:
        image = self.find_image(recipe)
        if image:
            return image
        with self._building(home, reporter) as builder:
            if not self.find_image(recipe):  # Another command may have built it meanwhile.
                builder.build(recipe, refresh_parent=refresh_parent)
            image = self.find_image(recipe)
        assert image
        return image

    @contextmanager
    def _building(self, home: Home, reporter: Reporter) -> Iterator[Builder]:
        from sandgate.backends.docker.builder import Builder

        home.make(home.locks)
        with locks.hold_and_remove(home.image_lock, locks.Rank.IMAGE):
            yield Builder(self._api, home, reporter, self._facts)

    def find_addon(self, home: Home, addon: Addon) -> Installed | None:
        from sandgate.backends.docker import addons

        return addons.find(self._api, home, addon)

    def install_addon(
        self, home: Home, recipe: Recipe, addon: Addon, reporter: Reporter, title: str
    ) -> Installed:
        with self._building(home, reporter) as builder:
            return builder.install(recipe, addon, title)

    def push_bundle(self, bundle: Bundle, repository: str, reporter: Reporter) -> str:
        from sandgate.backends.docker import bundles

        return bundles.push(self._api, bundle, repository, reporter)

    def ensure_service_image(self, name: str, platform: str | None, reporter: Reporter) -> str:
        found = self._api.find(f"/images/{name}/json")
        if not found or (platform and platform.split("/")[1] != found.get("Architecture")):
            from sandgate.backends.docker import sdk

            sdk.pull(self._api, name, reporter, platform)
            found = self._api.call("GET", f"/images/{name}/json")
        return str(found["Id"])

    def ensure_engine_image(self, home: Home, recipe: Recipe, reporter: Reporter) -> None:
        assert recipe.engine
        if not self._api.find(f"/images/{recipe.engine.tag}/json"):
            with self._building(home, reporter) as builder:
                builder.build_engine(recipe, recipe.engine)

    def container_request(self, spec: SandboxSpec) -> Json:
        engine = self.probe()
        podman = engine.product == replies.PODMAN
        return requests.sandbox(spec, podman=podman)

    def _make_volumes(self, volumes: Iterable[Volume]) -> None:
        for volume in volumes:
            request = {"Name": volume.name, "Labels": dict(volume.labels)}
            self._api.call("POST", "/volumes/create", request)

    def start(self, spec: SandboxSpec, progress: StartProgress) -> Instance:
        self._make_volumes([*spec.volumes, *spec.addons])
        container = DockerInstance(self._api, spec.name)
        container.start(self.container_request(spec))
        return container

    def chown_volumes(self, spec: SandboxSpec) -> None:
        # Otherwise the engine would create any missing volume itself, without Sandgate's labels.
        self._make_volumes(spec.volumes)
        user, group = map(str, spec.user)
        argv = [
            *("find", *(found.target for found in spec.volumes)),
            *("(", "!", "-uid", user, "-o", "!", "-gid", group, ")"),
            *("-execdir", "chown", "-h", f"{user}:{group}", "{}", "+"),
        ]
        containers.run_once(
            self._api,
            spec.image,
            argv,
            spec.labels,
            Mounts=requests.volume_mounts(spec.volumes),
            variables={"PATH": "/usr/bin:/bin"},
            SecurityOpt=["no-new-privileges"],
            ReadonlyRootfs=True,
            CapDrop=["ALL"],
            CapAdd=["CHOWN", "DAC_OVERRIDE"],
        )

    def run_helper(
        self,
        image: str,
        argv: Sequence[str],
        labels: Mapping[str, str],
        volumes: Sequence[Volume],
        stdin: IO[bytes],
    ) -> Result:
        self._make_volumes(volumes)
        return containers.run_once(
            self._api,
            image,
            argv,
            labels,
            stdin=stdin,
            Mounts=requests.volume_mounts(volumes),
            variables={"PATH": "/usr/bin:/bin"},
            SecurityOpt=["no-new-privileges"],
            CapDrop=["ALL"],
            CapAdd=["CHOWN", "DAC_OVERRIDE", "FOWNER"],
            LogConfig={"Type": "none"},
        )

    def advice_about(self, said: str) -> str:
        return advice.explain(said)

    def instance(self, name: str) -> Instance:
        return DockerInstance(self._api, name)

    def _volumes(self, labels: Mapping[str, str]) -> Iterator[Resource]:
        answer = self._api.call("GET", "/volumes", filters=containers.label_filter(labels))
        listed = self._api.call("GET", "/containers/json", all=1)
        used = {mount.get("Name") for found in listed for mount in found.get("Mounts") or ()}
        for found in answer["Volumes"] or ():
            if replies.has_labels(found, labels):
                yield Resource("volume", found["Name"], found["Labels"], found["Name"] in used)

    def _images(self, labels: Mapping[str, str]) -> Iterator[Resource]:
        used = {found["ImageID"] for found in self._api.call("GET", "/containers/json", all=1)}
        for found in self._api.call("GET", "/images/json", filters=containers.label_filter(labels)):
            if replies.has_labels(found, labels):
                for tag in found.get("RepoTags") or ():
                    yield Resource("image", tag, found["Labels"], in_use=found["Id"] in used)

    def list(self, kind: Kind, labels: Mapping[str, str]) -> Sequence[Resource]:
        if kind == "container":
            found = containers.labelled(self._api, labels)
            return [Resource(kind, name, found[name]) for name in found]
        return tuple(self._volumes(labels) if kind == "volume" else self._images(labels))

    def remove(self, resource: Resource) -> None:
        if resource.kind == "container":
            containers.remove(self._api, resource.name)
        else:
            self._api.delete(f"/{resource.kind}s/{resource.name}")
        if resource.kind == "image" and self._facts.has_containerd_store:
            build_cache.drop_unused(self._api)

    def diagnose(self, settings: Settings, recipe: Recipe) -> Iterator[Check]:
        return diagnosis.checks(self._api, self._facts, settings, recipe)

    def describe(self) -> Json:
        return diagnosis.description(self._facts) | {"components": self.component_versions()}

    def component_versions(self) -> dict[str, str]:
        components = self._api.call("GET", "/version").get("Components") or ()
        return {component["Name"]: component["Version"] for component in components}
