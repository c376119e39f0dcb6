"""What this process is doing, for `--verbose`, the supervisor's log and crash reports.

Two things keep secrets out. Callers never log a variable, a body, a program's input or output, or
the arguments of a command that the user wrote. And every line is masked on its way out.
"""

from __future__ import annotations

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct, structs

from sandgate.base.text import printable

# API keys and tokens that can be recognised by their shape alone.
KEY_SHAPES = (
    r"-----BEGIN (?:[A-Z]+ )*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)*[\w+/=:-]{8}"
    r"|A[KS]IA(?![A-Z0-9]*EXAMPLE)[A-Z0-9]{16}\b|gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40}"
    r"|sk-(?:ant|proj|svcacct)-[\w-]{24}|sk-[A-Za-z0-9]{40}|AIza[\w-]{35}|xox[abprs]-\d[\w-]{20}"
    r"|[sr]k_live_\w{20}|glpat-[\w-]{20}|npm_[A-Za-z0-9]{36}"
)
MASK = "***"
_URL_PASSWORD = r"(://[^/:@\s]*:)[^/\s]*@"
_SHORTEST_SECRET = 6  # Masking a value such as "1" or "true" would garble every line.
_LONGEST_LINE = 2000


class Line(Struct, frozen=True):
    time: float
    text: str
    is_detail: bool


Listener = Callable[[Line], None]
_secrets: set[str] = set()
_listeners: list[Listener] = []
_recent: deque[Line] = deque(maxlen=200)


def protect(*values: str) -> None:
    """From now on, these values are masked wherever they appear."""
    _secrets.update(value for value in values if len(value) >= _SHORTEST_SECRET)


def without(text: str, values: Iterable[str]) -> str:
    """Mask these values, and nothing else."""
    secrets = {value for value in values if len(value) >= _SHORTEST_SECRET}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text


def mask(text: str, also: Iterable[str] = ()) -> str:
    text = re.sub(_URL_PASSWORD, rf"\1{MASK}@", without(text, (*_secrets, *also)))
    return re.sub(rf"(?:{KEY_SHAPES})[\w-]*", MASK, text)


def _masked(line: Line) -> Line:
    return structs.replace(line, text=printable(mask(line.text)[:_LONGEST_LINE]))


def _emit(line: Line) -> None:
    _recent.append(line)
    for listener in list(_listeners):
        listener(_masked(line))


def info(text: str) -> None:
    """Log a step that is worth keeping in the supervisor's log."""
    _emit(Line(time.time(), text, is_detail=False))


def detail(text: str, *, at: float | None = None) -> None:
    """Log a step that is too frequent for the supervisor's log, such as a call of git."""
    _emit(Line(at or time.time(), text, is_detail=True))


@contextmanager
def ignoring(*kinds: type[BaseException]) -> Iterator[None]:
    """Ignore a failure that does not matter to the caller. Unlike `suppress`, this logs it.

    An OSError is logged only as a detail. It mostly means that a connection has closed, which is
    too common to keep in the supervisor's log.
    """
    try:
        yield
    except kinds as error:
        trace = error.__traceback__  # The first frame is this function's. The next is the caller's.
        where = trace.tb_next.tb_frame.f_code.co_qualname if trace and trace.tb_next else "?"
        text = f"ignored in {where}: {type(error).__name__}: {error}"
        _emit(Line(time.time(), text, is_detail=isinstance(error, OSError)))


def took(began: float) -> str:
    """The time since `began`, a value of `time.monotonic`, as text for a log line."""
    return f"{(time.monotonic() - began) * 1000:.0f} ms"


def is_listened_to() -> bool:
    return bool(_listeners)


def recent() -> list[Line]:
    return [_masked(line) for line in list(_recent)]


def stamped(line: Line) -> str:
    clock = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(line.time))
    return f"{clock}.{int(line.time % 1 * 1000):03} {line.text}"


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """The listener may be called from any thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class RotatingFile:
    """A log file that is moved aside when it reaches `most` bytes. One older file is kept."""

    def __init__(self, path: Path, most: int) -> None:
        self.path = path
        self.older = path.with_name(f"{path.name}.1")
        self._max_bytes = most

    def append(self, data: bytes) -> None:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, data)
            if os.fstat(descriptor).st_size >= self._max_bytes:
                self.path.replace(self.older)
        finally:
            os.close(descriptor)

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
        self.older.unlink(missing_ok=True)

    def size(self) -> int:
        return sum(path.stat().st_size for path in (self.older, self.path) if path.exists())

    def tail(self, size: int) -> bytes:
        """The last lines of the current file, at most `size` bytes in all."""
        try:
            with self.path.open("rb") as file:
                start = file.seek(max(0, os.fstat(file.fileno()).st_size - size))
                end = file.read(size)
        except FileNotFoundError:
            return b""
        return end.partition(b"\n")[2] or end if start else end

    def _open_newer_than(self, known: BinaryIO | None) -> list[BinaryIO]:
        """Open the files that are newer than `known`, and return them oldest first.

        Files are told apart by inode. That is safe, because no new file can get the inode number of
        a file that is still open.
        """
        opened: list[BinaryIO] = []
        # The current file is opened first, so that a rotation between the two opens hides no file.
        for path in (self.path, self.older):
            with suppress(FileNotFoundError):
                file = path.open("rb")
                if known and os.path.sameopenfile(file.fileno(), known.fileno()):
                    file.close()
                    break
                if opened and os.path.sameopenfile(file.fileno(), opened[0].fileno()):
                    file.close()
                else:
                    opened.insert(0, file)
        return opened

    def chunks(self, following: Iterator[object] | None = None) -> Iterator[bytes]:
        """Yield what the files hold, and then what is added for as long as `following` yields."""
        files: list[BinaryIO] = []
        is_last_look = following is None
        try:
            while True:
                files += self._open_newer_than(files[-1] if files else None)
                for file in files:
                    yield file.read()
                while len(files) > 1:
                    files.pop(0).close()
                if is_last_look or following is None:
                    return
                time.sleep(0.1)
                is_last_look = next(following, None) is None
        finally:
            for file in files:
                file.close()
