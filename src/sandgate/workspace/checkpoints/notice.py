"""Tells the agent of a rewind, at its next prompt."""

from __future__ import annotations

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import WorkspacePaths
from sandgate.base.text import list_briefly

_MOST_NAMED = 20


class _Rewound(Struct):
    paths: list[str] = []
    head: str | None = None


def leave(paths: WorkspacePaths, changed: list[str], head: str | None) -> None:
    """Record a rewind, to tell the agent later.

    `head` is the commit that HEAD has gone back to, if it has moved.
    """
    earlier = storage.read_unless_damaged(paths.rewound, _Rewound) or _Rewound()
    storage.write(paths.rewound, _Rewound(sorted({*earlier.paths, *changed}), head or earlier.head))


def read(paths: WorkspacePaths) -> str:
    """The notice for the agent. It is empty if there has been no rewind."""
    rewound = storage.read_unless_damaged(paths.rewound, _Rewound)
    if not rewound:
        return ""
    sentences = ["The user has rewound this workspace to an earlier checkpoint."]
    if rewound.paths:
        sentences.append(f"These files were put back: {list_briefly(rewound.paths, _MOST_NAMED)}.")
    if rewound.head:
        sentences.append(f"HEAD was put back to {rewound.head[:10]}.")
    sentences.append("Read a file again before you rely on it. Redo undone work only if asked to.")
    return " ".join(sentences)


def clear(paths: WorkspacePaths) -> None:
    """Call this once the agent has been told."""
    paths.rewound.unlink(missing_ok=True)
