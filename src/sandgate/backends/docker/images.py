"""Finds a recipe's image on the engine."""

from __future__ import annotations

from msgspec import Struct

from sandgate.backends.base import Image
from sandgate.backends.docker.api import Api
from sandgate.base import serialization

FACTS_LABEL = "sandgate.facts"  # What `container/image/facts.py` printed, in hexadecimal.


class ImageFacts(Struct):
    sources: list[str]
    versions: dict[str, str | None]
    programs: dict[str, str | None] = {}


def find(api: Api, tag: str) -> Image | None:
    """The image with this tag. An image without the facts label counts as not yet built."""
    found = api.find(f"/images/{tag}/json")
    if not found:
        return None
    config = found["Config"]
    label = (config.get("Labels") or {}).get(FACTS_LABEL)
    if not label:
        return None
    facts = serialization.decode(bytes.fromhex(label), ImageFacts)
    variables = dict(entry.split("=", 1) for entry in config.get("Env") or ())
    return Image(
        tag,
        found["Id"],
        found["Created"],
        variables,
        facts.sources,
        facts.versions,
        facts.programs,
        found.get("Architecture"),
        config["Labels"].get("devcontainer.metadata", ""),
    )
