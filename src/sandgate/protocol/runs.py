"""How a command ended, and the record of a workspace's latest agent run."""

from __future__ import annotations

from msgspec import Struct

from sandgate import locks, storage
from sandgate.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.gateway.usage import Usage
from sandgate.logs import RotatingFile
from sandgate.paths import BACKGROUND_START, WorkspacePaths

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
    usage: Usage = Usage()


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
    folder: str = ""
    task: str = ""  # The start of its prompt.
    is_left: bool = False  # It was started on a terminal, and now has none.

    @property
    def is_starting(self) -> bool:
        """Whether it stands for a start in the background, which has no sandbox yet."""
        return self.container == BACKGROUND_START

    @property
    def awaits_attach(self) -> bool:
        """While it is live: whether it has a screen that nobody may be looking at."""
        return self.interactive and (self.detached or self.is_left)


def latest(paths: WorkspacePaths) -> AgentRun | None:
    return storage.read_if_sound(paths.run, AgentRun)


def live(paths: WorkspacePaths) -> AgentRun | None:
    """A run that is unfinished may be one whose supervisor was killed."""
    run = latest(paths)
    if not run or run.finished:
        return None
    if locks.is_held(paths.markers / run.container):
        return run
    return live(paths) if run.is_starting and latest(paths) != run else None  # It has just begun.


def already_running(other: AgentRun) -> SandgateError:
    """A workspace has one record of a run, which a detached agent needs."""
    return SandgateError(
        f"{other.agent} is already running in this workspace",
        "start another beside it with `-w NAME`",
    )


def detached_output(paths: WorkspacePaths) -> RotatingFile:
    return RotatingFile(paths.agent_output, _MAX_OUTPUT)
