"""Which links the broker keeps open, and which connections make way when there are too many."""

import json
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
from support.gateway import answer_to, to_broker
from support.servers import Site, certificate
from support.world import eventually

from sandgate.base import system
from sandgate.config.addresses import PROXY_PORT


class Provider(Site):
    """Answers with the request's body, and misbehaves as the request's `X-Do` says."""

    def do_POST(self):
        do, peer = self.headers["X-Do"], self.client_address[1]
        if do == "hang up" and peer in (each[0] for each in self.server.seen):
            self.close_connection = True
            return
        self.server.seen.append((peer, self.headers))
        if do == "work, then hang up":
            self.body()
            self.server.go.wait(60)
            self.close_connection = True
            return
        if do == "leave the body unread":
            self.reply(b"no", 400)
        elif do == "answer twice":
            self.body()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none" * 2)
        else:
            self.reply(self.body())
            self.close_connection |= do == "close"


@pytest.fixture
def api(world, web):
    tls = certificate(world.root)
    server = web("127.0.0.1", handler=Provider, tls=tls)
    server.go = threading.Event()
    key = {"from_command": "echo made-up", "upstream": server.url, "api": "full"}
    world.configure(secrets=dict.fromkeys(("anthropic", "openai"), key))
    world.sg("up", env={"SSL_CERT_FILE": str(tls[0])})
    return server


def call(world, do="", path="/anthropic/v1/messages", text="", **headers):
    return answer_to(to_broker(world), "POST", path, json.dumps({"text": text}), X_Do=do, **headers)


def links(api):
    """A number for the link of each request so far."""
    peers = [peer for peer, _ in api.seen]
    return [[*dict.fromkeys(peers)].index(peer) for peer in peers]


def test_one_keys_model_calls_share_a_link_and_each_is_logged(world, api):
    for path in ("anthropic/v1/messages", "openai/v1/responses", "anthropic/v1/files") * 2:
        assert call(world, path=f"/{path}", Connection="close")[0] == 200
    assert links(api) == [0, 1, 2, 0, 1, 3]
    eventually(lambda: len(world.sg("net", "log", "--json").stdout.splitlines()) == 6)
    logged = [json.loads(row) for row in world.sg("net", "log", "--json").stdout.splitlines()]
    assert all(100 < entry["sent"] < 300 for entry in logged)
    world.sg("deny", api.rule)
    assert call(world)[0] == 403 and len(api.seen) == 6


@pytest.mark.parametrize("do", ["leave the body unread", "answer twice", "close", "hang up"])
def test_no_request_runs_into_another(world, api, do):
    call(world)
    assert call(world, do)[0] == (400 if "unread" in do else 200)
    assert call(world, text="mine") == (200, '{"text": "mine"}')
    assert links(api)[-1] == 1


def test_a_call_that_was_delivered_is_counted_and_not_sent_again(world, api):
    call(world)
    threading.Timer(1, api.go.set).start()
    with pytest.raises(OSError):
        call(world, "work, then hang up")
    assert len(api.seen) == 2
    eventually(lambda: world.sg("usage", "--json").json["estimated_calls"] == 2)


def test_calls_of_unknown_length_keep_no_other_waiting(world, api):
    with ExitStack() as held:
        for _ in range(5):
            slow = held.enter_context(closing(to_broker(world)))
            slow.request(
                "POST", "/anthropic/v1/messages", iter([b"{}"]), {"X-Do": "work, then hang up"}
            )
        eventually(lambda: len(api.seen) == 5)
        assert call(world)[0] == 200
        api.go.set()


def test_the_sandbox_has_no_say_in_where_a_request_ends(world, api):
    connection = to_broker(world)
    crafted = {"Content_Length": "1", "Transfer_Encoding": "chunked", "Keep-Alive": "x"}
    connection.request("POST", "/anthropic/v1/messages", iter([b"{", b"}"]), crafted)
    assert connection.getresponse().read() == b"{}"
    assert {*crafted, "Transfer-Encoding"}.isdisjoint(api.seen[0][1])

    def own_answer(number):
        return json.loads(call(world, text=f"{number} " * number * 50)[1])["text"].split()[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(own_answer, range(1, 100))) == [str(n) for n in range(1, 100)]
    assert max(links(api)) < 30


@pytest.fixture
def hanging(world, web):
    """A server that takes connections, and never reads, answers or closes one."""

    class Hang(socketserver.BaseRequestHandler):
        def handle(self):
            ended.wait()

    ended, server = threading.Event(), web("127.0.0.1", handler=Hang)
    system.allow_descriptors(4096)
    world.configure(network={"allow": [server.rule]})
    yield server
    ended.set()


def connect(world, server):
    sock = socket.create_connection(("127.0.0.1", world.port(PROXY_PORT)), timeout=30)
    sock.sendall(f"CONNECT {server.rule} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    return sock


def test_a_flood_of_connections_keeps_no_model_call_out(world, hanging, api):
    with ExitStack() as held:
        for _ in range(1024):
            assert b" 200 " in held.enter_context(connect(world, hanging)).recv(100)
        with pytest.raises(ConnectionError), connect(world, hanging) as one_more:
            one_more.recv(100)
        assert call(world)[0] == 200
        assert "1,024 are open at once" in world.workspace().paths.events.read_text()

    def is_let_in():
        with suppress(ConnectionError), connect(world, hanging) as sock:
            return b" 200 " in sock.recv(100)

    eventually(is_let_in)  # The abandoned ones make way.
    assert all(is_let_in() for _ in range(50))


@pytest.mark.skipif(not hasattr(socket, "TCP_LINGER2"), reason="the relay runs on Linux")
def test_an_abandoned_connection_ends_and_one_that_awaits_its_answer_does_not(world, hanging):
    world.sg("up")
    with connect(world, hanging) as waiting, connect(world, hanging) as abandoned:
        assert b" 200 " in waiting.recv(100) and b" 200 " in abandoned.recv(100)
        waiting.shutdown(socket.SHUT_WR)
        # The kernel then forgets the closed socket after a second, and not after a minute.
        abandoned.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)
        abandoned.close()

        def upstream():
            found = psutil.Process(world.supervisor()).net_connections()
            return [each for each in found if each.raddr and each.raddr.port == hanging.port]

        eventually(lambda: len(upstream()) == 1, 60)
        waiting.settimeout(0.1)
        with pytest.raises(TimeoutError):
            waiting.recv(1)
