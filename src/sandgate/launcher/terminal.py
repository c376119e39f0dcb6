"""Joins this process's stdin, stdout, signals and window to a command inside."""

from __future__ import annotations

import os
import select
import signal
import socket
import termios
import threading
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from sandgate.launcher.session import Session
from sandgate.protocol import control, frames

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# Undoes what a full-screen program may have left on: attributes, a hidden cursor, mouse and focus
# reports, bracketed paste and keyboard protocols.
_TIDY = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l"
_ALTERNATE_ON, _ALTERNATE_OFF = b"\x1b[?1049h", b"\x1b[?1049l"
_KNOWN_TERMINALS = ("xterm", "xterm-256color", "screen", "tmux", "vt", "linux", "rxvt", "dumb")


def interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows or 24, columns or 80


def _terminal_env() -> dict[str, str]:
    """The image has no description of the newest terminals; xterm's serves them."""
    term = os.environ.get("TERM", "")
    known = term in _KNOWN_TERMINALS or term.startswith(_KNOWN_TERMINALS[2:])
    looks = {name: os.environ[name] for name in ("COLORTERM", "NO_COLOR") if name in os.environ}
    return {"TERM": term if known else "xterm-256color", **looks}


@contextmanager
def _raw() -> Iterator[None]:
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
        while select.select([0, finished], [], [], patience)[0] == [0]:
            data = os.read(0, 1 << 18)
            if not data:
                break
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
        session.tell(control.SendSignal(number))

    not_ignored = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    handlers = dict.fromkeys(not_ignored, forward)
    if terminal:
        handlers[signal.SIGWINCH] = lambda *_: session.tell(control.Resize(*_size()))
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


class _Screen:
    """Remembers whether the command has the alternate screen on, so that it can be left."""

    def __init__(self) -> None:
        self._is_alternate = False

    def see(self, output: bytes) -> None:
        on, off = output.rfind(_ALTERNATE_ON), output.rfind(_ALTERNATE_OFF)
        if on != off:
            self._is_alternate = on > off

    def restore(self) -> None:
        if self._is_alternate and os.isatty(1):
            os.write(1, _ALTERNATE_OFF)


@contextmanager
def _feeding(sock: socket.socket, *, headless: bool) -> Iterator[None]:
    """A headless agent waits for the end of any stdin, so it gets only one that speaks up at once."""
    if headless and os.isatty(0):
        sock.shutdown(socket.SHUT_WR)
        yield
        return
    finished, finishing = os.pipe()
    patience = 3 if headless else None
    threading.Thread(target=_copy_stdin, args=(sock, finished, patience), daemon=True).start()
    try:
        yield
    finally:
        os.close(finishing)


def run(
    session: Session,
    argv: Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    headless: bool = False,
    stdout: int = 1,
) -> int | None:
    """Returns the command's exit code, or None if the sandbox ended under it."""
    terminal, screen = interactive() and not headless, _Screen()
    request = control.Run(
        argv=list(argv),
        env={**(_terminal_env() if terminal else {}), **(env or {})},
        session=session.info.session,
        terminal=_size() if terminal else None,
    )
    with ExitStack() as stack:
        stack.enter_context(_forwarding(session, terminal=terminal))
        sock = stack.enter_context(session.control.open(request))
        if terminal:
            stack.enter_context(_raw())
            stack.callback(screen.restore)
        stack.enter_context(_feeding(sock, headless=headless))
        for kind, body in frames.read(sock):
            if kind == frames.EXIT:
                return frames.exit_code(body)
            if terminal:
                screen.see(body)
            try:
                _write(2 if kind == frames.STDERR else stdout, body)
            except OSError:  # The reader has gone, or the terminal.
                return 128 + signal.SIGPIPE
    return None
