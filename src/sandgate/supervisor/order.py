"""What a launcher sends to a new supervisor. It travels pickled, on a socket that only they have."""

from __future__ import annotations

from msgspec import Struct

from sandgate.backends.base import Backend
from sandgate.backends.spec import SandboxSpec
from sandgate.paths import WorkspacePaths


class Order(Struct, frozen=True):
    paths: WorkspacePaths
    backend: Backend
    spec: SandboxSpec
    # The whole `Plan`, pickled again: it takes long to load, so the container is started first.
    plan: bytes
