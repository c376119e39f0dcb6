"""Joins this process's stdin, stdout, signals and window to a command inside."""

from __future__ import annotations

import os
import re
import select
import signal
import socket
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.text import list_briefly, printable
from sandgate.sandbox.client.session import Session
from sandgate.sandbox.protocol import control, frames, relay
from sandgate.sandbox.protocol.terminal_filter import TerminalFilter
from sandgate.sandbox.protocol.terminal_modes import Modes

if TYPE_CHECKING:
    from sandgate.sandbox.client.pasting import ImagePasting

_INPUT_TIMEOUT = 3
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_KNOWN_TERMINALS = ("xterm", "xterm-256color", "screen", "tmux", "vt", "linux", "rxvt", "dumb")
# Ctrl-], as a plain byte, and as kitty's and xterm's keyboard protocols report it.
_LEAVE_KEY = re.compile(rb"\x1d|\x1b\[93;(5|69|133|197)(:1)?u|\x1b\[27;5;93~")


def interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows or 24, columns or 80


def _terminal_env() -> dict[str, str]:
    """The variables that describe the user's terminal to a command inside.

    The image has no terminfo entry for the newest terminals, so they are passed off as xterm.
    """
    term = os.environ.get("TERM", "")
    known = term in _KNOWN_TERMINALS or term.startswith(_KNOWN_TERMINALS[2:])
    colours = {name: os.environ[name] for name in ("COLORTERM", "NO_COLOR") if name in os.environ}
    return {"TERM": term if known else "xterm-256color", **colours}


def _copy_stdin(
    sock: socket.socket,
    finished: int,
    timeout: float | None,
    lasting: bool,
    on_late_input: Callable[[], None],
    images: ImagePasting | None,
) -> None:
    """Copy this process's stdin to the command, until its end or a lasting command's leave key.

    It also stops once the pipe `finished` closes, so that it takes no key meant for the user's
    shell. If no input comes within `timeout`, the command's stdin is closed, and input that comes
    later calls `on_late_input`.
    """
    ready: list[int] = []
    with logs.ignoring(OSError):
        while (ready := select.select([0, finished], [], [], timeout)[0]) == [0]:
            data = os.read(0, 1 << 18)
            data = images.rewrite(images.with_rest_of_paste(data, 0)) if images else data
            if not data or (lasting and _LEAVE_KEY.fullmatch(data)):
                break
            sock.sendall(data)
            timeout = None
    with logs.ignoring(OSError):
        sock.shutdown(socket.SHUT_WR)
        if not ready and select.select([0, finished], [], [])[0] == [0] and os.read(0, 1):
            on_late_input()
    os.close(finished)


def _write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class Output(Enum):
    """The kind of output that a command prints, which decides how the output is filtered."""

    DATA = auto()  # Filtered only for a terminal. It reaches a file or a pipe unchanged.
    TEXT = auto()  # It is filtered wherever it goes, since a pipe may end at a terminal.
    LOG = auto()  # Filtered like TEXT, and it also cannot draw over earlier lines.


class _Screen:
    """The user's terminal, while a command uses it. `hand_back` puts it back as it was found."""

    def __init__(self, outputs: Sequence[int], kind: Output, *, raw: bool, clipboard: bool) -> None:
        self._terminals = [descriptor for descriptor in outputs if os.isatty(descriptor)]
        self.filters = {
            descriptor: TerminalFilter(may_set_clipboard=clipboard, is_log=kind is Output.LOG)
            for descriptor in (self._terminals if kind is Output.DATA else outputs)
        }
        self._saved_attributes = termios.tcgetattr(0) if raw else None
        self._modes = Modes()
        self.is_taken = False

    def take(self) -> None:
        if self._saved_attributes:
            tty.setraw(0, termios.TCSANOW)
        self.is_taken = True
        if self._terminals:
            _write(self._terminals[0], self._modes.redo())

    def show(self, descriptor: int, output: bytes) -> None:
        if descriptor in self.filters:
            output = self.filters[descriptor].feed(output)
        if descriptor in self._terminals:
            self._modes.see(output)
        _write(descriptor, output)

    def say(self, text: str) -> None:
        """Write over the first row. A line of its own would shift what the command has drawn."""
        line = f" sandgate: {printable(text)} "[: _size()[1] - 1]
        _write(self._terminals[0], f"\x1b7\x1b[H\x1b[0;7m{line}\x1b[0m\x1b[K\x1b8".encode())

    def hand_back(self) -> None:
        was_taken, self.is_taken = self.is_taken, False
        with logs.ignoring(termios.error, OSError):  # The terminal may have closed.
            if was_taken and self._terminals:
                _write(self._terminals[0], self._modes.undo())
            if was_taken and self._saved_attributes:
                termios.tcsetattr(0, termios.TCSADRAIN, self._saved_attributes)


def _suspend(session: Session, screen: _Screen, *, terminal: bool) -> None:
    """Gives the user their shell while the command is stopped, and returns after `fg`."""
    screen.hand_back()
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    # A raw terminal sends no signal for Ctrl-Z, so stop the whole process group here. That includes
    # any script that runs this command.
    os.kill(0 if terminal else os.getpid(), signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
    screen.take()
    if terminal:
        session.tell(control.Resize(*_size()))
    session.tell(control.SendSignal(relay.CONTINUE))


@contextmanager
def _forwarding_signals(
    session: Session, screen: _Screen, *, terminal: bool, lasting: bool
) -> Iterator[None]:
    received = 0

    def forward(number: int, _: object) -> None:
        nonlocal received
        received += 1
        if lasting and number == signal.SIGHUP:
            raise SystemExit(128 + number)
        # At the third signal, or while suspended, leave the session. That ends the command even if
        # it is suspended or its output is stuck.
        if received > 2 or not screen.is_taken:
            session.tell(control.Leave(128 + number))
            raise SystemExit(128 + number)
        session.tell(control.SendSignal(number))

    def stop(*_: object) -> None:
        session.tell(control.SendSignal(relay.STOP))
        if not terminal:
            # With a terminal, `run` suspends when the sandbox reports that the command has stopped.
            _suspend(session, screen, terminal=False)

    wanted: dict[int, Callable[[int, object], None]] = dict.fromkeys(_FORWARDED, forward)
    wanted[signal.SIGTSTP] = stop
    handlers = {
        n: handler for n, handler in wanted.items() if signal.getsignal(n) != signal.SIG_IGN
    }
    if terminal:
        handlers[signal.SIGWINCH] = lambda *_: session.tell(control.Resize(*_size()))
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _feeding_stdin(
    session: Session,
    sock: socket.socket,
    images: ImagePasting | None,
    *,
    headless: bool,
    lasting: bool,
) -> Iterator[None]:
    """Feed this process's stdin to the command while the block runs.

    A headless agent reads its stdin to the end before it starts, so a silent pipe would hang it. It
    therefore gets stdin only if that is no terminal, and the first input comes at once.
    """
    if headless and os.isatty(0):
        frames.feed(sock, b"")
        yield
        return
    came_late = threading.Event()

    def end_the_command() -> None:
        came_late.set()
        session.tell(control.SendSignal(signal.SIGTERM.value))

    finished, finishing = os.pipe()
    timeout = _INPUT_TIMEOUT if headless else None
    arguments = (sock, finished, timeout, lasting, end_the_command, images)
    threading.Thread(target=_copy_stdin, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        os.close(finishing)
    if came_late.is_set():
        raise SandgateError(
            f"the piped input came over {_INPUT_TIMEOUT} seconds after the start, too late for"
            " the command, so that was ended",
            "write the input to a file, and give it with `<FILE`; or give none, with `</dev/null`",
        )


def _mention_clipboard(session: Session, screen: _Screen, images: ImagePasting | None) -> None:
    if images and images.copied:  # The command may have drawn over each message at once.
        session.reporter.note(f"copied into the sandbox: {list_briefly(images.copied, 20)}")
    if any(each.was_refused_clipboard for each in screen.filters.values()):
        session.reporter.note(
            "the sandbox was kept from setting your clipboard; `clipboard: write` lets it"
        )


def run(
    session: Session,
    argv: Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    headless: bool = False,
    stdout: int = 1,
    lasting: bool = False,
    output: Output = Output.DATA,
    image_paste: str = "",
    copy_output: Callable[[bytes], None] | None = None,
) -> int | None:
    """Run a command inside. Returns its exit code, or None if the sandbox ended before it did.

    On a terminal, a `lasting` command goes on after Ctrl-] or the loss of the terminal. The result
    is then None too. With an agent's `image_paste`, the user can paste images there.
    """
    terminal = interactive() and not headless
    lasting = lasting and terminal
    screen = _Screen((stdout, 2), output, raw=terminal, clipboard=session.info.may_set_clipboard)
    images = None
    if terminal and image_paste:
        from sandgate.sandbox.client.pasting import ImagePasting  # `exec` has no use for it.

        images = ImagePasting(session.control, session.ws, image_paste, screen.say)
    request = control.Run(
        argv=list(argv),
        env={**(_terminal_env() if terminal else {}), **(env or {})},
        session=session.info.session,
        terminal=_size() if terminal else None,
        folder=session.folder,
        lasting=lasting,
    )
    with ExitStack() as stack:
        stack.enter_context(
            _forwarding_signals(session, screen, terminal=terminal, lasting=lasting)
        )
        screen.take()
        stack.callback(_mention_clipboard, session, screen, images)
        stack.callback(screen.hand_back)
        sock = stack.enter_context(session.control.open(request))
        stack.enter_context(
            _feeding_stdin(session, sock, images, headless=headless, lasting=lasting)
        )
        for kind, body in frames.read(sock):
            if kind == frames.EXIT:
                return frames.exit_code(body)
            if kind == frames.STOPPED and terminal:
                _suspend(session, screen, terminal=True)
            if copy_output:
                copy_output(body)
            try:
                screen.show(2 if kind == frames.STDERR else stdout, body)
            except OSError:  # The pipe's reader has gone, or the terminal has closed.
                return None if lasting else 128 + signal.SIGPIPE
    return None
