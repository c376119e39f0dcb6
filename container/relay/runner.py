"""Runs one command for the relay, on pipes or on a terminal, in a process of its own.

The runner reads `signal N` and `size ROWS COLUMNS` lines from descriptor 3, and ends the command
when that descriptor closes. It passes its stdin on to the command. On stdout it writes frames, each
of which has a kind, a length and a body.
"""

import fcntl
import os
import select
import signal
import termios
import time

CONTROL = 3
STDOUT, STDERR, EXIT, STOPPED = 1, 2, 3, 4


def emit(kind: int, body: bytes) -> None:
    frame = memoryview(bytes([kind]) + len(body).to_bytes(4, "big") + body)
    while frame:
        frame = frame[os.write(1, frame) :]


def read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:  # A terminal whose other end has closed.
        return b""


def write_proc(name: str, value: str) -> None:
    try:
        with open(f"/proc/self/{name}", "w") as file:
            file.write(value)
    except OSError:  # Not every runtime has these files.
        return


def enter(place: bytes) -> None:
    """Changes to the command's folder, which is given as WORKSPACE or WORKSPACE/./SUBFOLDER.

    The agent may have moved the workspace or taken away its permissions, so that is repaired first.
    """
    folder, _, below = place.partition(b"/./")
    try:
        os.chdir(folder)
    except (PermissionError, FileNotFoundError):
        if not os.access(os.path.dirname(folder), os.X_OK):
            os.chmod(os.path.dirname(folder), 0o755)
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o755)
        os.chdir(folder)
    os.chdir(below or b".")


def become(streams: list[int], terminal: bool, fields: list[bytes]) -> None:
    count = int(fields[1])
    argv = fields[2 : 2 + count]
    env = dict(field.split(b"=", 1) for field in fields[2 + count :])
    # Run as a shell's job does, in a process group of its own. The leader of a session could not be
    # suspended.
    if terminal:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(streams[0], os.getpid())
    else:
        os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTOU):
        signal.signal(ignored, signal.SIG_DFL)
    write_proc("oom_score_adj", "500")  # When memory runs out, the relay should be the last to go.
    try:
        enter(fields[0])
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(2, b"sandgate: %s: %s\n" % (argv[0], str(error.strerror).encode()))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
    except ValueError as error:  # For example, the program's name is empty.
        os.write(2, b"sandgate: cannot run that command: %s\n" % str(error).encode())
        os._exit(127)


def signal_group(child: int, number: int) -> None:
    for target in (-child, child):  # The child may not have its own process group yet.
        try:
            return os.kill(target, number)
        except ProcessLookupError:
            continue
    return None


def abandon(child: int) -> None:
    signal_group(child, signal.SIGHUP)
    signal_group(child, signal.SIGCONT)
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline and not os.waitpid(child, os.WNOHANG)[0]:
        time.sleep(0.02)
    signal_group(child, signal.SIGKILL)


def pump(child: int, sink: int, outputs: dict[int, int], woken: int) -> int | None:
    """Passes on the command's input, output and control lines until the command exits.

    Returns the exit code, or None if the relay closed the control socket first.
    """
    terminal, pending, control_input, sources = sink in outputs, b"", b"", [0]
    os.set_blocking(sink, False)
    while True:
        *lines, control_input = control_input.split(b"\n")
        for verb, *numbers in map(bytes.split, lines):
            if verb == b"signal":
                signal_group(child, int(numbers[0]))
            elif terminal:
                termios.tcsetwinsize(sink, (int(numbers[0]), int(numbers[1])))
        waiting = [CONTROL, woken, *outputs, *([] if pending else sources)]
        readable, writable, _ = select.select(waiting, [sink] if pending else [], [])
        for descriptor in outputs.keys() & readable:
            if chunk := read(descriptor):
                emit(outputs[descriptor], chunk)
            else:
                del outputs[descriptor]
        if writable:
            try:
                pending = pending[os.write(sink, pending) :]
            except BlockingIOError:
                pass
            except OSError:
                pending = b""
        if CONTROL in readable:
            if not (chunk := read(CONTROL)):
                return None
            control_input += chunk
        if 0 in readable and not (pending := read(0)):
            sources = []
            if not terminal:
                os.close(sink)
        if woken in readable and read(woken):
            changed, status = os.waitpid(child, os.WNOHANG | (os.WUNTRACED if terminal else 0))
            if changed and os.WIFSTOPPED(status):
                drain(outputs)
                emit(STOPPED, b"")
            elif changed:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code


def drain(outputs: dict[int, int]) -> None:
    """Sends the output that is left, without waiting for the command's background children."""
    for descriptor, kind in outputs.items():
        for _ in range(64):
            if not select.select([descriptor], [], [], 0)[0] or not (chunk := read(descriptor)):
                break
            emit(kind, chunk)


def run(request: bytes) -> None:
    write_proc("comm", "sandgate-run")
    os.set_inheritable(CONTROL, False)
    size, *fields = request.split(b"\0")
    if size:
        sink, inner = os.openpty()
        fcntl.ioctl(inner, termios.TIOCSCTTY, 0)
        rows, columns = map(int, size.split())
        termios.tcsetwinsize(sink, (rows, columns))
        streams, outputs = [inner] * 3, {sink: STDOUT}
    else:
        (stdin, sink), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        streams, outputs = [stdin, stdout, stderr], {out: STDOUT, err: STDERR}
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if not (child := os.fork()):
        become(streams, bool(size), fields)
    for descriptor in set(streams):
        os.close(descriptor)
    try:
        code = pump(child, sink, outputs, woken)
    except OSError:
        code = None
    if code is None:
        abandon(child)
    else:
        drain(outputs)
        emit(EXIT, b"%d" % code)
