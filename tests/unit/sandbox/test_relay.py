"""The relay's end of the tunnel: its parser by itself, and its sockets in a running sandbox."""

import hashlib
import os
import random
import resource
import shutil
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machine import ROOT
from support.servers import free_port

from sandgate.base import serialization
from sandgate.sandbox.protocol import relay as messages

sys.path.append(str(ROOT / "container"))
from relay import ends, yamux
from relay.main import limit_open_files

BULK = random.Random(1).randbytes(12_000_000)  # Several of the largest window.


class Recorder(ends.End):
    def __init__(self):
        self.data, self.has_ended = b"", False

    def write(self, data):
        self.data += data

    def write_eof(self):
        self.has_ended = True


def frame(kind, flags, number, body=b""):
    return yamux.HEADER.pack(0, kind, flags, number, len(body)) + body


@given(st.lists(st.tuples(st.sampled_from([1, 3]), st.binary())), st.randoms(use_true_random=False))
def test_frames_may_be_cut_anywhere(bodies, chance):
    def accept(stream):
        recorders.append(Recorder())
        ends.join(stream, recorders[-1])

    recorders = []
    session = yamux.Session(lambda _: None, accept)
    wire = frame(yamux.WINDOW, yamux.SYN, 1) + frame(yamux.WINDOW, yamux.SYN, 3)
    wire += b"".join(frame(yamux.DATA, 0, number, body) for number, body in bodies)
    wire += frame(yamux.DATA, yamux.FIN, 1, b"end")
    while wire:
        size = chance.randint(1, 30)
        session.receive(memoryview(wire[:size]))
        wire = wire[size:]
    first, second = (b"".join(body for to, body in bodies if to == number) for number in (1, 3))
    assert [(each.data, each.has_ended) for each in recorders] == [
        (first + b"end", True),
        (second, False),
    ]


def test_a_stream_sends_no_more_than_it_was_granted_and_ends_only_after_that():
    sent = []
    stream = yamux.Session(sent.append, None).open(80)
    stream.write(bytes(yamux.INITIAL_WINDOW))
    stream.write_eof()
    assert sum(len(each) - yamux.HEADER.size for each in sent) == yamux.INITIAL_WINDOW
    assert stream.room() == 0 and frame(yamux.WINDOW, yamux.FIN, 2) not in sent
    stream.grant(5)
    assert sent[-2:] == [frame(yamux.DATA, 0, 2, bytes(2)), frame(yamux.WINDOW, yamux.FIN, 2)]


@pytest.fixture(params=["out", "in"])
def connect(request, world, closing):
    """Gives the two ends of a connection through the relay, to a forwarded or a published port."""
    server = closing(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(20)
    port = server.getsockname()[1]
    world.sg("up")
    if request.param == "out":
        world.sg("net", "forward", f"1434:127.0.0.1:{port}")
        entrance = world.port(1434)
    else:
        entrance = free_port()
        world.sg("net", "publish", f"{entrance}:{port}")

    def both_ends():
        client = closing(socket.create_connection(("127.0.0.1", entrance), timeout=20))
        served = closing(server.accept()[0])
        served.settimeout(20)
        return (client, served) if request.param == "out" else (served, client)

    return both_ends


def send_all(sock):
    sock.sendall(BULK)
    sock.shutdown(socket.SHUT_WR)


def has_all(sock):
    return hashlib.sha256(sock.makefile("rb").read()).digest() == hashlib.sha256(BULK).digest()


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def fill(sock):
    sock.settimeout(0.5)
    with pytest.raises(TimeoutError):
        while True:
            sock.send(BULK)


def test_a_stalled_reader_loses_nothing_and_holds_up_no_other(connect):
    stalled, lively = connect(), connect()
    with ThreadPoolExecutor(4) as pool:
        for sock in (*stalled, *lively):
            pool.submit(send_all, sock)
        assert all(map(has_all, (*lively, *stalled)))


def test_a_reset_from_outside_does_not_pass_for_an_end(connect):
    inner, outer = connect()
    outer.sendall(b"half")
    assert inner.recv(4) == b"half"
    reset(outer)
    with pytest.raises(ConnectionResetError):
        inner.recv(1)


def test_a_command_that_leaves_its_input_unread_keeps_its_output_and_code(world):
    done = world.sh("head -c 900000 /dev/zero; exit 3", stdin="x" * 5_000_000, code=3)
    assert len(done.stdout) == 900_000


def test_a_reset_from_inside_is_passed_on_though_both_ways_are_full(connect):
    inner, outer = connect()
    fill(inner)
    fill(outer)
    reset(inner)
    outer.settimeout(20)
    with pytest.raises(ConnectionError):
        outer.sendall(BULK)


def test_a_command_that_cannot_start_has_not_succeeded(world):
    assert "cannot run" in world.sg("exec", "--", "", code=127).stderr


@pytest.mark.parametrize("output", ["idle", "blocked"])
def test_a_relay_whose_supervisor_has_fallen_silent_ends(tmp_path, output):
    prepare = messages.Prepare(messages.VERSION, str(tmp_path), [], [], {}, {}, {}, {}, 1)
    run = messages.Run.of("a", ["yes"], {"PATH": os.defpath}, str(tmp_path), None)
    shutil.copytree(ROOT / "container/relay", tmp_path / "relay")
    source = tmp_path / "relay/prepare.py"
    source.write_text(source.read_text().replace("/run/sandgate", str(tmp_path)))
    argv, pipe = [sys.executable, "-IS", tmp_path / "relay"], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, env={}, bufsize=0) as relay:
        for number, message in enumerate([prepare, run] if output == "blocked" else [prepare]):
            line = serialization.encode(message) + b"\n"
            relay.stdin.write(frame(yamux.DATA, yamux.SYN, 2 * number + 1, line))
        assert relay.wait(20) == 0


@pytest.mark.parametrize(
    ("given", "limit"),
    [((1024, 524288), 524288), ((1024, 2**30), 2**20), ((2**30, 2**30), 2**20)],
)
def test_commands_may_open_many_files_but_not_a_billion(monkeypatch, given, limit):
    calls = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: given)
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: calls.append(new))
    limit_open_files()
    assert calls == [(limit, limit)]
