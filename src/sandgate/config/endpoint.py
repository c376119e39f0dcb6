"""Where an engine is. A workspace stores this, so that it keeps to the engine with its volumes."""

from __future__ import annotations

from msgspec import Struct

KUBERNETES = "kubernetes"


class Cluster(Struct, frozen=True, kw_only=True):
    """The `engine.kubernetes` settings, with the default context and namespace filled in."""

    context: str
    namespace: str
    storage: int
    timeout: int
    storage_class: str | None = None
    registry: str | None = None
    image: str | None = None
    pull_secret: str | None = None


class Endpoint(Struct, frozen=True):
    url: str
    chosen_by: str
    certificates: str | None = None  # A folder with ca.pem, cert.pem and key.pem.
    verify: bool = True
    on_demand: bool = False  # The engine's service is started when it is needed.
    cluster: Cluster | None = None
    builder: Endpoint | None = None  # The engine that builds a cluster's images.

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0]

    @property
    def socket(self) -> str | None:
        return self.url.removeprefix("unix://") if self.scheme == "unix" else None

    @property
    def remote(self) -> bool:
        return self.socket is None
