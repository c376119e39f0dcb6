"""The messages between a command and its workspace's supervisor.

A request is JSON after four bytes of length. A reply is JSON on one line. Any change raises
VERSION, but `Ping`, `Pong` and `Stop` never change: any version must be able to recognise and
stop any other.
"""

from __future__ import annotations

import time
from enum import StrEnum, auto
from pathlib import Path
from typing import Literal

from msgspec import Struct

from sandgate.base import errors, serialization
from sandgate.base.errors import SandboxError, SandgateError
from sandgate.sandbox.place import Place
from sandgate.sandbox.protocol.runs import AgentRun, Outcome, first_activity

VERSION = 8


class Purpose(StrEnum):
    """Why a command enters a sandbox. This decides how much of a start it waits for."""

    WORK = auto()  # An agent, or a command of the user's. It needs all that the settings ask for.
    WORK_WITHOUT_SERVICES = auto()
    SHELL = auto()  # As WORK, but the shell opens even if a part fails: it is there to fix that.
    FILES = auto()  # It only reads or changes files, so it needs no service and no `setup`.
    LOOK = auto()  # Sandgate's own look at the agent's work. It installs and rebuilds nothing.

    @property
    def tolerates_failures(self) -> bool:
        return self in (Purpose.SHELL, Purpose.LOOK)

    @property
    def needs_services(self) -> bool:
        return self in (Purpose.WORK, Purpose.SHELL)

    @property
    def needs_setup(self) -> bool:
        return self not in (Purpose.FILES, Purpose.LOOK)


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


class ReadScreen(Request, frozen=True):
    """Answered with `ScreenText`."""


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
    can_ask: bool = False  # The command has a user who can answer a `Question`.
    take_over: bool = False  # Take the session of a lasting command, if there is one.


class Start(Request, frozen=True, kw_only=True):
    """The first message to a new supervisor. Once the sandbox runs, it is answered as `join` is."""

    home: tuple[Path, Path, Path]  # The arguments of `Home`.
    slug: str
    agent: str | None
    purpose: Purpose
    place: Place
    join: Join


class GetReady(Request, frozen=True):
    """Give the sandbox what it still lacks for this purpose. Answered with `Ready`."""

    purpose: Purpose


class RunSetup(Request, frozen=True):
    """Run the `setup` command. Answered with `Done`, even if that fails."""


class SkipSetup(Request, frozen=True):
    """End the `setup` command that is running. It has no answer of its own."""


class Answer(Request, frozen=True):
    """To a `Question` or a `KeyWanted`."""

    agrees: bool = False
    key_value: str = ""
    failure: tuple[str, str] | None = None  # The cause and the hint, if the key cannot be had.


class SendSignal(Request, frozen=True):
    """To the session's command. It has no answer."""

    number: int


class Resize(Request, frozen=True):
    """It has no answer."""

    rows: int
    columns: int


class Hold(Request, frozen=True):
    """Keep the sandbox up after its last session."""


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


FirstRequest = Ping | Stop | Describe | ReadScreen | Reload | Run | Join
SessionRequest = (
    GetReady
    | RunSetup
    | SkipSetup
    | Answer
    | SendSignal
    | Resize
    | Hold
    | DropAtEnd
    | OpenCallback
    | BeginRun
    | Leave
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
    start_in: str
    tools: list[str]  # Each with its version, and with the file that asked for it.
    tools_asked_for: list[str]
    has_engine: bool
    may_set_clipboard: bool
    unmet: list[str]  # Why a restriction that the settings ask for does not hold.
    session: str | None = None
    taken_over: AgentRun | None = None


class ScreenText(Reply):
    text: str | None  # None unless the recorded agent has a screen.


class Ready(Reply):
    needs_setup: bool  # The command should ask for `RunSetup` next.


class Said(Reply):
    """A message from a step that the command is waiting for. `kind` is a method of `Reporter`."""

    kind: Literal["tell", "note", "warn"]
    text: str


class Progress(Reply):
    """A slow step begins, with `text` for its title; or it has got to `text`; or it ends."""

    stage: Literal["begin", "update", "end"]
    text: str = ""


class Question(Reply):
    """For the user. Answered with `Answer`."""

    text: str


class KeyWanted(Reply):
    """Only the command has a terminal, which a key's source may need. Answered with `Answer`."""

    name: str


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


AnyReply = (
    Done
    | SandboxInfo
    | ScreenText
    | Ready
    | Said
    | Progress
    | Question
    | KeyWanted
    | Left
    | Notice
    | Alert
    | Trace
    | Failure
)


def with_length(content: bytes) -> bytes:
    return len(content).to_bytes(4) + content


def encode_request(request: Request) -> bytes:
    return with_length(serialization.encode(request))


def encode_reply(reply: Reply | Pong) -> bytes:
    return serialization.encode(reply) + b"\n"


def decode_reply(line: bytes) -> AnyReply:
    reply: AnyReply = serialization.decode(line, AnyReply)
    return reply
