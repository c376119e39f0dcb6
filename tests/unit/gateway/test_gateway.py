"""The gateway of a real supervisor, between this test as the sandbox and servers on loopback."""

import socket

from support.gateway import ask
from support.servers import Counter
from support.world import eventually

from sandgate.config.addresses import BROKER_PORT, DATABASE_PORT, PROXY_PORT
from sandgate.services.postgres import gateway


def exchange(port, *messages):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as sock:
        sock.sendall(b"".join(messages))
        sock.shutdown(socket.SHUT_WR)
        return sock.makefile("rb").read()


def test_rules_ports_and_the_egress_limit_act_on_a_running_sandbox(world, web):
    site, counter = web("127.0.0.1"), web("127.0.0.1", handler=Counter)
    world.configure(limits={"egress": "100k"})
    world.sg("up")
    status, text = ask(world, PROXY_PORT, site.url)
    assert status == 403 and f"sandgate allow {site.rule}" in text
    world.sg("allow", site.rule, "--for", "1h", "--reason", "docs")
    assert ask(world, PROXY_PORT, site.url) == (200, "hello ")
    assert "left: docs" in world.sg("net", "rules").stdout

    socks = b"\5\1\0\5\1\0\1\x7f\0\0\1" + site.port.to_bytes(2)
    connect = f"CONNECT {site.rule} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    for greeting in (socks, connect):
        assert exchange(world.port(PROXY_PORT), greeting, b"GET / HTTP/1.0\r\n\r\n").endswith(
            b"hello "
        )
    world.sg("deny", site.rule, "--global")
    assert "The user has denied it" in ask(world, PROXY_PORT, site.url)[1]
    world.sg("deny", site.rule, "--global", "--remove")

    world.sg("net", "forward", f"1434:{counter.rule}")
    assert exchange(world.port(1434), b"abc") == b"banner\ngot 3\n"
    assert "container engine" in world.sg("net", "forward", "2375", code=2).stderr
    outside = world.sg("net", "publish", counter.port, "--json").json["outside"]
    assert outside != counter.port and exchange(outside, b"abcd") == b"banner\ngot 4\n"

    assert ask(world, PROXY_PORT, site.url, b"x" * 200_000)[0] != 200
    assert "raise limits.egress" in ask(world, PROXY_PORT, site.url)[1]
    denied = world.sg("net", "log", "--denied").stdout
    assert "no rule allows it" in denied and "egress limit" in denied


def test_a_key_is_added_outside_read_again_after_a_failure_and_revoked(world, web):
    api, file = web("127.0.0.1"), world.root / "key"
    world.configure(secrets={"mine": {"from_command": f"cat {file}", "upstream": api.url}})
    assert "cannot get the key 'mine'" in world.sg("up").stderr
    assert "its key is missing" in ask(world, BROKER_PORT, "/mine/x")[1]
    file.write_text("made-up-key")
    eventually(
        lambda: ask(world, BROKER_PORT, "/mine/x", Authorization="inside")[0] == 200, pause=0.3
    )
    assert [(path, headers["Authorization"]) for _, path, headers in api.seen] == [
        ("/x", "Bearer made-up-key")
    ]
    assert ask(world, BROKER_PORT, "/mine/../other")[0] == 400
    world.sg("secret", "revoke", "mine")
    assert "is revoked" in ask(world, BROKER_PORT, "/mine/x")[1] and len(api.seen) == 1
    world.sg("secret", "add", "mine", "--from-env", "KEY", env={"KEY": "another-key"})
    assert ask(world, BROKER_PORT, "/mine/y")[0] == 200
    assert api.seen[-1][2]["Authorization"] == "Bearer another-key"
    assert "variable KEY" in world.sg("secret", "ls").stdout


def test_the_database_gateway_refuses_a_role_that_is_not_the_workspaces(world, web):
    server = web("127.0.0.1", handler=Counter)
    world.env["ADMIN"] = f"postgresql://admin@{server.rule}/postgres"
    world.configure(databases={"admin_url": {"from_env": "ADMIN"}})
    world.sg("up")
    login = gateway.packet(b"\0\3\0\0user\0admin\0\0")
    assert b"only this workspace's own" in exchange(world.port(DATABASE_PORT), login)
    assert server.seen == [] and world.sg("db", "ls", "--json").json == []
