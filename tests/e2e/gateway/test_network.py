"""The gateway, with real clients inside and loopback servers outside."""

import hashlib
import json
import urllib.request

import psutil
from support.machine import ROOT
from support.servers import (
    BLOCK,
    CompanyProxy,
    Counter,
    GitServer,
    Site,
    certificate,
    free_port,
    listening,
)
from support.sshd import Sshd
from support.world import eventually

STATUS = "curl -so /dev/null -w '%{http_code}' "


def log(world, *flags):
    return [json.loads(row) for row in world.sg("net", "log", "--json", *flags).stdout.splitlines()]


class Files(Site):
    def do_GET(self):
        file = self.server.root / self.path.partition("?")[0].lstrip("/")
        self.reply(file.read_bytes()) if file.is_file() else self.reply(b"", 404)


def test_common_clients_work_and_a_denied_host_fails_at_once(world, web):
    tls = certificate(world.root)
    plain, secure, closed, files = web(), web(tls=tls), web(tls=tls), web(handler=Files, tls=tls)
    files.root = world.repo
    world.git("update-server-info")
    world.commit({"ca.pem": tls[0].read_text()})
    world.git("update-server-info")
    trust = dict.fromkeys(
        ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE"), "ca.pem"
    )
    world.configure(env=trust, network={"allow": [plain.rule, secure.rule, files.rule]})
    clients = (
        "curl -fsS URL",
        "curl -fsS --socks5-hostname 127.0.0.1:7780 URL",
        "node -e 'fetch(\"URL\").then(r => r.text()).then(console.log)'",
        "python3 -c 'import urllib.request as u; print(u.urlopen(\"URL\").read())'",
        "python3 -c 'from pip._vendor import requests; print(requests.get(\"URL\").text)'",
    )
    for client in clients:
        for site in (plain, secure):
            assert "hello" in world.agent(client.replace("URL", site.url))
        world.agent(f"! {client.replace('URL', closed.url)}")
    assert world.head() in world.agent(f"GIT_SSL_CAINFO=$PWD/ca.pem git ls-remote {files.url}/.git")
    world.agent(f"curl -m 1 {closed.url}", code=56)  # Refused, where a time-out would be 28.
    assert "hello" in world.agent(f"curl -m 5 --noproxy '*' {plain.url}")
    world.agent(f"curl -m 1 --noproxy '*' {closed.url}", code=7)
    assert "-Dhttps.proxyPort=7780" in world.agent("echo $JAVA_TOOL_OPTIONS")
    assert closed.seen == []


def test_git_over_ssh(world, closing, as_root):
    server = closing(Sshd(world.root, "127.0.0.2"))
    world.commit({"key": server.key.read_text()})
    command = f"chmod 600 key; GIT_SSH_COMMAND='ssh -i key' git ls-remote ssh://root@127.0.0.2:{server.port}{world.repo} 2>&1"
    assert f"sandgate allow 127.0.0.2:{server.port}" in world.agent(command, code=128)
    world.sg("allow", f"127.0.0.2:{server.port}")
    assert world.head() in world.agent(command)


def test_allow_and_deny_act_at_once_and_are_recorded(world, web):
    site = web()
    assert f"sandgate allow {site.rule}" in world.agent(f"curl -s {site.url}")
    world.sg("allow", site.rule, "--reason", "docs")
    assert world.agent(f"curl -s {site.url}/private-path") == "hello"
    (rule,) = world.sg("net", "rules", "--json").json["rules"]
    assert (
        (rule["source"], rule["why"], rule["until"]) == ("workspace", "docs", None)
        and rule["who"]
        and rule["when"]
    )
    stream = world.spawn("sandgate", "exec", "--", "curl", "-sN", f"{site.url}/drip")
    assert stream.stdout.readline() == "drip\n"
    world.sg("deny", "127.0.0.2", "--global")
    assert stream.wait(10) != 0
    assert "deny beats allow" in world.sg("allow", site.rule).stderr
    world.sg("deny", "127.0.0.2", "--global", "--remove")
    world.sg("allow", site.rule, "--for", "3s")
    assert world.agent(STATUS + site.url) == "200"
    eventually(lambda: world.agent(STATUS + site.url) == "403")
    dead = f"127.0.0.2:{free_port()}"
    world.configure(network={"allow": [dead, dead, "dead.invalid"]})
    eventually(lambda: world.agent(STATUS + dead) == "502")
    world.sg("stop")
    events = log(world)
    assert {event["verdict"] for event in events} >= {"allowed", "denied", "failed"}
    assert any(
        event["sent"] and event["received"] for event in events
    ) and "private-path" not in str(events)
    assert {event["verdict"] for event in log(world, "--denied")} == {"denied"}
    follower = world.spawn("sandgate", "net", "log", "--follow", "--denied")
    world.agent("curl -s sub.late.invalid")
    assert any("sub.late.invalid:80" in line for line in follower.stdout)


def test_bodies_upgrades_and_kept_connections(world, web):
    one, two, closed = web(), web(), web()
    world.configure(network={"allow": [one.rule, two.rule]})
    digest = hashlib.sha256(bytes(3_000_000)).hexdigest()
    for how in ("--data-binary @-", "-T -"):
        assert (
            world.agent(f"head -c 3000000 /dev/zero | curl -s {how} {one.url}") == f"hello {digest}"
        )
    said = world.agent(f"curl -s -H 'Host: other' {one.url} {one.url} {two.url} {closed.url}")
    assert said.startswith("hello hello hello Sandgate refused") and closed.seen == []
    assert one.seen[-1][2]["Host"] == one.rule
    upgrade = f"GET {one.url}/ HTTP/1.1\\r\\nHost: x\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\nframe\\n"
    assert world.agent(f"printf '{upgrade}' | nc -N 127.0.0.1 7780").endswith("FRAME")
    assert " 431 " in world.agent(
        "(printf 'GET / HTTP/1.1\\r\\nX: '; head -c 200000 /dev/zero | tr '\\0' a) | nc -N 127.0.0.1 7780"
    )


def test_only_the_forwarded_port_of_the_host_is_reachable(world, web):
    forwarded, other, api = web("127.0.0.1", handler=Counter), web("127.0.0.1"), web()
    world.env["KEY"] = "k"
    world.configure(
        secrets={"api": {"from_env": "KEY", "upstream": api.url}},
        network={"forward": [forwarded.port], "allow": [f"localhost:{other.port}"]},
    )
    for _restart in range(2):
        assert (
            world.sh(f"printf abc | nc -N localhost {forwarded.port}").stdout == "banner\ngot 3\n"
        )
    world.configure(network={"presets": ["open"]})
    for host in ("localhost", "127.0.0.1", "[::ffff:127.0.0.1]"):
        for route in (
            "",
            "-x 127.0.0.1:7780",
            "-p -x 127.0.0.1:7780",
            "--socks5-hostname 127.0.0.1:7780",
        ):
            world.agent(f"! no_proxy= NO_PROXY= curl -fsg {route} http://{host}:{other.port}")
    for trick in (
        f"--request-target {other.url}/",
        f"-H 'Host: {other.rule}'",
        f"--request-target /api//{other.rule}",
        f"--request-target /api/@{other.rule}",
    ):
        world.agent(f"curl -s {trick} $API_BASE_URL/")
    assert other.seen == [] and api.seen
    world.sg("net", "forward", f"8000:{other.port}")
    assert world.agent("curl -s localhost:8000") == "hello"
    other.close()
    # The connection is reset at once. curl's code says how far it had got by then.
    assert world.agent("curl -sm 2 localhost:8000 || echo $?") in ("7", "55", "56")
    world.sg("net", "forward", "8000", "--remove")
    world.agent("curl localhost:8000", code=7)


def test_published_ports(world):
    port = free_port()
    world.configure(network={"publish": [port]})
    world.agent(
        f"setsid python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 & timeout 20 sh -c 'until nc -z localhost {port}; do sleep 0.1; done'"
    )
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/README").read() == b"one\n"
    assert not listening(port, "127.0.0.2")
    second = world.sg("up", "-w", "second", "--json").json["published"][str(port)]
    assert second != port and listening(second)
    assert f"port {port}" in world.sg("net", "publish", f"{port}:9000", code=1).stderr
    world.configure(network={"publish": [f"{second}:9000"]})
    assert f"port {second}" in world.sg("up", "-w", "third", code=1).stderr
    assert len(world.labelled()) == 2


def test_a_key_goes_only_to_its_upstream(world, web):
    tls = certificate(world.root)
    api, elsewhere = web(tls=tls), web()
    key = {"from_command": ["echo", "real-key"], "upstream": f"{api.url}/v2", "header": "X-Token"}
    world.configure(secrets={"api": key}, network={"allow": [elsewhere.rule]})
    assert world.sh(STATUS + "$API_BASE_URL/x").stdout == "502" and api.seen == []
    world.env["SSL_CERT_FILE"] = str(tls[0])
    world.agent('curl -fs -H "X-Token: $API_API_KEY" $API_BASE_URL/x?q=1')
    assert (api.seen[0][1], api.seen[0][2].get_all("X-Token")) == ("/v2/x?q=1", ["real-key"])
    assert world.agent(STATUS + "--path-as-is $API_BASE_URL/%2e%2e/admin") == "400"
    world.configure(secrets={"api": key | {"upstream": api.url}})
    world.sh(f"curl -fsL $API_BASE_URL/redirect/{elsewhere.url}/")
    assert "real-key" not in str(elsewhere.seen[0][2]) + str(log(world))


def test_a_revoked_key_stops_mid_stream_and_stays_stopped(world, web):
    api = web()
    world.env["KEY"] = "k"
    world.sg("secret", "add", "api", "--from-env", "KEY", "--upstream", api.url)
    stream = world.spawn("sandgate", "exec", "--", "sh", "-c", "curl -sN $API_BASE_URL/drip")
    assert stream.stdout.readline() == "drip\n"
    world.sg("secret", "revoke", "api")
    assert stream.wait(10) != 0
    world.sg("recreate")
    assert world.agent(STATUS + "$API_BASE_URL/") == "403" and len(api.seen) == 1
    world.sg("secret", "add", "api", env={"KEY": "new"})
    assert world.agent(STATUS + "$API_BASE_URL/") == "200"
    assert api.seen[1][2]["Authorization"] == "Bearer new"
    world.sg("secret", "revoke", "typo", code=1)


def test_the_keyring_holds_an_added_key(world, web):
    api = web()
    assert (
        "keyring cannot be used"
        in world.sg(
            "secret",
            "add",
            "openai",
            stdin="k\n",
            env={"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"},
            code=1,
        ).stderr
    )
    world.env |= {
        "PYTHON_KEYRING_BACKEND": "support.keyring_file.File",
        "PYTHONPATH": str(ROOT / "tests"),
    }
    world.sg("secret", "add", "api", "--upstream", api.url, stdin="from-the-ring\n")
    world.sh("curl -fs $API_BASE_URL/")
    assert api.seen[0][2]["Authorization"] == "Bearer from-the-ring"
    world.run("grep", "-r", "from-the-ring", world.home.config, code=1)
    world.sg("secret", "rm", "api")
    world.run("grep", "-r", "from-the-ring", world.user_home, code=1)


def test_github_fetches_and_pushes_only_if_set(world, web):
    hub = web(handler=GitServer)
    hub.root = world.root
    world.git("clone", "-q", "--bare", world.repo, world.root / "owner/repo.git")
    world.git("remote", "add", "origin", f"{hub.url}/owner/repo.git")
    token = {"from_command": "echo token", "upstream": hub.url}
    world.configure(secrets={"github": token})
    world.sh(
        "git clone -q https://github.com/owner/repo.git /tmp/r; ! git -C /tmp/r push origin HEAD:new"
    )
    assert set(hub.seen) == {"Basic eC1hY2Nlc3MtdG9rZW46dG9rZW4="}
    world.configure(secrets={"github": token | {"push": True}})
    world.sh("git push -q https://github.com/owner/repo.git HEAD:refs/heads/new")
    assert world.git("rev-parse", "new", cwd=world.root / "owner/repo.git") == world.head()


def test_a_company_proxy_comes_after_the_policy(world, web):
    company, site, closed = web("127.0.0.1", handler=CompanyProxy), web(), web()
    world.env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://me:pw@{company.rule}")
    world.configure(network={"allow": [site.rule]})
    world.sh(
        f"curl -fs {site.url}/a; curl -fsp {site.url}/b; ! (curl -fs {closed.url} || curl -fsp {closed.url} || env | grep me:pw)"
    )
    assert [(method, path) for method, path, _ in company.seen] == [
        ("GET", f"{site.url}/a"),
        ("CONNECT", site.rule),
    ]
    assert {headers["Proxy-Authorization"] for *_, headers in company.seen} == {"Basic bWU6cHc="}


def test_the_egress_limit(world, web):
    site = web()
    world.configure(limits={"egress": "1m"}, network={"allow": [site.rule]})
    script = f"curl -fso /dev/null {site.url}/bytes/5000000; head -c 5M /dev/zero | curl -fs -T - {site.url} && exit 1; curl -s {site.url}"
    done = world.sh(script)
    assert "egress limit" in done.stdout and "raise limits.egress" in done.stderr


MANY = """
import asyncio, hashlib, sys
async def get(size, go=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", 7780)
    writer.write(f"GET {sys.argv[1]}/bytes/{size} HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n".encode())
    await reader.readuntil(b"\\r\\n\\r\\n")
    await go
    digest = hashlib.md5()
    while size:
        digest.update(chunk := await reader.read(1 << 20) or sys.exit("cut short"))
        size -= len(chunk)
    writer.close()
    return digest.hexdigest()
async def main():
    all_open = asyncio.Barrier(499)
    small = asyncio.gather(*(get(1 << 20, all_open.wait()) for _ in range(499)))
    print(await get(1 << 30, small), *set(await small))
asyncio.run(main())
"""


def test_500_connections_and_a_stalled_gigabyte(world, web):
    site, whole = web(), hashlib.md5()
    world.configure(network={"allow": [site.rule]})
    world.run("sh", "-c", "ulimit -Sn 256; sandgate up")  # As on macOS.
    supervisor, peak = psutil.Process(world.supervisor()), 0
    load = world.spawn("sandgate", "exec", "--", "python3", "-c", MANY, site.url)
    for _ in range(1024):
        whole.update(BLOCK)
        peak = max(peak, supervisor.memory_info().rss)
    while load.poll() is None:
        peak = max(peak, supervisor.memory_info().rss)
        supervisor.cpu_percent(0.02)
    assert load.communicate()[0].split() == [whole.hexdigest(), hashlib.md5(BLOCK).hexdigest()]
    print(f"peak {peak / 1e6:.0f} MB")
    assert peak < 150e6


def test_a_declined_upgrade_opens_no_unchecked_path(world, web):
    site, closed = web(), web()
    world.configure(network={"allow": [site.rule]})
    assert world.agent(f"curl -s --http2 {site.url} {closed.url}").startswith(
        "hello Sandgate refused"
    )
    assert len(site.seen) == 1


def test_broken_settings_and_slow_keys_do_not_hold_up_a_revocation(world, web):
    api = web()
    key = {"from_command": "echo k", "upstream": api.url}
    world.configure(secrets={"one": key, "two": key})
    assert world.agent(STATUS + "$ONE_BASE_URL/") == "200"
    go = world.root / "go"
    slow = key | {
        "from_command": [
            "sh",
            "-c",
            f"cd {world.root}; until [ -e go ]; do sleep 0.1; done; echo k",
        ]
    }
    for name, extra in (("one", slow), ("two", {"from_env": "NO_UPSTREAM"})):
        world.configure(secrets={"one": key, "two": key, "other": extra})
        world.sg("secret", "revoke", name)
        assert world.agent(STATUS + f"${name.upper()}_BASE_URL/") == "403"
    go.touch()


def test_another_server_name_on_443_is_refused(world, web, as_root):
    site = web("127.0.0.44", 443, tls=certificate(world.root))
    world.configure(network={"allow": ["127.0.0.44"]})
    assert world.agent("curl -sk https://127.0.0.44") == "hello"
    world.agent("curl -sk --connect-to other.test:443:127.0.0.44:443 https://other.test", code=35)
    assert (
        len(site.seen) == 1
        and "server name is other.test" in world.sg("net", "log", "--denied").stdout
    )
