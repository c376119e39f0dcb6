"""Read-only hosts and keys by host, in a real supervisor."""

import http.client
import ssl

import pytest
from support.gateway import answer_to, through_tls, to_broker, to_proxy
from support.servers import BLOCK, certificate
from support.world import eventually

from sandgate.config.addresses import Rule
from sandgate.config.load import load
from sandgate.gateway.policy import rules

WRITES = [
    {"method": "POST", "body": "x"},
    {"method": "DELETE"},
    {"method": "GET", "body": "x"},
    {"method": "GET", "body": iter([b"x"])},
    {"method": "GET", "Upgrade": "websocket", "Connection": "Upgrade"},
]


def test_a_read_only_host_takes_get_and_head_alone(world, web, tls):
    secure, plain, other = web("127.0.0.1", tls=tls), web("127.0.0.1"), web("127.0.0.1", tls=tls)
    world.configure(
        network={"read_only": [secure.rule, plain.rule], "allow": [secure.rule, other.rule]}
    )
    world.sg("up")

    def tunnelled():
        connection = to_proxy(world)
        connection.set_tunnel("127.0.0.1", plain.port)
        return connection

    ways = [
        (lambda: through_tls(world, secure), ""),
        (tunnelled, ""),
        (lambda: to_proxy(world), plain.url),
    ]
    for connect, start in ways:
        for write in WRITES:
            kept = connect()
            assert answer_to(kept, "GET", f"{start}/a", X_HTTP_Method_Override="PUT") == (
                200,
                "hello ",
            )
            for connection in (kept, connect()):
                status, text = answer_to(connection, target=f"{start}/b", **write)
                assert status == 403 and "Only GET and HEAD" in text
    assert answer_to(through_tls(world, secure), "GET", "/", Host="other.example")[0] == 403
    seen = [*secure.seen, *plain.seen]
    assert {(method, path) for method, path, _ in seen} == {("GET", "/a")}
    assert not any("X-HTTP-Method-Override" in headers for *_, headers in seen)

    # Any other host's TLS stays closed.
    assert answer_to(through_tls(world, other, tls[0]), "POST", "/", "x")[0] == 200
    with pytest.raises(ssl.SSLCertVerificationError):
        answer_to(through_tls(world, other), "GET", "/")


def test_a_large_download_arrives_whole_and_a_false_server_is_refused(world, web, tls):
    (world.root / "false").mkdir()
    true, false = web("127.0.0.1", tls=tls), web("127.0.0.1", tls=certificate(world.root / "false"))
    world.configure(network={"read_only": [true.rule, false.rule]})
    world.sg("up")
    connection = through_tls(world, true)
    connection.request("GET", f"/bytes/{5 * len(BLOCK)}")
    assert connection.getresponse().read() == BLOCK * 5
    status, text = answer_to(through_tls(world, false), "GET", "/")
    assert status == 502 and "certificate" in text and false.seen == []


def test_allow_read_only_cuts_a_connection_that_could_write(world, web, tls):
    site = web("127.0.0.1", tls=tls)
    world.sg("up")
    world.sg("allow", site.rule)
    raw = through_tls(world, site, tls[0])
    assert answer_to(raw, "POST", "/", "x")[0] == 200
    world.sg("allow", site.rule, "--read-only")
    with pytest.raises(OSError):
        answer_to(raw, "POST", "/", "x")
    assert [answer_to(through_tls(world, site), method, "/")[0] for method in ("GET", "PUT")] == [
        200,
        403,
    ]
    assert "allow read-only" in world.sg("net", "rules").stdout
    world.sg("allow", site.rule)
    assert answer_to(through_tls(world, site, tls[0]), "PUT", "/")[0] == 200


def test_a_changed_project_file_stays_read_only_and_allows_nothing(world):
    world.configure(network={"allow": ["docs.example.com"]})
    world.write({".sandgate.yaml": "network: {read_only: ['*.example.com']}"})
    world.sg("trust", "--yes")
    world.sg("init")
    world.write({".sandgate.yaml": "instructions: changed"})
    policy = rules.gather(world.workspace(), load(world.home, world.repo), (), ()).policy
    assert policy.read_only_rule("docs.example.com", 443, 0)
    assert not policy.check_name("other.example.com", 443, 0).allowed


@pytest.mark.parametrize("presets", [["agent"], ["open"]])
def test_a_brokered_providers_host_needs_a_rule_that_names_it(world, presets):
    def is_allowed(host="api.anthropic.com", **settings):
        world.configure(**settings)
        hosts = [Rule("api.anthropic.com"), Rule("claude.ai")]
        policy = rules.gather(world.workspace(), load(world.home, None), hosts, ()).policy
        return policy.check_name(host, 443, 0).allowed

    world.sg("init")
    assert is_allowed(network={"presets": presets})
    assert not is_allowed(secrets={"anthropic": {"from_env": "KEY"}}) and is_allowed("claude.ai")
    assert not is_allowed(network={"allow": ["*.anthropic.com"]})
    assert is_allowed(network={"allow": ["api.anthropic.com"]})


def test_a_key_goes_to_its_hosts_over_tls_alone_and_is_read_again_when_old(world, web, tls):
    secure, plain, file = web("127.0.0.1", tls=tls), web("127.0.0.1"), world.root / "key"
    file.write_text("first-key")
    hosts = [secure.rule, plain.rule]
    world.configure(
        secrets={"corp": {"from_command": f"cat {file}", "hosts": hosts, "refresh": "1s"}}
    )
    assert "first-key" not in world.agent("env")

    def key_sent(connection, method="GET", body=None):
        assert answer_to(connection, method, "/", body, Authorization="inside")[0] == 200
        return secure.seen[-1][2].get_all("Authorization")

    kept = through_tls(world, secure)
    assert key_sent(kept) == key_sent(kept, "PUT", "body") == ["Bearer first-key"]
    assert answer_to(through_tls(world, secure), "TRACE", "/")[0] == 403
    assert answer_to(to_proxy(world), "GET", plain.url)[0] == 200
    assert "Authorization" not in plain.seen[0][2]

    file.write_text("second-key")
    kept = through_tls(world, secure)
    eventually(lambda: key_sent(kept) == ["Bearer second-key"])
    world.sg("secret", "revoke", "corp")
    for connection in (kept, through_tls(world, secure)):
        with pytest.raises(OSError):
            key_sent(connection)


def test_read_only_holds_at_the_broker_and_through_a_forward_but_open_is_not_about_those(
    world, web
):
    site = web("127.0.0.1")
    key = {"from_command": "echo made-up", "upstream": site.url}
    world.configure(
        secrets={"corp": key}, network={"read_only": ["open"], "forward": [f"4000:{site.rule}"]}
    )

    def statuses(method, **headers):
        world.sh("true")
        forward = http.client.HTTPConnection("127.0.0.1", world.port(4000))
        ways = ((to_broker(world), "/corp/a"), (forward, "/a"))
        return [answer_to(way, method, path, **headers)[0] for way, path in ways]

    world.sg("up")
    assert statuses("PUT") == [200, 200]
    world.configure(network={"read_only": [site.rule]})
    assert statuses("PUT") == [403, 403] and statuses("GET") == [200, 200]
    assert statuses("GET", Host="other.example") == [200, 403]
