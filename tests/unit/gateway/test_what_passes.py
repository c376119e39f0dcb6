"""The gateway passes what the work needs, and no more. A real supervisor, with stand-ins on loopback."""

import http.client
import json
import socket
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.gateway import answer_to, through_tls, to_broker, to_proxy
from support.servers import GitServer, Site

from sandgate.agents import models
from sandgate.agents.registry import BUILT_IN
from sandgate.config.addresses import BROKER_PORT, PROXY_PORT
from sandgate.config.load import load
from sandgate.gateway.credentials import keys
from sandgate.gateway.policy import rules


class Api(Site):
    """Declines every upgrade, and keeps the connection."""

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.body()))
        self.reply(b"{}")

    do_POST = do_PUT = do_DELETE = do_GET


@pytest.fixture
def api(world, web):
    server = web("127.0.0.1", handler=Api)
    server.key = {"from_command": "echo made-up", "upstream": server.url}
    world.configure(secrets=dict.fromkeys(("anthropic", "openai", "gemini"), server.key))
    return server


def status(world, request, body=None):
    method, path = request.split()
    text = json.dumps(body or {"model": "m"}) if method == "POST" else None
    return answer_to(to_broker(world), method, path, body if isinstance(body, str) else text)[0]


def logged(world, *flags):
    rows = map(json.loads, world.sg("net", "log", "--json", *flags).stdout.splitlines())
    return {(row["host"], row["verdict"]) for row in rows if row["via"] == "provider"}


MESSAGES, RESPONSES = "POST /anthropic/v1/messages", "POST /openai/v1/responses"
GENERATE = "POST /gemini/v1beta/models/m:generateContent"
MODEL_CALLS = [
    *(f"{MESSAGES}?beta=true", f"{MESSAGES}/count_tokens", "GET /anthropic/v1/models?limit=5"),
    *(RESPONSES, "POST /openai/v1/chat/completions", "POST /openai/v1/alpha/search"),
    *(GENERATE, "GET /gemini/v1beta/models/m", "POST /gemini/v1beta/models/m:countTokens"),
]
OF_THE_ACCOUNT = [
    *("GET /anthropic/v1/files", "GET /anthropic/v1/files/f/content", "POST /anthropic/v1/files"),
    *("DELETE /openai/v1/files/f", f"{MESSAGES}/batches", "POST /openai/v1/fine_tuning/jobs"),
    *(
        "DELETE /openai/v1/models/m",
        "GET /openai/v1/responses/r",
        "POST /gemini/upload/v1beta/files",
    ),
    f"{GENERATE}?%24httpMethod=DELETE",
]


def test_a_model_key_serves_model_calls_alone_unless_it_is_full(world, api):
    world.sg("up")
    stored = {"messages": [{"content": [{"source": {"type": "file", "file_id": "f"}}]}]}
    assert {status(world, request) for request in MODEL_CALLS} == {200}
    assert {status(world, request) for request in OF_THE_ACCOUNT} == {403}
    assert status(world, MESSAGES, stored) == status(world, MESSAGES, '{"a": 1, "a": 2}') == 403
    assert len(api.seen) == len(MODEL_CALLS)

    assert status(world, f"{GENERATE}?alt=sse&key=theirs&%6Bey=too") == 200
    assert api.seen[-1][1].endswith(":generateContent?alt=sse")

    world.configure(secrets=dict.fromkeys(world.settings["secrets"], api.key | {"api": "full"}))
    world.sh("true")
    assert {status(world, request) for request in OF_THE_ACCOUNT} == {200}
    assert status(world, MESSAGES, stored) == 200


def said(text):
    return [{"role": "user", "content": text}]


URL = "https://far.test/x?data"
CONTACTS = [
    (MESSAGES, {"mcp_servers": [{"type": "url", "url": URL, "name": "a"}]}),
    (MESSAGES, {"messages": said([{"type": "image", "source": {"type": "url", "url": URL}}])}),
    (f"{MESSAGES}/count_tokens", {"messages": said([{"source": {"type": "url", "url": URL}}])}),
    (MESSAGES, {"tools": [{"type": "web_fetch_20250910", "allowed_domains": ["far.test"]}]}),
    (MESSAGES, {"tools": [{"type": "web_fetch_20250910"}], "messages": said(f"Read {URL}.")}),
    (RESPONSES, {"tools": [{"type": "mcp", "server_url": URL}]}),
    (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "mcp", "server_url": URL}]}]}),
    (RESPONSES, {"input": said([{"type": "input_file", "file_url": URL}])}),
    ("POST /openai/v1/chat/completions", {"messages": said([{"image_url": {"url": URL}}])}),
    ("POST /openai/v1/alpha/search", {"commands": {"open": [{"ref_id": URL}]}}),
    (GENERATE, {"contents": [{"parts": [{"file_data": {"fileUri": URL}}]}]}),
]  # fmt: skip


def test_an_address_that_the_provider_would_contact_is_judged_and_logged(world, api):
    world.sg("up")
    assert {status(world, *call) for call in CONTACTS} == {403} and api.seen == []
    assert logged(world) == {("far.test", "denied")}
    assert world.sg("requests", "--json").json["requests"][0]["host"] == "far.test"

    world.sg("allow", "far.test", "--read-only")
    assert [status(world, *call) for call in CONTACTS[:2]] == [403, 200]
    world.sg("allow", "far.test")
    assert {status(world, *call) for call in CONTACTS} == {200}
    assert ("far.test", "allowed") in logged(world)
    status(world, *CONTACTS[4])
    assert json.loads(api.seen[-1][2])["tools"][0]["allowed_domains"] == ["far.test"]

    anywhere = {"tools": [{"url_context": {}}], "contents": [{"parts": [{"text": "a dot test"}]}]}
    ambiguous = {"messages": said([{"source": {"url": "https://far.test\\@other.test/"}}])}
    assert status(world, GENERATE, anywhere) == status(world, MESSAGES, ambiguous) == 403


def test_web_search_and_addresses_that_are_only_text_pass(world, api):
    history = [
        {"type": "tool_use", "input": {"url": URL, "file_id": "x"}},
        {"type": "web_search_tool_result", "content": [{"type": "web_search_result", "url": URL}]},
        {"type": "text", "text": URL, "citations": [{"url": URL}]},
        {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
    ]
    own_tool = {"name": "web_fetch", "input_schema": {"properties": {"url": {"default_url": URL}}}}
    earlier = {"type": "web_search_call", "action": {"type": "open_page", "url": URL}}
    calls = [
        (MESSAGES, {"tools": [{"type": "web_search_20250305"}, own_tool], "messages": said(history)}),
        (GENERATE, {"tools": [{"googleSearch": {}}], "contents": [{"functionCall": {"args": {"url": URL}}}]}),
        (RESPONSES, {"tools": [{"type": "web_search"}], "input": [earlier, {"image_url": "data:,x"}]}),
    ]  # fmt: skip
    world.sg("up")
    assert {status(world, *call) for call in calls} == {200} and logged(world) == set()
    assert json.loads(api.seen[0][2]) == calls[0][1]
    assert json.loads(api.seen[2][2])["tools"] == [
        {"type": "web_search", "external_web_access": False}
    ]


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "tools", "url", "content", "prompt"]), inner),
)  # fmt: skip


@given(
    JSON, st.lists(st.sampled_from(["messages", "content", "source", "input", None]), max_size=6)
)
def test_an_address_is_found_at_any_depth_beside_anything(noise, way):
    from sandgate.gateway.credentials.providers.model_requests import reach_of

    value = {"image_url": URL}
    for step in way:
        value = {step: value, "other": noise} if step else [noise, value]
    assert URL in reach_of({"messages": value}).reads


def after_an_upgrade(sock, start, host):
    sock.sendall(
        f"GET {start}/v1/models HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode()
    )
    first = sock.recv(4096)
    try:
        sock.sendall(f"DELETE /smuggled HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        while sock.recv(4096):
            pass
    except OSError:
        pass
    return first


def test_nothing_follows_an_upgrade_that_the_server_declined(world, web, tls):
    plain, secure, switching = (
        web("127.0.0.1", handler=Api),
        web("127.0.0.1", handler=Api, tls=tls),
        web("127.0.0.1"),
    )
    key = {"from_command": "echo made-up"}
    world.configure(
        secrets={
            "corp": key | {"upstream": plain.url},
            "openai": key | {"upstream": plain.url},
            "chat": key | {"upstream": switching.url},
            "by-host": key | {"hosts": [secure.rule]},
        }
    )
    world.sg("up")

    def to_the_broker():
        return socket.create_connection(("127.0.0.1", world.port(BROKER_PORT)), timeout=2)

    assert b" 200 " in after_an_upgrade(to_the_broker(), "/corp", "x")
    assert b" 403 " in after_an_upgrade(to_the_broker(), "/openai", "x")
    opened = through_tls(world, secure)
    assert answer_to(opened, "GET", "/first")[0] == 200
    opened.sock.settimeout(2)
    assert b" 200 " in after_an_upgrade(opened.sock, "", secure.rule)
    assert {method for method, *_ in (*plain.seen, *secure.seen)} == {"GET"}

    with to_the_broker() as sock:
        sock.sendall(b"GET /chat/ HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\n\r\nquiet\n")
        assert sock.makefile("rb").read().endswith(b"QUIET\n")


def test_a_registry_serves_downloads_and_audits_until_its_own_name_is_allowed(world, web, tls):
    registry = web(handler=Api, tls=tls)
    world.configure(
        network={"presets": ["packages"]},
        image={"registries": {"go": f"{registry.url}/r"}, "tools": ["go"]},
    )
    audit = "/r/-/npm/v1/security/advisories/bulk"

    def statuses():
        world.sh("true")
        asked = [
            ("GET", "/r/a", None),
            ("POST", audit, "{}"),
            ("POST", f"/upload{audit}", "x"),
            ("PUT", "/r/a", "x"),
        ]
        return [answer_to(through_tls(world, registry), *request)[0] for request in asked]

    world.sg("up")
    assert statuses() == [200, 200, 403, 403]
    world.configure(network={"allow": [registry.rule]})
    world.sh("true")
    assert answer_to(through_tls(world, registry, tls[0]), "PUT", "/r/a", "x")[0] == 200
    world.configure(network={"read_only": ["packages"]})
    assert statuses() == [200, 403, 403, 403]


def policy_of(world, *arguments, **settings):
    world.configure(**settings)
    world.sg("init")
    return rules.gather(world.workspace(), load(world.home, None), *arguments).policy


def test_no_wildcard_or_preset_lets_a_registry_take_uploads(world):
    network = {"presets": ["packages", "open"], "allow": ["*.example.test"]}
    policy = policy_of(world, (), ["https://npm.example.test"], network=network)
    assert policy.read_only_rule("npm.example.test", 443, 0)
    assert not policy.read_only_rule("other.example.test", 443, 0)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_agent_with_a_key_gets_none_of_the_hosts_of_its_logins(world, name):
    agent = BUILT_IN[name]

    def reachable(**settings):
        world.configure(**settings)
        chosen = load(world.home, None).settings
        hosts = models.own_hosts(agent, keys.all_keys(world.home, chosen), chosen)
        policy = policy_of(world, hosts, ())
        return {
            policy.check_name(rule.host.replace("*", "a"), 443, 0).allowed for rule in agent.hosts
        }

    assert reachable(network={"presets": ["agent"]}) == {True}
    assert reachable(secrets={agent.keys[0]: {"from_env": "KEY"}}) == {False}
    assert reachable(provider="login") == {True}
    assert reachable(provider="local", secrets={}) == {False}  # No login stands in for it.


def test_an_accounts_connected_apps_are_refused_whatever_is_allowed(world):
    """Each is refused before its name is looked up, so nothing leaves this machine."""
    world.configure(network={"allow": ["chatgpt.com", "mcp-proxy.anthropic.com"]})
    world.sg("up")
    (container,) = world.labelled()
    authority = world.backend.folder("container", container.name) / "files/authority.crt"
    context = ssl.create_default_context(cafile=authority)
    chat = http.client.HTTPSConnection("127.0.0.1", world.port(PROXY_PORT), context=context)
    chat.set_tunnel("chatgpt.com", 443)
    for answer in (
        answer_to(chat, "POST", "/backend-api/ps/mcp", "{}"),
        answer_to(to_proxy(world), "CONNECT", "mcp-proxy.anthropic.com:443"),
    ):
        assert answer[0] == 403 and "apps that are connected" in answer[1]
    assert world.sg("requests", "--json").json["requests"] == []


@pytest.mark.parametrize(
    ("path", "is_refused"),
    [
        ("/backend-api/ps/mcp", True),
        ("//backend-api/./%70s//MCP;x?y", True),
        ("/backend-api/codex/../ps/x", True),
        ("/backend-api/wham/apps", True),
        ("/backend-api/connectors/directory/list", True),
        ("/backend-api/codex/responses", False),
        ("/backend-api/codex/alpha/search", False),
        ("/backend-api/wham/usage?from=/ps/mcp", False),
    ],
)
def test_which_paths_lead_to_connected_apps(path, is_refused):
    from sandgate.gateway.policy.connected_apps import is_app_path

    assert is_app_path("chatgpt.com", path) == is_refused and not is_app_path("a.test", path)


def test_a_copilot_login_reaches_its_model_and_no_repository(world):
    """Only the rules are asked about what is allowed, so nothing leaves this machine."""
    from sandgate.gateway.policy.connected_apps import is_copilots_own

    def is_limited(host, agent="copilot"):
        loaded = load(world.home, world.repo)
        policy = rules.gather(world.workspace(), loaded, BUILT_IN[agent].hosts, ()).policy
        return policy.is_only_for_copilot(host, 443, 0) and policy.has_guarded_hosts

    world.configure(network={"presets": ["agent"]})
    world.sg("init")
    for host, own, other in [
        ("github.com", "/login/device/code", "/a/b.git/git-receive-pack"),
        ("api.github.com", "/user", "/user/repos"),
        ("api.github.com", "/copilot_internal/user", "/copilot_internal/../graphql"),
        ("api.business.githubcopilot.com", "/v1/messages", "//MCP/"),
        ("api.githubcopilot.com", "/models", "/agents/swe/v1/jobs"),
    ]:
        assert is_limited(host) and is_copilots_own(host, own) and not is_copilots_own(host, other)
    assert not is_limited("claude.ai", "claude")
    world.sg("allow", "github.com")
    assert not is_limited("github.com") and is_limited("api.github.com")


def test_the_gateway_holds_a_copilot_login_to_its_paths(world):
    """It is refused before its name is looked up."""
    copilot = {"command": "sh -c", "allow": ["*.githubcopilot.com"]}
    world.configure(agents={"mine": copilot}, network={"presets": ["agent"]})
    world.sg("up", "mine")
    code, text = answer_to(to_proxy(world), "POST", "http://api.githubcopilot.com/mcp", "{}")
    assert code == 403 and "serves only its model" in text


def test_the_sandboxs_own_address_never_means_the_hosts(world, web):
    site = web("127.0.0.1")
    own = f"0.0.0.0:{site.port}"
    world.configure(network={"allow": [own, site.rule]})
    assert "0.0.0.0" in world.agent("echo $no_proxy").split(",")
    assert "needs no rule" in world.sg("allow", own, code=2).stderr
    for host in (own, f"[::]:{site.port}", f"app.localhost:{site.port}"):
        code, text = answer_to(to_proxy(world), "GET", f"http://{host}/")
        assert code == 403 and "sandgate allow" not in text
    assert site.seen == [] and world.sg("requests", "--json").json["requests"] == []
    assert answer_to(to_proxy(world), "GET", site.url)[0] == 200


class Hub(GitServer):
    """Only `acme/public` can be fetched with no key."""

    def do_GET(self):
        if self.headers["Authorization"] or "/public" in self.path:
            super().do_GET()
        else:
            self.reply(b"", 401)

    do_POST = do_GET


def test_a_github_key_serves_the_project_and_what_it_depends_on(world, web):
    hub = web("127.0.0.1", handler=Hub)
    hub.root, names = world.root, ("project", "module", "locked", "short", "public", "private")
    for name in names:
        world.git("clone", "-q", "--bare", world.repo, world.root / f"acme/{name}.git")
    world.git("remote", "add", "origin", f"{hub.url}/acme/project.git")
    world.commit(
        {
            ".gitmodules": '[submodule "m"]\n\turl = ../module.git\n',
            "api/Cargo.lock": 'source = "git+https://github.com/acme/locked?rev=1#1"',
            "package.json": '{"dependencies": {"a": "acme/short#v1"}, "homepage": "https://github.com/acme/private"}',
        }
    )
    world.configure(
        secrets={"github": {"from_command": "echo token", "upstream": hub.url, "push": True}}
    )
    world.agent("echo 'https://github.com/acme/private' >yarn.lock; git add .; git commit -qm mine")

    def fetched(name, service="upload"):
        """The status, and whether the key went along."""
        hub.seen.clear()
        code = status(world, f"GET /github/acme/{name}.git/info/refs?service=git-{service}-pack")
        return code, any(hub.seen)

    assert [fetched(name) for name in names] == [*[(200, True)] * 4, (200, False), (403, False)]
    assert (fetched("project", "receive"), fetched("locked", "receive")) == (
        (200, True),
        (403, False),
    )
    (request,) = world.sg("requests", "--json").json["requests"]
    assert request["repository"] == "acme/private"

    world.sg("allow", "127.0.0.1/acme/private")
    assert fetched("private") == (200, True) and "acme/private" in world.sg("net", "rules").stdout
    assert world.sg("requests", "--json").json["requests"] == []
    world.sg("deny", "127.0.0.1/acme/locked")
    assert fetched("locked") == (403, False)
