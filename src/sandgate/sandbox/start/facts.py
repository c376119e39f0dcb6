"""What the latest start learnt from the image and the engine, for commands that ask neither."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import storage
from sandgate.workspace.model import Workspace


class StartFacts(Struct):
    image: str = ""
    sources: list[str] = []  # Where its package managers download from.
    engine_ports: list[int] = []
    folder: str = ""  # Its tools were read from there.
    notes: list[str] = []  # What the user has been told about them.


def start_facts(ws: Workspace) -> StartFacts:
    return storage.read_if_sound(ws.paths.start_facts, StartFacts) or StartFacts()
