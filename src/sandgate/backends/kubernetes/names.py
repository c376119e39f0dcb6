"""Sandgate's names and labels, in the narrower forms that Kubernetes takes. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from sandgate.backends.base import Kind, Resource
from sandgate.backends.spec import OWNER_LABEL, WORKSPACE_LABEL
from sandgate.base.paths import digest
from sandgate.base.serialization import Json

_TRUE_FORM = "sandgate.resource"  # An annotation, with the name and labels as they were given.


def fitted(name: str) -> str:
    """Valid as the name of any object, and as a label's value."""
    if re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        return name
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
    return f"{words[:50].rstrip('-')}-{digest(name, 12)}".lstrip("-")


def claim_of(labels: Mapping[str, str]) -> str:
    """A workspace has one, with a folder for each of its volumes."""
    return f"sandgate-{labels[OWNER_LABEL]}-{labels[WORKSPACE_LABEL]}"


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={fitted(value)}" for key, value in labels.items())


def metadata(name: str, labels: Mapping[str, str]) -> Json:
    return {
        "name": fitted(name),
        "labels": {key: fitted(value) for key, value in labels.items()},
        "annotations": {_TRUE_FORM: json.dumps({"name": name, "labels": dict(labels)})},
    }


def resource(kind: Kind, found: Json) -> Resource | None:
    """None for an object that merely has the labels, such as someone's copy of a pod."""
    given = json.loads(found["metadata"].get("annotations", {}).get(_TRUE_FORM, "{}"))
    is_ours = fitted(given.get("name", "")) == found["metadata"]["name"]
    return Resource(kind, given["name"], given["labels"]) if is_ours else None
