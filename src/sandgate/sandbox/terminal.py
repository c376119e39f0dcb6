"""Joins this process's stdin, stdout, signals and window to a command inside."""

from __future__ import annotations

import os
import select
import signal
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from sandgate.sandbox import control
from sandgate.sandbox.control import Session

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# Undoes what a full-screen program may have left on: attributes, a hidden cursor, mouse and focus
# reports, bracketed paste and keyboard protocols.
_TIDY = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l"
_ALTERNATE_ON, _ALTERNATE_OFF = b"\x1b[?1049h", b"\x1b[?1049l"
_KNOWN_TERMINALS = ("xterm", "xterm-256color", "screen", "tmux", "vt", "linux", "rxvt", "dumb")


def interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


def _size() -> str:
    columns, rows = os.get_terminal_size(1)
    return f"{rows or 24} {columns or 80}"


def _terminal_env() -> dict[str, str]:
    """The image has no description of the newest terminals; xterm's serves them."""
    term = os.environ.get("TERM", "")
    known = term in _KNOWN_TERMINALS or term.startswith(_KNOWN_TERMINALS[2:])
    looks = {name: os.environ[name] for name in ("COLORTERM", "NO_COLOR") if name in os.environ}
    return {"TERM": term if known else "xterm-256color", **looks}


@contextmanager
def _raw() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error, OSError):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
            os.write(1, _TIDY)


def _copy_stdin(sock: socket.socket, finished: int, patience: float | None) -> None:
    """Stops once `finished` closes, so that it takes no key meant for the shell."""
    with suppress(OSError):
        while select.select([0, finished], [], [], patience)[0] == [0] and (
            data := os.read(0, 1 << 18)
        ):
            sock.sendall(data)
            patience = None
    os.close(finished)
    with suppress(OSError):
        sock.shutdown(socket.SHUT_WR)


@contextmanager
def _forwarding(session: Session, *, terminal: bool) -> Iterator[None]:
    received = 0

    def forward(number: int, _: object) -> None:
        nonlocal received
        received += 1
        if received > 2:  # Closing the session ends the command, even one whose output is stuck.
            raise SystemExit(128 + number)
        session.tell("control", line=f"signal {number}")

    handlers = dict.fromkeys(
        (n for n in _FORWARDED if signal.getsignal(n) != signal.SIG_IGN), forward
    )
    if terminal:
        handlers[signal.SIGWINCH] = lambda *_: session.tell("control", line=f"size {_size()}")
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def run(
    session: Session,
    argv: Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    headless: bool = False,
    stdout: int = 1,
) -> int | None:
    """Returns the command's exit code, or None if the sandbox ended under it.

    A headless agent waits for the end of any stdin, so it gets only one that speaks up at once.
    """
    terminal = interactive() and not headless
    variables = {**(_terminal_env() if terminal else {}), **(env or {})}
    size, alternate = _size() if terminal else "", False
    with ExitStack() as stack:
        stack.enter_context(_forwarding(session, terminal=terminal))
        sock = stack.enter_context(
            session.control.open(
                "run", argv=list(argv), env=variables, size=size, session=session.info["session"]
            )
        )
        if terminal:
            stack.enter_context(_raw())
            stack.callback(lambda: alternate and os.isatty(1) and os.write(1, _ALTERNATE_OFF))
        if os.isatty(0) and headless:
            sock.shutdown(socket.SHUT_WR)
        else:
            finished, finishing = os.pipe()
            stack.callback(os.close, finishing)
            arguments = (sock, finished, 3 if headless else None)
            threading.Thread(target=_copy_stdin, args=arguments, daemon=True).start()
        for kind, body in control.output(sock):
            if kind == control.EXIT:
                return control.exit_code(body)
            if terminal and (on := body.rfind(_ALTERNATE_ON)) != (
                off := body.rfind(_ALTERNATE_OFF)
            ):
                alternate = on > off
            try:
                _write(2 if kind == control.STDERR else stdout, body)
            except OSError:  # The reader has gone, or the terminal.
                return 128 + signal.SIGPIPE
    return None
