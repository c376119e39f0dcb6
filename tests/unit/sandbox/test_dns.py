"""The relay's reading and writing of DNS packets."""

import importlib.util
import socket
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from support.machine import ROOT

spec = importlib.util.spec_from_file_location("dns", ROOT / "container/relay/dns.py")
dns = importlib.util.module_from_spec(spec)
spec.loader.exec_module(dns)

HEADER = b"\x12\x34\1\0\0\1" + bytes(6)


def asking(labels, kind=1):
    return (
        HEADER + b"".join(bytes([len(each)]) + each for each in labels) + bytes([0, 0, kind, 0, 1])
    )


def test_only_an_ipv4_question_gets_an_address():
    for_address, for_text = (dns.Question(asking([b"A", b"test"], kind)) for kind in (1, 16))
    assert for_address.name == "a.test"
    assert for_address.answer("127.1.2.3").endswith(socket.inet_aton("127.1.2.3"))
    assert for_address.answer(None)[3] & 15 == 3
    assert for_text.answer("127.1.2.3")[3:] == b"\x80" + asking([b"A", b"test"], 16)[4:]


@given(st.binary(max_size=40) | st.lists(st.binary(min_size=1, max_size=9), max_size=4).map(asking))
def test_any_packet_gives_a_plain_name_or_none(packet):
    with suppress(ValueError):
        question = dns.Question(packet)
        assert set(question.name) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-.")
        assert question.answer(None)[:2] == packet[:2]


def test_a_name_keeps_an_address_that_no_other_has():
    addresses = dns.Addresses("127.198.0.2")
    first = {name: addresses.of(name) for name in map(str, range(600))}
    assert len({*first.values()}) == 600
    assert all(
        addresses.of(name) == found and addresses.names[found] == name
        for name, found in first.items()
    )
