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

VERSION = 13


class Purpose(StrEnum):
    """Why a command enters a sandbox. This decides how much of a start it waits for."""

    # To run an agent or a command of the user's, which needs all that the settings ask for.
    WORK = auto()
    WORK_WITHOUT_SERVICES = auto()
    EDITOR = auto()  # As WORK, and the agent's adapter is installed too.
    # As WORK, but the shell opens even if an install fails, since the user may want it to fix that.
    SHELL = auto()
    FILES = auto()  # Only to read or change files, which needs no service and no `setup`.
    # To fetch or inspect the agent's work. No tool is installed, and no history is rebuilt.
    LOOK = auto()

    @property
    def tolerates_failures(self) -> bool:
        return self in (Purpose.SHELL, Purpose.LOOK)

    @property
    def needs_services(self) -> bool:
        return self in (Purpose.WORK, Purpose.EDITOR, Purpose.SHELL)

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

    key_values: dict[str, str] = {}  # An empty value has the supervisor read that key anew.


class Run(Request, frozen=True):
    """Run a command. The connection then carries its stdin one way, and its frames the other."""

    argv: list[str]
    env: dict[str, str] = {}
    as_user: bool = False  # The command gets the variables that the user's commands get.
    session: str | None = None  # The command belongs to this session, and ends with it.
    terminal: tuple[int, int] | None = None  # Rows and columns.
    folder: str = ""  # Where the command starts, from the workspace's root.
    # A lasting command goes on if the session's terminal is lost. If the session already has a
    # lasting command, this request attaches to that one and starts nothing.
    lasting: bool = False
    root: str = ""  # The tree that `folder` is in, if that is not the first repository's.


class Join(Request, frozen=True):
    """Open a session. Answered with `SandboxInfo`.

    From then on, the connection takes only the kinds of request in `SessionRequest`.
    """

    verbose: bool = False
    can_ask: bool = False  # The command has a user who can answer a `Question`.
    take_over: bool = False  # Take the session of a lasting command, if there is one.


class Start(Request, frozen=True, kw_only=True):
    """The first message to a new supervisor, which asks it to start the sandbox.

    Once the sandbox runs, the supervisor answers as if it had been sent the request in `join`.
    """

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
    """Run `setup` and `on_start`, where they are due. Answered with `Ready`, even if one fails."""


class SkipSetup(Request, frozen=True):
    """End the `setup` or `on_start` command that is running. It has no answer of its own."""


class Answer(Request, frozen=True):
    """The client's answer to a `Question` or a `KeyWanted`."""

    agrees: bool = False
    key_value: str = ""
    failure: tuple[str, str] | None = None  # The cause and the hint, if the key cannot be had.


class SendSignal(Request, frozen=True):
    """Send a signal to the session's command. It has no answer."""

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
    in_editor: bool = False
    detached_argv: list[str] | None = None
    folder: str = ""
    task: str = ""
    # Do not clear the agent's output file: a start in the background has already written to it.
    keeps_output: bool = False
    has_hooks: bool = False
    extra: list[str] = []
    ask: bool = False
    provider: str = ""
    model: str = ""
    model_key: str = ""
    is_new_conversation: bool = False
    prompt_id: str = ""  # The prompt is this one of the agenda's.
    follows_on: bool = False  # The run is a further turn of the latest one.
    timeout: int | None = None
    member_heads: dict[str, str | None] = {}

    def as_run(self, container: str) -> AgentRun:
        return AgentRun(
            agent=self.agent,
            head=self.head,
            interactive=self.interactive,
            in_editor=self.in_editor,
            detached=bool(self.detached_argv),
            container=container,
            started=time.time(),
            folder=self.folder,
            task=self.task,
            activity=first_activity(
                has_hooks=self.has_hooks or self.in_editor, interactive=self.interactive
            ),
            extra=self.extra,
            ask=self.ask,
            provider=self.provider,
            model=self.model,
            model_key=self.model_key,
            is_new_conversation=self.is_new_conversation,
            prompt_id=self.prompt_id,
            timeout=self.timeout,
            member_heads=self.member_heads,
        )


class ReportStep(Request, frozen=True):
    """What an agent in an editor is doing. For a prompt, the answer waits for its checkpoint."""

    kind: Literal["prompt", "tool", "working", "waiting", "done"]
    text: str = ""


class EndCheck(Request, frozen=True):
    """Publish how the check of `--until` has ended, so that the user is notified."""

    agent: str
    passed: bool


class Leave(Request, frozen=True):
    """End the session. Answered with `Left`. Without an exit code, a lasting command goes on."""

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
    | ReportStep
    | EndCheck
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
    # The `profile` setting has changed since the sandbox mounted its agent's volume.
    other_profile: bool
    held: bool
    commands: int
    published: dict[str, int]  # The host's port for each published port of the sandbox.
    listening: list[int]
    wanted_from_host: list[int]
    warnings: list[str]
    start_in: str
    tools: list[str]  # Each tool with its version, and with the file that asked for it.
    tools_asked_for: list[str]
    missing_tools: list[str]
    has_engine: bool
    may_set_clipboard: bool
    image_paste: str  # That of the sandbox's agent.
    unmet: list[str]  # Why a restriction that the settings ask for does not hold.
    policies: list[Path]
    session: str | None = None
    taken_over: AgentRun | None = None


class ScreenText(Reply):
    text: str | None  # None unless the recorded agent has a screen.


class Ready(Reply):
    needs_setup: bool  # The command should ask for `RunSetup` next.
    unfinished_step: str | None = None  # The first of `setup` and `on_start` that is still due.


class UserMessage(Reply):
    """A message for the user, from a step that the client is waiting for.

    `kind` names the method of `Reporter` that shows the message.
    """

    kind: Literal["tell", "note", "warn"]
    text: str


class Progress(Reply):
    """News of a slow step. `text` is its title at "begin", and its latest status at "update"."""

    stage: Literal["begin", "update", "end"]
    text: str = ""


class Question(Reply):
    """A yes-or-no question for the user. Answered with `Answer`."""

    text: str


class KeyWanted(Reply):
    """Asks the client to read a key. Answered with `Answer`.

    The key's source may need a terminal, and only the client has one.
    """

    name: str


class Left(Reply):
    outcome: Outcome
    goes_on: bool = False  # The session's lasting command has not ended.


class Notice(Reply):
    """A warning for the user. It may come at any time in a session."""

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
    code: str

    @classmethod
    def of(cls, error: SandgateError) -> Failure:
        names = (kind.__name__ for kind in type(error).__mro__)
        kind = next(name for name in names if hasattr(errors, name))
        return cls(kind, error.cause, error.hint, error.code)

    def error(self) -> SandgateError:
        kind: type[SandgateError] = getattr(errors, self.kind, SandboxError)
        return kind(self.cause, self.hint, code=self.code)


AnyReply = (
    Done
    | SandboxInfo
    | ScreenText
    | Ready
    | UserMessage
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
