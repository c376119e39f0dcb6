"""Sandgate's names and labels, in the narrower forms that Kubernetes takes. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from sandgate.backends.base import Kind, Resource
from sandgate.backends.spec import OWNER_LABEL, WORKSPACE_LABEL
from sandgate.base.paths import digest
from sandgate.base.serialization import Json

# An annotation that keeps an object's name and labels as they were before `valid_name` changed them.
_UNFITTED_ANNOTATION = "sandgate.resource"


def valid_name(name: str) -> str:
    """A form of `name` that is valid as any Kubernetes object's name, and as a label's value."""
    if re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        return name
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
    return f"{words[:50].rstrip('-')}-{digest(name, 12)}".lstrip("-")


def claim_of(labels: Mapping[str, str]) -> str:
    """The name of a workspace's one PersistentVolumeClaim, which has a folder for each volume."""
    return f"sandgate-{labels[OWNER_LABEL]}-{labels[WORKSPACE_LABEL]}"


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={valid_name(value)}" for key, value in labels.items())


def metadata(name: str, labels: Mapping[str, str]) -> Json:
    return {
        "name": valid_name(name),
        "labels": {key: valid_name(value) for key, value in labels.items()},
        "annotations": {_UNFITTED_ANNOTATION: json.dumps({"name": name, "labels": dict(labels)})},
    }


def resource(kind: Kind, found: Json) -> Resource | None:
    """The Resource for an object that Sandgate made.

    Returns None for an object that merely has Sandgate's labels, such as someone's copy of a pod.
    """
    given = json.loads(found["metadata"].get("annotations", {}).get(_UNFITTED_ANNOTATION, "{}"))
    is_ours = valid_name(given.get("name", "")) == found["metadata"]["name"]
    return Resource(kind, given["name"], given["labels"]) if is_ours else None
