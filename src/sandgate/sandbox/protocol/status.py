"""What a running supervisor keeps in its workspace's `status.json`. A reader needs no lock or git."""

from __future__ import annotations

from msgspec import Struct

from sandgate.workspace.review.status import WorkspaceStatus


class PublishedStatus(Struct, kw_only=True):
    container: str
    agent: str | None
    commands: int = 0
    published: dict[str, int] = {}  # The host's port for each of the sandbox's.

    # The supervisor's last look at the work, or why that failed.
    work: WorkspaceStatus | None = None
    problem: str | None = None
    # That look is current if the workspace's commits still have this stamp. None after a command.
    stamp: str | None = None
    # When a new look last had to wait, because a command had the workspace's lock.
    blocked_at: float = 0
