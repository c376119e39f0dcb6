"""The two protocols."""

import json
import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machine import ROOT

from sandgate.base import serialization
from sandgate.base.errors import SandboxError, StuckError
from sandgate.sandbox.protocol import control, frames, relay


def test_ping_and_stop_are_as_the_first_release_reads_them():
    assert json.loads(control.encode_request(control.Stop())[4:]) == {"op": "stop"}
    assert json.loads(control.encode_request(control.Ping())[4:])["op"] == "ping"
    assert serialization.decode(b'{"pid": 1, "held": true}', control.Pong).version == 1


def test_the_relay_has_the_hosts_version_and_knows_each_message():
    source = (ROOT / "container/relay/main.py").read_text()
    assert f"VERSION = {relay.VERSION} " in source
    operations = [kind.__struct_config__.tag for kind in relay.Message.__subclasses__()]
    assert len(operations) > 5
    assert [op for op in operations if f'case "{op}":' not in source] == []


@given(st.lists(st.binary().map(os.fsdecode)))
def test_any_arguments_survive(argv):
    request = control.Run(argv, dict.fromkeys(argv, "x"))
    assert (
        serialization.decode(control.encode_request(request)[4:], control.FirstRequest) == request
    )


def test_a_failure_keeps_its_kind():
    line = control.encode_reply(control.Failure.of(StuckError("cause", "hint")))
    error = control.decode_reply(line).error()
    assert (type(error), error.summary) == (StuckError, "cause; hint")


@pytest.mark.parametrize("sent", [b"", b"\1\0\0", b"\1\xff\xff\xff\xffx"])
def test_output_that_is_cut_short_or_no_frame_is_an_error(sent):
    ours, theirs = socket.socketpair()
    with ours, pytest.raises(SandboxError):
        with theirs:
            theirs.sendall(sent)
        frames.collect(ours, "program", b"", None, 100)
