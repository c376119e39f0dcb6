"""The messages between a command and its workspace's supervisor.

A request is JSON after four bytes of length. A reply is JSON on one line. Any change raises
VERSION, but `Ping`, `Pong` and `Stop` never change: any version must be able to recognise and
stop any other.
"""

from __future__ import annotations

import time

from msgspec import Struct

from sandgate import errors, serialization
from sandgate.errors import SandboxError, SandgateError
from sandgate.protocol.runs import AgentRun, Outcome, first_activity

VERSION = 7
# The steps that follow a sandbox's start. A command takes them, since it can show their progress.
SERVICES, SETUP = "services", "setup"
EVERY_STEP, NO_STEP = frozenset([SERVICES, SETUP]), frozenset[str]()


class Request(Struct, frozen=True, tag_field="op", tag=str.lower):
    pass


class Ping(Request, frozen=True):
    inside: bool = False  # The relay must answer too.


class Pong(Struct):
    version: int = 1  # The first version sent no number.
    starting: bool = False
    silent: bool = False  # The relay did not answer.


class Stop(Request, frozen=True):
    pass


class Describe(Request, frozen=True):
    """Answered with `SandboxInfo`."""


class Reload(Request, frozen=True):
    """Answered with `SandboxInfo`, once the settings and rules on disk are in force."""

    key_values: dict[str, str] = {}


class Run(Request, frozen=True):
    """The connection then carries the command's stdin one way, and its frames the other."""

    argv: list[str]
    env: dict[str, str] = {}
    as_user: bool = False  # It gets the variables that the user's commands get.
    session: str | None = None  # It belongs to this session, and ends with it.
    terminal: tuple[int, int] | None = None  # Rows and columns.
    folder: str = ""  # Where it starts, from the workspace's root.
    # It goes on if the session's terminal is lost. If the session has one such, this shows that.
    lasting: bool = False


class Join(Request, frozen=True):
    """Answered with `SandboxInfo`. The connection is then a session, and takes `SessionRequest`."""

    verbose: bool = False
    take_over: bool = False  # Take the session of a lasting command, if there is one.


class SendSignal(Request, frozen=True):
    """To the session's command. It has no answer."""

    number: int


class Resize(Request, frozen=True):
    """It has no answer."""

    rows: int
    columns: int


class Hold(Request, frozen=True):
    """Keep the sandbox up after its last session."""


class AskPlan(Request, frozen=True):
    """Answered with `PickledPlan`."""


class StepTaken(Request, frozen=True):
    step: str


class DropAtEnd(Request, frozen=True):
    """Drop this task database when the session ends, however it ends."""

    database: str


class OpenCallback(Request, frozen=True):
    """Publish this port for as long as the session lasts."""

    port: int


class BeginRun(Request, frozen=True):
    """Record an agent's run. With `detached_argv`, the supervisor also runs it."""

    agent: str
    head: str | None
    interactive: bool
    detached_argv: list[str] | None = None
    folder: str = ""
    task: str = ""
    keeps_output: bool = False  # A start in the background has begun it.
    has_hooks: bool = False

    def as_run(self, container: str) -> AgentRun:
        return AgentRun(
            agent=self.agent,
            head=self.head,
            interactive=self.interactive,
            detached=bool(self.detached_argv),
            container=container,
            started=time.time(),
            folder=self.folder,
            task=self.task,
            activity=first_activity(has_hooks=self.has_hooks, interactive=self.interactive),
        )


class Leave(Request, frozen=True):
    """Answered with `Left`. Without a code, a lasting command goes on."""

    code: int | None


FirstRequest = Ping | Stop | Describe | Reload | Run | Join
SessionRequest = (
    SendSignal | Resize | Hold | AskPlan | StepTaken | DropAtEnd | OpenCallback | BeginRun | Leave
)


class Reply(Struct, tag_field="reply", tag=str.lower):
    pass


class Done(Reply):
    pass


class SandboxInfo(Reply, kw_only=True):
    pid: int
    container: str
    agent: str | None
    other_profile: bool  # The settings now name another profile than its agent's volume has.
    held: bool
    commands: int
    published: dict[str, int]  # The host's port for each of the sandbox's.
    warnings: list[str]
    new_hide: list[str] | None  # The `hide` setting, if the workspace has yet to follow it.
    start_in: str
    tools: list[str]  # Each with its version, and with the file that asked for it.
    tools_asked_for: list[str]
    steps_left: list[str]
    has_engine: bool
    may_set_clipboard: bool
    unmet: list[str]  # Why a restriction that the settings ask for does not hold.
    session: str | None = None
    taken_over: AgentRun | None = None


class PickledPlan(Reply):
    content: str  # In hexadecimal.


class Left(Reply):
    outcome: Outcome
    goes_on: bool = False  # The session's lasting command has not ended.


class Notice(Reply):
    """For the user. It may come at any time in a session."""

    text: str


class Alert(Reply):
    """A notification, for the user's terminal. It may come at any time in a session."""

    text: str


class Trace(Reply):
    """A line of the supervisor's log, for a verbose session. It may come at any time."""

    time: float
    text: str


class Failure(Reply):
    kind: str  # The name of a class in `errors`.
    cause: str
    hint: str

    @classmethod
    def of(cls, error: SandgateError) -> Failure:
        names = (kind.__name__ for kind in type(error).__mro__)
        return cls(next(name for name in names if hasattr(errors, name)), error.cause, error.hint)

    def error(self) -> SandgateError:
        kind: type[SandgateError] = getattr(errors, self.kind, SandboxError)
        return kind(self.cause, self.hint)


AnyReply = Done | SandboxInfo | PickledPlan | Left | Notice | Alert | Trace | Failure


def with_length(content: bytes) -> bytes:
    return len(content).to_bytes(4) + content


def encode_request(request: Request) -> bytes:
    return with_length(serialization.encode(request))


def encode_reply(reply: Reply | Pong) -> bytes:
    return serialization.encode(reply) + b"\n"


def decode_reply(line: bytes) -> AnyReply:
    reply: AnyReply = serialization.decode(line, AnyReply)
    return reply
