"""How a command ended, and the record of a workspace's latest agent run."""

from __future__ import annotations

import math
import time
from typing import Literal

from msgspec import Struct

from sandgate.base import locks, storage
from sandgate.base.errors import (
    SANDBOX_FAILED_EXIT,
    TIME_LIMIT_EXIT,
    SandboxError,
    SandgateError,
    TimedOut,
)
from sandgate.base.logs import RotatingFile
from sandgate.base.paths import BACKGROUND_START, WorkspacePaths
from sandgate.base.units import show_duration
from sandgate.gateway.usage import Usage

_MAX_OUTPUT = 16 * 1024**2
Activity = Literal["working", "waiting", "done", "failed"]


class Ending(Struct, frozen=True):
    """Why a sandbox ended while commands were still using it."""

    cause: str
    hint: str = ""
    code: int = SANDBOX_FAILED_EXIT
    limit: Literal["time", "disk"] | None = None  # Which of the `limits` settings was reached.

    @property
    def error_code(self) -> str:
        """What `--json` calls it."""
        return {TIME_LIMIT_EXIT: TimedOut.code, SANDBOX_FAILED_EXIT: SandboxError.code}.get(
            self.code, SandgateError.code
        )


STOPPED = Ending("the sandbox was stopped")


class Outcome(Struct, kw_only=True):
    """What happened in the sandbox while a command ran."""

    ended: Ending | None = None
    problems: list[str] = []
    # These three list hosts as HOST:PORT, the most frequent first.
    reached: list[str] = []
    refused: list[str] = []
    failed: list[str] = []
    usage: Usage = Usage()
    served: list[int] = []  # The ports on which servers listened inside.
    # The ports of localhost that were tried in vain inside, and that the host has open.
    wanted_from_host: list[int] = []
    packages: list[str] = []  # The Debian packages that the workspace has, and its image lacks.


class CheckResult(Struct, frozen=True):
    """How the last check of `--until` came out. The fields are keys of `--json`."""

    command: str
    passed: bool
    rounds: int  # How many failures were sent back to the agent.
    changed_tests: bool
    test_files: list[str]


class AgentRun(Outcome, kw_only=True):
    """The record of one run of an agent. It stays on the host after the sandbox has ended.

    A turn that follows on from another continues that one's record.
    """

    agent: str
    head: str | None  # The commit that the clone was at when the run began.
    interactive: bool
    detached: bool
    container: str
    started: float
    member_heads: dict[str, str | None] = {}  # As `head`, for each member by its slug.
    finished: float | None = None
    exit_code: int | None = None
    folder: str = ""
    task: str = ""  # The start of the agent's prompt.
    in_editor: bool = False  # It is interactive through `sandgate acp`, and has no screen.
    is_left: bool = False  # The agent was started on a terminal, which has since left it.
    made_commits: bool | None = None  # None until the run has finished.
    # What it takes to resume the agent as the user started it.
    extra: list[str] = []
    ask: bool = False
    provider: str = ""  # These two are empty unless they outrank the settings.
    model: str = ""
    model_key: str = ""  # The key that the run has used, however it was chosen.
    is_new_conversation: bool = False
    prompt_id: str = ""  # The agenda's prompt that the latest headless turn was started with.
    output_start: int = 0  # Where that turn's part of the detached output begins.
    until: CheckResult | None = None
    timeout: int | None = None  # Seconds from `started`, for all its turns and checks together.
    # The fields below come from the agent's hooks, inside the sandbox, so they are only to be
    # shown. An agent without hooks has no activity.
    activity: Activity | None = None
    active_at: float | None = None
    step: str = ""
    first_prompt: str = ""

    @property
    def is_starting(self) -> bool:
        """Whether this record stands for a start in the background, which has no sandbox yet."""
        return self.container == BACKGROUND_START

    @property
    def awaits_attach(self) -> bool:
        """For a live run: whether the agent has a screen that perhaps nobody is looking at."""
        return self.interactive and (self.detached or self.is_left)

    @property
    def seconds_left(self) -> float:
        return self.started + self.timeout - time.time() if self.timeout else math.inf

    @property
    def timed_out(self) -> Ending:
        """The ending of a run that has no seconds left."""
        cause = f"{self.agent} reached its --timeout of {show_duration(self.timeout or 0)}"
        return Ending(cause, "its work is kept, and --continue resumes it", TIME_LIMIT_EXIT)

    @property
    def has_conversation(self) -> bool:
        """False if the agent never got a prompt, so that there is nothing for it to resume."""
        return not (self.is_new_conversation and self.activity and not self.first_prompt)

    def shown_activity(self, *, is_live: bool) -> Activity | None:
        """The activity to show.

        For a run that has ended, its exit outranks its hooks' last report.
        """
        if is_live or not self.activity:
            return self.activity
        was_stopped_idle = self.ended == STOPPED and self.activity == "done"
        return "done" if self.exit_code == 0 or was_stopped_idle else "failed"


def first_activity(*, has_hooks: bool, interactive: bool) -> Activity | None:
    """The activity that a run starts with.

    An interactive agent starts out waiting, since no hook reports its empty prompt or the dialogs
    that come before that.
    """
    if not has_hooks:
        return None
    return "waiting" if interactive else "working"


def latest(paths: WorkspacePaths) -> AgentRun | None:
    return storage.read_unless_damaged(paths.run, AgentRun)


def resumable(paths: WorkspacePaths) -> AgentRun | None:
    """The run whose conversation the workspace has. A new fork inherits its source's run."""
    return latest(paths) or storage.read_unless_damaged(paths.inherited_run, AgentRun)


def live(paths: WorkspacePaths) -> AgentRun | None:
    """The run that is going on, if there is one.

    A record without an end is not enough, since its supervisor may have been killed. The marker of
    its container must be locked too.
    """
    run = latest(paths)
    if not run or run.finished:
        return None
    if locks.is_held(paths.markers / run.container):
        return run
    # A start in the background may have replaced its record with the real run's just now.
    return live(paths) if run.is_starting and latest(paths) != run else None


def already_running(other: AgentRun, flag: str) -> SandgateError:
    """The error for a second agent, which would work on the same files as the first."""
    return SandgateError(
        f"{other.agent} is already running in this workspace",
        f"give it its next prompt with `sandgate tell{flag} TEXT`, or start another beside it with"
        " `-w NAME`",
        code="busy",
    )


def detached_output(paths: WorkspacePaths) -> RotatingFile:
    """What the latest agent has printed, or the last screen of an interactive one."""
    return RotatingFile(paths.agent_output, _MAX_OUTPUT)
