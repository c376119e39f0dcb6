"""Programs that use no proxy. The host's own proxy stands in for the names' real servers."""

import json

import pytest
from support.servers import CompanyProxy, Counter, certificate
from support.world import eventually

BARE = "env -i PATH=$PATH "
TALK = """python3 -c '
import socket
to = socket.create_connection(("%s", %d), 5)
to.sendall(b"12345"); to.shutdown(1)
print(to.makefile().read())'"""


@pytest.fixture
def company(world, web):
    proxy = web("127.0.0.1", handler=CompanyProxy)
    world.env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), proxy.url)
    return proxy


def verdicts(world):
    rows = map(json.loads, world.sg("net", "log", "--json").stdout.splitlines())
    return {(row["host"], row["port"], row["verdict"]) for row in rows}


def test_any_client_reaches_an_allowed_name_and_a_refused_one_becomes_a_request(
    world, web, company
):
    tls = certificate(world.root, "DNS:api.site.test")
    secure, raw, closed = web(tls=tls), web(handler=Counter), web(handler=Counter)
    world.commit({"ca.pem": tls[0].read_text()})
    world.configure(network={"allow": [f"*.site.test:{secure.port}", f"db.test:{raw.port}"]})
    url = f"https://api.site.test:{secure.port}"
    assert "hello" in world.agent(f"{BARE} curl -fsS --cacert ca.pem {url}")
    fetch = f"node -e 'fetch(\"{url}\").then(r => r.text()).then(console.log)'"
    assert "hello" in world.agent(f"{BARE} NODE_EXTRA_CA_CERTS=ca.pem {fetch}")
    assert world.agent(BARE + TALK % ("db.test", raw.port)) == "banner\ngot 5"

    for host in ("db.test", "other.test"):
        world.agent(BARE + TALK % (host, closed.port), code=1)
    expected = {("db.test", raw.port, "allowed"), ("db.test", closed.port, "denied")}
    eventually(lambda: verdicts(world) >= expected | {("other.test", 443, "denied")})
    assert "other.test" in world.sg("requests").stdout
    assert not closed.seen and not any("other" in path for _, path, _ in company.seen)
    assert world.agent("ls /sys/class/net") == "lo"

    world.sg("allow", f"other.test:{closed.port}")
    assert "got 5" in world.agent(BARE + TALK % ("other.test", closed.port))
    address = world.agent("getent hosts other.test").split()[0]
    world.sg("deny", "other.test")
    world.agent(BARE + TALK % (address, closed.port), code=None)  # A program keeps the address.
    assert len(closed.seen) == 1


def test_the_sandboxs_own_names_stay_inside_and_its_server_is_noticed(world, web, company):
    hosts = web("127.0.0.1")
    world.agent("(python3 -m http.server 8123 >/dev/null 2>&1 &)")
    eventually(lambda: world.status()["listening"] == [8123])
    for name in ("app.localhost", "$(hostname)", "localhost"):
        for prefix in ("", BARE):
            assert "README" in world.agent(f"{prefix} wget -qO- http://{name}:8123/")
    assert not verdicts(world) and not company.seen
    assert "sandgate net publish 8123" in world.sg("status").stdout

    script = (
        "(python3 -m http.server 8125 >/dev/null 2>&1 &); until curl -s localhost:8125; do :; done"
    )
    script += f"; curl -s localhost:{hosts.port} || curl -s localhost:1 || true"
    said = world.task(script).stderr
    assert "net publish 8125" in said and f"net forward {hosts.port}" in said
    assert world.status()["wanted_from_host"] == [hosts.port] and not hosts.seen


def test_the_boards_key_publishes_a_dev_server(world, terminal):
    world.agent("(python3 -m http.server 8124 --bind 127.0.0.1 >/dev/null 2>&1 &)")
    screen = terminal(world)
    screen.type("sandgate board")
    screen.wait("Listening on 8124")
    eventually(lambda: (screen.keys("o"), world.status()["published"])[1], pause=0.3)
    port = world.status()["published"]["8124"]
    screen.wait(f"8124 is at http://localhost:{port}")
    assert "README" in world.run("curl", "-fsS", f"http://127.0.0.1:{port}").stdout
