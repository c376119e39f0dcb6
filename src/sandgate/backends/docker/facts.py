"""What an engine says about itself, asked once."""

from __future__ import annotations

from functools import cached_property

from sandgate.backends.capabilities import Capabilities
from sandgate.backends.docker import products, replies
from sandgate.backends.docker.api import Api, EngineRefused
from sandgate.backends.docker.products import Product
from sandgate.base import logs
from sandgate.base.serialization import Json


class EngineFacts:
    def __init__(self, api: Api) -> None:
        self._api = api

    @cached_property
    def info(self) -> Json:
        return dict(self._api.call("GET", "/info"))

    @cached_property
    def rootless_podman(self) -> Json:
        """What a rootless Podman's own API says about its host. Empty for any other engine.

        Podman's Docker-compatible API leaves these details out.
        """
        if products.is_podman(self.info) and replies.is_rootless(self.info):
            with logs.ignoring(EngineRefused):
                return dict(self._api.call("GET", "/v4.0.0/libpod/info").get("host") or {})
        return {}

    @property
    def has_containerd_store(self) -> bool:
        status = dict(self.info.get("DriverStatus") or ())
        return status.get("driver-type") == "io.containerd.snapshotter.v1"

    @property
    def product(self) -> Product:
        return products.described_by(self._api.endpoint, self.info)

    @cached_property
    def capabilities(self) -> Capabilities:
        podman = self.rootless_podman
        controllers = (podman.get("cgroupControllers") or []) if podman else None
        return replies.capabilities(self._api.endpoint, self.info, controllers)
