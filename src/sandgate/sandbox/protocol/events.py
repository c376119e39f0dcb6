"""What a supervisor appends to its workspace's `events.log`. A reader needs no lock."""

from __future__ import annotations

from time import time as now

from msgspec import Struct, field

from sandgate.base.paths import WorkspacePaths
from sandgate.base.storage import RecordLog


class Event(Struct, frozen=True, kw_only=True, tag_field="event", tag=True):
    time: float = field(default_factory=now)


class SandboxStarted(Event, frozen=True):
    container: str
    agent: str | None


class SandboxHeld(Event, frozen=True):
    """From this event on, the sandbox stays up until it is stopped."""


class SandboxEnded(Event, frozen=True):
    cause: str | None  # None if the sandbox ended because its last session left.


class SessionJoined(Event, frozen=True):
    session: str


class SessionLeft(Event, frozen=True):
    session: str
    exit_code: int | None


class RunStarted(Event, frozen=True):
    agent: str
    detached: bool


class RunFinished(Event, frozen=True):
    agent: str
    exit_code: int


class CheckEnded(Event, frozen=True):
    """The check of `--until` has passed, or has failed in its last round."""

    agent: str
    passed: bool


class ActivityChanged(Event, frozen=True):
    agent: str
    activity: str


class HostRequested(Event, frozen=True):
    """The sandbox wants a host that it may not reach. Each host is reported once in a sandbox."""

    host: str
    port: int


class PortsChanged(Event, frozen=True):
    listening: list[int]
    wanted_from_host: list[int]


class LimitReached(Event, frozen=True):
    cause: str


class LoginExpired(Event, frozen=True):
    """Model calls wait until the user has logged in to their cloud again."""

    text: str


class HeadMoved(Event, frozen=True):
    """A sync has brought both sides to another commit."""

    head: str | None


class SettingsApplied(Event, frozen=True):
    problem: str | None  # Why a part of the settings is not in force.


class Warned(Event, frozen=True):
    text: str  # The text may quote output from the sandbox, which is not trusted.


AnyEvent = (
    SandboxStarted
    | SandboxHeld
    | SandboxEnded
    | SessionJoined
    | SessionLeft
    | RunStarted
    | RunFinished
    | CheckEnded
    | ActivityChanged
    | HostRequested
    | PortsChanged
    | LimitReached
    | LoginExpired
    | HeadMoved
    | SettingsApplied
    | Warned
)


def event_log(paths: WorkspacePaths) -> RecordLog[Event]:
    return RecordLog(paths.events, AnyEvent)
