"""How a command ended, and the record of a workspace's latest agent run."""

from __future__ import annotations

from msgspec import Struct

from sandgate import locks, storage
from sandgate.errors import SANDBOX_FAILED_EXIT
from sandgate.logs import RotatingFile
from sandgate.paths import WorkspacePaths

_MAX_OUTPUT = 16 * 1024**2


class Ending(Struct, frozen=True):
    """Why a sandbox ended under its commands."""

    cause: str
    hint: str = ""
    code: int = SANDBOX_FAILED_EXIT


class Outcome(Struct, kw_only=True):
    """What happened in the sandbox while a command ran."""

    ended: Ending | None = None
    problems: list[str] = []
    # Each as HOST:PORT, the most frequent first.
    reached: list[str] = []
    refused: list[str] = []
    failed: list[str] = []


class AgentRun(Outcome, kw_only=True):
    """It outlives its sandbox."""

    agent: str
    head: str | None  # The clone's, when it began.
    interactive: bool
    detached: bool
    container: str
    started: float
    finished: float | None = None
    exit_code: int | None = None


def latest(paths: WorkspacePaths) -> AgentRun | None:
    return storage.read_if_sound(paths.run, AgentRun)


def is_live(paths: WorkspacePaths, run: AgentRun) -> bool:
    """A run that is unfinished may be one whose supervisor was killed."""
    return not run.finished and locks.is_held(paths.markers / run.container)


def detached_output(paths: WorkspacePaths) -> RotatingFile:
    return RotatingFile(paths.agent_output, _MAX_OUTPUT)
