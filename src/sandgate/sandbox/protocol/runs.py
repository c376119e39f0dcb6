"""How a command ended, and the record of a workspace's latest agent run."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from sandgate.base import locks, storage
from sandgate.base.errors import SANDBOX_FAILED_EXIT, SandgateError
from sandgate.base.logs import RotatingFile
from sandgate.base.paths import BACKGROUND_START, WorkspacePaths
from sandgate.gateway.usage import Usage

_MAX_OUTPUT = 16 * 1024**2
Activity = Literal["working", "waiting", "done", "failed"]


class Ending(Struct, frozen=True):
    """Why a sandbox ended under its commands."""

    cause: str
    hint: str = ""
    code: int = SANDBOX_FAILED_EXIT
    limit: Literal["time", "disk"] | None = None  # The one of `limits` that it reached.


STOPPED = Ending("the sandbox was stopped")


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
    made_commits: bool | None = None  # Once it has finished.
    # From its hooks, and so only to be shown. An agent that has none has no activity.
    activity: Activity | None = None
    active_at: float | None = None
    step: str = ""
    first_prompt: str = ""

    @property
    def is_starting(self) -> bool:
        """Whether it stands for a start in the background, which has no sandbox yet."""
        return self.container == BACKGROUND_START

    @property
    def awaits_attach(self) -> bool:
        """While it is live: whether it has a screen that nobody may be looking at."""
        return self.interactive and (self.detached or self.is_left)

    def shown_activity(self, *, is_live: bool) -> Activity | None:
        """Once it has ended, how it ended counts for more than what it last said."""
        if is_live or not self.activity:
            return self.activity
        was_stopped_idle = self.ended == STOPPED and self.activity == "done"
        return "done" if self.exit_code == 0 or was_stopped_idle else "failed"


def first_activity(*, has_hooks: bool, interactive: bool) -> Activity | None:
    """No hook tells of an agent's empty prompt, nor of the dialogs that come before it."""
    if not has_hooks:
        return None
    return "waiting" if interactive else "working"


def latest(paths: WorkspacePaths) -> AgentRun | None:
    return storage.read_if_sound(paths.run, AgentRun)


def resumable(paths: WorkspacePaths) -> AgentRun | None:
    """The run whose conversation the workspace has. In a new fork, that is its source's."""
    return latest(paths) or storage.read_if_sound(paths.inherited_run, AgentRun)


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
