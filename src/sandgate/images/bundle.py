"""A bundle is an image with its add-ons copied in, for a back end that has no add-on volumes."""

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
    # The content of CONTENTS_FILE, which describes the bundle, so that it can be used as a
    # ready-made image.
    contents: bytes
    labels: Mapping[str, str]

    @property
    def name(self) -> str:
        return digest(
            serialization.encode([self.image_id, [a.volume for a in self.addons]]).decode(), 16
        )


def programs_digest() -> str:
    """A digest of Sandgate's programs in the image.

    A supervisor works only with the programs of its own version, so this tells whether a ready-made
    image can be used.
    """
    return Layer("", sources.programs(), {}).fingerprint[:16]
