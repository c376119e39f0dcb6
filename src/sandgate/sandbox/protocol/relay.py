"""The messages between a supervisor and its relay, `container/relay/main.py`.

Each message opens a stream of the tunnel, and starts with a line of JSON. Any change to the
messages raises VERSION, here and in the relay. Answers come from inside the sandbox: only the
answer to `Prepare` can be trusted, since no command has run by then.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

VERSION = 6
# Linux's numbers for SIGCONT and SIGSTOP. On a Mac, the `signal` module has other numbers.
CONTINUE, STOP = 18, 19


class Message(Struct, frozen=True, tag_field="op"):
    pass


class Answer(Struct):
    error: str | None = None


class Prepare(Message, frozen=True, tag="prepare"):
    """Make the folders, links and initial files that the sandbox needs before any command runs."""

    version: int
    workspace: str
    volumes: list[str]
    disposable: list[str]
    folder_links: dict[str, str | None]  # None removes a link.
    file_links: dict[str, str | None]
    seeds: dict[str, str]
    seed_links: dict[str, str]
    watchdog: int  # Seconds of silence after which the relay exits, or 0.
    engine_sockets: str | None = None  # The folder in which to listen for the inner engine.


class Prepared(Answer):
    version: int = 0
    empty: bool = False  # Whether the workspace's folder in the sandbox is empty.
    problems: list[str] = []
    # The volumes that the sandbox's user cannot write to. If there is any, the relay has prepared
    # nothing else.
    unwritable: list[str] = []
    started: int = 0  # In seconds, by the clock that stamps the sandbox's files.
    has_saved_system: bool = False  # Whether the home holds changes to the system.
    no_names: str | None = None  # Why the relay cannot be the sandbox's name server.


class Ping(Message, frozen=True, tag="ping"):
    pass


class EndOthers(Message, frozen=True, tag="end_others"):
    """End every process in the sandbox but the relay."""


class Configure(Message, frozen=True, tag="configure"):
    files: dict[str, str]
    ports: list[int]  # The relay listens on these ports of localhost, and on no others.
    addresses: list[tuple[str, int]]  # Other loopback addresses at which it listens.
    service_ports: list[int]  # It counts the connections to these.


class Configured(Answer):
    busy: list[int] = []


class ListPorts(Message, frozen=True, tag="list_ports"):
    pass


class Ports(Answer):
    listening: list[int] = []  # Apart from the relay's own.
    refused: list[int] = []  # The ports of localhost that were tried in vain since the last answer.
    connections: int | None = (
        None  # To services, and since closed. None if the kernel does not say.
    )


class CheckSystem(Message, frozen=True, tag="check_system"):
    pass


class SystemState(Answer):
    may_have_changed: bool = False


class Read(Message, frozen=True, tag="read"):
    files: list[str]


class Contents(Answer):
    contents: list[str] = []  # The start of each file, or "" for one that cannot be read.


class ControlCommand(Message, frozen=True, tag="control"):
    """A line for the runner of a command, `container/relay/runner.py`."""

    id: str
    line: str

    @classmethod
    def signal(cls, command: str, number: int) -> ControlCommand:
        return cls(command, f"signal {number}")

    @classmethod
    def resize(cls, command: str, rows: int, columns: int) -> ControlCommand:
        return cls(command, f"size {rows} {columns}")


class Dial(Message, frozen=True, tag="dial"):
    """Connect the stream to this port of the sandbox's loopback."""

    port: int


class Run(Message, frozen=True, tag="run"):
    """Run a command. The stream then carries its stdin one way, and its frames the other."""

    id: str
    request: str  # In hexadecimal, since arguments and variables need not be text.

    @classmethod
    def of(
        cls,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        folder: str,
        terminal: tuple[int, int] | None,
    ) -> Run:
        size = "{} {}".format(*terminal) if terminal else ""
        variables = [f"{variable}={value}" for variable, value in env.items()]
        fields = [size, folder, str(len(argv)), *argv, *variables]
        return cls(name, os.fsencode("\0".join(fields)).hex())
