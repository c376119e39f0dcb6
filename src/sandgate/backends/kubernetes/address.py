"""Turns the `engine.kubernetes` settings into an endpoint.

This reads kubectl's configuration, and does not contact the cluster.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from urllib.parse import quote

from msgspec import structs

from sandgate.backends.kubernetes import kubectl
from sandgate.base.errors import EngineError, UsageError
from sandgate.config.endpoint import KUBERNETES, Cluster, Endpoint
from sandgate.config.schema import Kubernetes


def _context_and_namespace(wanted: Kubernetes) -> tuple[str, str]:
    if wanted.context and wanted.namespace:
        return wanted.context, wanted.namespace
    context_option = [f"--context={wanted.context}"] if wanted.context else []
    result = kubectl.attempt(
        [kubectl.program(), "config", "view", "--minify", "--output=json", *context_option]
    )
    if result.code:
        raise EngineError(
            f"kubectl has no context to use: {kubectl.error_message(result)}",
            "set engine.kubernetes.context to one that `kubectl config get-contexts` lists",
        )
    (found,) = json.loads(result.out)["contexts"]
    return found["name"], wanted.namespace or found["context"].get("namespace") or "default"


def endpoint_of(wanted: Kubernetes, builder: Callable[[], Endpoint]) -> Endpoint:
    if not wanted.registry and not wanted.image:
        raise UsageError(
            "engine.kubernetes needs a way for the image to reach the cluster",
            "set its `registry` to a repository that you can push to, or name a ready-made `image`",
        )
    if not wanted.image and {":", "@"} & set((wanted.registry or "").rpartition("/")[2]):
        raise UsageError(
            "engine.kubernetes.registry must name a repository, with no tag",
            "write one such as registry.example.com/sandgate",
        )
    context, namespace = _context_and_namespace(wanted)
    cluster = Cluster(
        **structs.asdict(structs.replace(wanted, context=context, namespace=namespace))
    )
    url = f"{KUBERNETES}://{quote(context, safe='')}/{namespace}"
    return Endpoint(
        url, "engine.kubernetes", cluster=cluster, builder=None if wanted.image else builder()
    )
