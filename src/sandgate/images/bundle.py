"""An image with its add-ons copied in, for an engine that has no volumes to keep them in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from sandgate.base import serialization
from sandgate.base.container_paths import PROGRAMS
from sandgate.base.paths import digest
from sandgate.images import sources
from sandgate.images.addons import Addon
from sandgate.images.layer import Layer

CONTENTS_FILE = f"{PROGRAMS}/bundle.json"


class Bundle(Struct, frozen=True):
    image: str
    image_id: str
    addons: Sequence[Addon]
    contents: bytes  # For CONTENTS_FILE, so that it can be used ready-made.
    labels: Mapping[str, str]

    @property
    def name(self) -> str:
        return digest(
            serialization.encode([self.image_id, [a.volume for a in self.addons]]).decode(), 16
        )


def programs_digest() -> str:
    """A supervisor works only with the programs of its own version."""
    return Layer("", sources.programs(), {}).fingerprint[:16]
