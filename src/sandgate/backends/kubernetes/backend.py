"""The back end for Kubernetes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from sandgate.backends.base import Backend, Image, Instance, Kind, Resource, StartProgress
from sandgate.backends.capabilities import Capabilities
from sandgate.backends.kubernetes import diagnosis, images, names
from sandgate.backends.kubernetes.instance import Pod
from sandgate.backends.kubernetes.kubectl import Kubectl
from sandgate.backends.kubernetes.manifests import Placement
from sandgate.backends.kubernetes.starting import Starter
from sandgate.backends.spec import POD_USER, SandboxSpec
from sandgate.base import logs
from sandgate.base.checks import Check
from sandgate.base.errors import EngineError, InstallError, UsageError
from sandgate.base.paths import Home
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Endpoint

if TYPE_CHECKING:
    from sandgate.config.schema import Settings
    from sandgate.images.addons import Addon, Installed
    from sandgate.images.recipe import Recipe

_KINDS = {"container": "pods", "volume": "persistentvolumeclaims"}
# A cluster has no fixed number of cores, so this number is high enough to cap no limit. The
# scheduler decides whether a node has the cores that a pod asks for.
_ASSUMED_CPUS = 1024


def _unsupported(settings: Settings) -> Iterator[tuple[str, str]]:
    if settings.mounts:
        yield "`mounts`", "remove them, and use `copy` or `sandgate cp`"
    if settings.containers.enabled:
        yield "`containers.enabled`", "remove it, and use `services`"
    for name, service in settings.services.items():
        if service.platform:
            yield f"`services.{name}.platform`", "remove it; a node emulates no other processor"
        if names.valid_name(name) != name:
            yield f"a service called '{name}'", "name it with small letters, digits and -"


class KubernetesBackend(Backend):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        if not endpoint.cluster:
            raise EngineError(
                f"{endpoint.url} is no engine's address", "set `engine.kubernetes` instead"
            )
        self._cluster = endpoint.cluster
        self._kubectl = Kubectl(endpoint.cluster)
        self._ready_made: images.ImageContents | None = None
        self._architecture: str | None = None

    @cached_property
    def _versions(self) -> Json:
        return dict(self._kubectl.ask("version"))

    def refuse_unsupported(self, settings: Settings) -> None:
        for what, way_out in _unsupported(settings):
            raise UsageError(f"{what} cannot work on Kubernetes", way_out)

    def probe(self) -> Capabilities:
        return Capabilities(
            product="Kubernetes",
            version=self._versions["serverVersion"]["gitVersion"].removeprefix("v"),
            user=POD_USER,
            cpus=_ASSUMED_CPUS,
            cannot_set=("pids",),
            shares_volumes=False,
            installs=bool(self.builder),
        )

    def find_image(self, recipe: Recipe) -> Image | None:
        return self.builder.find_image(recipe) if self.builder else None

    def ensure_image(
        self, home: Home, recipe: Recipe, reporter: Reporter, *, refresh_parent: bool = False
    ) -> Image:
        if self.builder:
            image = self.builder.ensure_image(home, recipe, reporter, refresh_parent=refresh_parent)
        else:
            self._ready_made = images.ready_made(
                home, self._cluster, reporter, afresh=refresh_parent
            )
            image = self._ready_made.image
        self._architecture = image.architecture
        return image

    def find_addon(self, home: Home, addon: Addon) -> Installed | None:
        if self.builder:
            return self.builder.find_addon(home, addon)
        return self._ready_made.addons.get(addon.name) if self._ready_made else None

    def install_addon(
        self, home: Home, recipe: Recipe, addon: Addon, reporter: Reporter, title: str
    ) -> Installed:
        if self.builder:
            return self.builder.install_addon(home, recipe, addon, reporter, title)
        raise InstallError(
            f"the ready-made image {self._cluster.image} lacks {addon.name}",
            "push one that has it with `sandgate build`, or set engine.kubernetes.registry in its place",
        )

    def publish_image(
        self,
        home: Home,
        image: Image,
        addons: Sequence[Addon],
        reporter: Reporter,
        *,
        afresh: bool = False,
    ) -> str:
        repository = self._cluster.registry
        if not self.builder or not repository:
            return image.tag
        return images.push(home, self.builder, repository, image, addons, reporter, afresh=afresh)

    def ensure_service_image(self, name: str, platform: str | None, reporter: Reporter) -> str:
        """Do nothing, since the pod's node pulls the image. Its name stands in for its id."""
        return name

    def start(self, spec: SandboxSpec, progress: StartProgress) -> Instance:
        assert not spec.binds
        pod, placement = (
            Pod(self._kubectl, spec.name),
            Placement(self._cluster, spec.image, self._architecture),
        )
        try:
            Starter(self._kubectl, placement, spec, progress).start()
        except BaseException:
            with logs.ignoring(EngineError):  # If this removal fails, the reaper keeps trying.
                pod.destroy()
            raise
        pod.start_relay(spec.command)
        return pod

    def chown_volumes(self, spec: SandboxSpec) -> None:
        """Do nothing: a pod's user never changes, and the kubelet gives that user the volume."""

    def instance(self, name: str) -> Instance:
        return Pod(self._kubectl, name)

    def list(self, kind: Kind, labels: Mapping[str, str]) -> Sequence[Resource]:
        listed = self._kubectl.every(_KINDS[kind], names.selector(labels)) if kind in _KINDS else []
        return tuple(filter(None, (names.resource(kind, found) for found in listed)))

    def remove(self, resource: Resource) -> None:
        self._kubectl.delete(_KINDS[resource.kind], names.valid_name(resource.name))

    def diagnose(self, settings: Settings, recipe: Recipe) -> Iterator[Check]:
        for what, way_out in _unsupported(settings):
            yield Check("settings", "fail", f"{what} cannot work on Kubernetes", way_out)
        yield from diagnosis.checks(self._kubectl, self._cluster, self.builder)

    def describe(self) -> Json:
        return {"product": "Kubernetes", "components": self.component_versions()}

    def component_versions(self) -> dict[str, str]:
        sides = {"kubectl": "clientVersion", "API server": "serverVersion"}
        return {name: self._versions[side]["gitVersion"] for name, side in sides.items()}
