"""What the latest start learnt from the image and the engine, for commands that ask neither."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import storage
from sandgate.workspace.model import Workspace


class StartFacts(Struct):
    image: str = ""
    sources: list[str] = []  # Where the sandbox's package managers download from.
    engine_ports: list[int] = []
    folder: str = ""  # The sub-folder whose files chose the sandbox's tools.
    notes: list[str] = []  # The notes on the image and tools that the user has already seen.


def start_facts(ws: Workspace) -> StartFacts:
    return storage.read_unless_damaged(ws.sandbox.start_facts, StartFacts) or StartFacts()
