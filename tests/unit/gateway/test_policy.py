"""The network's rules and parsers. Addresses beyond loopback appear only in pure functions."""

import asyncio
import contextlib
import ssl
from ipaddress import ip_address

import pytest
from fuzz import PARSERS
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple
from support.servers import CompanyProxy

from sandgate.base.paths import WorkspacePaths
from sandgate.config.addresses import Rule
from sandgate.gateway.log import LogEntry, network_log
from sandgate.gateway.policy.gatekeeper import Gatekeeper
from sandgate.gateway.policy.hosts import HostRule, Policy
from sandgate.gateway.transport import proxy, tls_hello
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.parent_proxy import ParentProxies
from sandgate.gateway.transport.tunnel import DATA, FIN, HEADER, SYN, Frame, FrameParser, Tunnel
from sandgate.services.postgres import gateway


def policy(allow="", deny="", **options):
    rules = [("allow", text) for text in allow.split()] + [("deny", text) for text in deny.split()]
    return Policy([HostRule(action, Rule.parse(text), "test") for action, text in rules], **options)


@pytest.mark.parametrize(
    ("target", "allowed"),
    [
        ("a.test:443", True), ("a.test:80", True), ("a.test:22", False), ("sub.a.test:443", False),
        ("x.y.b.test:443", True), ("b.test:443", False), ("xb.test:443", False),
        ("git.test:22", True), ("git.test:443", False), ("no.b.test:443", False), ("[::1]:8", True),
    ],
)  # fmt: skip
def test_names_and_ports(target, allowed):
    rules = policy("A.Test. *.b.test git.test:22 no.b.test [0::1]:8", "no.b.test")
    assert rules.check_name(*astuple(Rule.parse(target)), 0).allowed == allowed


LOCAL = "127.0.0.9 ::1 0.0.0.0 :: 169.254.169.254 fe80::1 64:ff9b::7f00:1 2002:7f00:1:: fd00:ec2::254 8.8.4.4"


@pytest.mark.parametrize("address", LOCAL.split())
def test_a_name_that_leads_to_this_host_needs_the_literal(address):
    def allowed(rules):
        return rules.check_address("a.test", ip_address(address), 80, {"8.8.4.4"}, 0).allowed

    assert not allowed(policy("a.test")) and not allowed(policy(is_open=True))
    assert allowed(policy(f"a.test {address}")) == (address not in ("0.0.0.0", "::"))


@pytest.mark.parametrize(
    ("address", "public"),
    [("8.8.8.8", True), ("10.0.0.1", False), ("100.64.0.1", False), ("fc00::1", False)],
)
def test_open_means_the_public_internet(address, public):
    arguments = ("a.test", ip_address(address), 443, (), 0)
    assert policy(is_open=True).check_address(*arguments).allowed == public
    assert policy("a.test").check_address(*arguments).allowed
    assert not policy("a.test", address).check_address(*arguments).allowed


@pytest.mark.parametrize(
    "text",
    ["*", "a.*.b", "http://a", "a:0", "a:70000", "127.1", "0x7f000001", "a b", "*.10.0.0.1", ""],
)
def test_bad_rules(text):
    with pytest.raises(ValueError):
        Rule.parse(text)


def test_the_open_preset_reaches_no_engine():
    rules = policy(allow="named.example:2375", is_open=True).closed_to({2375})
    assert rules.check_name("engine.example", 2374, 0).allowed
    assert not rules.check_name("engine.example", 2375, 0).allowed
    assert not rules.check_name("named.example", 2375, 0).allowed


def dial(rules, host, port, answers, environment=None):
    """Returns the look-ups that were made, and the outcome."""
    asked, events = [], []

    async def resolver(name):
        asked.append(name)
        if not answers:
            raise OSError
        return [ip_address(answers.pop(0))]

    async def attempt():
        gatekeeper, proxies = Gatekeeper(), ParentProxies(environment or {})
        gatekeeper.policy = rules
        outbound = Outbound(
            gatekeeper, lambda entry, _: events.append(entry), proxies, "", resolver
        )
        with contextlib.suppress(Refusal):
            async with outbound.open(Connection(host, port, "connect")):
                pass

    asyncio.run(attempt())
    return asked, events[-1].verdict


def test_a_denied_name_is_not_looked_up_and_an_allowed_one_just_once(web):
    site = web()
    rules = policy(f"a.test:{site.port} {site.rule}")
    assert dial(rules, "data.leak.test", site.port, ["127.0.0.2"]) == ([], "denied")
    assert dial(rules, "a.test", site.port, ["127.0.0.2", "127.0.0.3"]) == (["a.test"], "allowed")
    assert dial(rules, "a.test", site.port, ["127.0.0.3"]) == (["a.test"], "denied")
    assert dial(rules, "a.test", site.port, []) == (["a.test"], "failed")
    chained = {"HTTPS_PROXY": web("127.0.0.1", handler=CompanyProxy).url}
    assert dial(rules, "a.test", site.port, [], chained)[1] == "allowed"
    assert dial(rules, "a.test", site.port, [], chained | {"NO_PROXY": ".test"})[1] == "failed"


def greeting(name):
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), out, server_hostname=name
        ).do_handshake()
    return out.read()


@given(st.integers(1, 600))
def test_the_server_name_is_found_however_the_greeting_is_split(size):
    body = greeting("a.test")[5:]
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    data = b"".join(b"\x16\3\1" + len(piece).to_bytes(2) + piece for piece in pieces)
    assert tls_hello.server_names(data) == ["a.test"]
    with pytest.raises(tls_hello.Incomplete):
        tls_hello.server_names(data[:-1])


frames = st.builds(
    lambda stream, body: Frame(DATA, 0, stream, len(body), body),
    st.integers(1, 9),
    st.binary(max_size=40),
)


@given(st.lists(frames), st.integers(1, 50))
def test_frames_survive_any_split(sent, size):
    data, parser = (
        b"".join(HEADER.pack(0, *astuple(frame)[:4]) + frame.body for frame in sent),
        FrameParser(),
    )
    assert [
        f for at in range(0, len(data), size) for f in parser.feed(data[at : at + size])
    ] == sent


@pytest.mark.parametrize(
    "data",
    [
        HEADER.pack(0, DATA, SYN, 2, 1 << 30),
        HEADER.pack(0, DATA, SYN, 3, 0),
        HEADER.pack(0, DATA, SYN, 2, 0) * 2,
        HEADER.pack(0, DATA, SYN, 2, 0)
        + (HEADER.pack(0, DATA, 0, 2, 200_000) + bytes(200_000)) * 2,
    ],
    ids=["huge", "odd", "repeated", "past the window"],
)
def test_a_peer_that_breaks_the_protocol_is_cut_off(data):
    async def feed():
        tunnel = Tunnel(lambda stream: asyncio.sleep(0))
        tunnel.data_received(data)
        return tunnel.closed.result()

    assert "protocol" in asyncio.run(feed())


names = st.from_regex(
    r"[a-z][a-z0-9-]{0,8}(\.[a-z]{1,5}){0,3}", fullmatch=True
) | st.ip_addresses().map(str)


@given(names, st.integers(1, 65535))
def test_a_rule_and_a_proxy_target_read_a_host_alike(host, port):
    text = str(Rule(host, port))
    rule = Rule.parse(text.upper())
    assert Rule.parse(str(rule)) == rule
    assert astuple(proxy.parse_target(b"CONNECT", text.encode()))[:2] == astuple(rule)
    assert proxy.parse_target(b"GET", f"http://{text}?q".encode()) == proxy.Target(
        rule.host, rule.port, b"/?q"
    )


def client_hello():
    sent = ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.test")
    with pytest.raises(ssl.SSLWantReadError):
        client.do_handshake()
    return sent.read()


REQUEST = b"GET http://a.test/ HTTP/1.1\r\nHost: x\r\n\r\n"
ACCEPTED = {
    "rule": b"a.test:443",
    "greeting": client_hello(),
    "start_up": b"\0\3\0\0user\0me\0\0",
    "frames": HEADER.pack(0, DATA, SYN | FIN, 2, len(REQUEST) + 2) + (7780).to_bytes(2) + REQUEST,
    "proxy": REQUEST,
    "connect": b"a.test:443",
    "plain": b"a.test/",
    "broker": b"openai/v1",
}


@pytest.mark.parametrize("parser", PARSERS, ids=lambda parser: parser.__name__)
def test_a_parser_takes_its_input_refuses_rubbish_and_survives_any_mixture(parser):
    @given(st.binary() | st.text("ahtp:/.[]*@%0 \r\nGETCON").map(str.encode), st.integers(0, 99))
    def mix(data, at):  # An exception other than the parser's own refusal fails the test.
        parser(sound[:at] + data + sound[at + len(data) :])

    sound = ACCEPTED[parser.__name__]
    assert parser(sound) and not parser(b"\xff \r\n\r\n")
    mix()


def test_a_start_up_message_cannot_name_two_users():
    assert gateway.parse_start(b"\0\3\0\0user\0a\0\0") == {"user": "a"}
    for body in (b"user\0a\0user\0b\0\0", b"user\0a\0\0\0user\0b\0\0", b"user\0a\0"):
        with pytest.raises(ValueError):
            gateway.parse_start(b"\0\3\0\0" + body)


def test_the_log_is_bounded(tmp_path):
    paths = WorkspacePaths(tmp_path)
    paths.host.mkdir()
    log = network_log(paths)
    for number in range(30_000):
        log.append(LogEntry(number, "h" * 253, 80, "denied", "rule", "http"))
    assert sum(file.stat().st_size for file in paths.host.iterdir()) < 8.1 * 2**20
    assert list(log.read())[-1].time == 29_999
