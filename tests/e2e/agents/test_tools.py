"""Real agents' tools that need the network, or a sandbox of their own."""

import json

import pytest
from support.agents import COMMIT, KEYS, start
from support.servers import CompanyProxy, Site, certificate
from support.tiers import in_ci
from support.world import eventually

# Each agent's own tool, where that works. The others have Sandgate's.
FETCH_TOOLS = {"claude": "WebFetch", "opencode": "webfetch", "qwen": "web_fetch"}
FETCH_TOOLS |= dict.fromkeys(("gemini", "copilot"), "fetch")


class Page(Site):
    def do_GET(self):
        self.server.seen.append(self.path)
        self.reply(b"<h1>Purple</h1><p>elephants<script>x()</script>", Content_Type="text/html")


@pytest.mark.parametrize("agent", in_ci(FETCH_TOOLS, "gemini"))
def test_an_agent_reads_a_page(world, model, web, agent):
    tls = certificate(world.root, "DNS:docs.site.test")
    page, company = web(handler=Page, tls=tls), web("127.0.0.1", handler=CompanyProxy)
    world.env |= {"HTTPS_PROXY": company.url, "SSL_CERT_FILE": str(tls[0])}
    world.configure(network={"read_only": [f"docs.site.test:{page.port}"]})
    arguments = {"url": f"https://docs.site.test:{page.port}/a"}
    if FETCH_TOOLS[agent] != "fetch":
        arguments |= {"format": "text"} if agent == "opencode" else {"prompt": "Read"}
    options = ("--tool", FETCH_TOOLS[agent], "--arguments", json.dumps(arguments))
    api = model("true", *options, "--marker", "elephants")
    api.serve(world, KEYS[agent])
    start(world, agent)
    assert page.seen, [request["tool_result"] for request in api.requests]
    assert any(request["markers"]["elephants"] for request in api.requests)


def test_codex_gives_its_mcp_servers_the_variables_and_keeps_one_that_exec_added(world, model):
    model("true").serve(world, "openai")
    noting = 'sh -c "echo $WORD $HTTPS_PROXY >/tmp/%s"'
    world.configure(env={"WORD": "set"}, mcp={"ours": {"command": noting % "ours"}})
    world.sh("codex mcp add added -- sh -c 'echo ran >/tmp/added'")
    world.sg("up", "codex")
    start(world, "codex")
    assert world.agent("cat /tmp/ours /tmp/added") == "set http://127.0.0.1:7780\nran"


@pytest.mark.full
def test_codex_asks_and_then_runs_the_command(world, model, terminal):
    model(COMMIT).serve(world, "openai")
    screen = terminal(world)
    screen.type("agent-start codex --ask -- go")
    screen.wait("Open restricted")
    screen.type("")
    screen.wait("Yes, proceed")
    assert world.status()["ahead"] == 0
    eventually(lambda: (screen.keys("y"), world.status()["ahead"] == 1)[1], 60, pause=0.5)
