"""The real agents, against the scripted model."""

import json
import re
import sys
import urllib.error
import urllib.request

import pytest
from support.agents import COMMIT, KEYS, MODEL, PROMPTS, SEARCH, start
from support.servers import Model, free_port, listening
from support.tiers import in_ci
from support.world import eventually

from sandgate.agents.registry import BUILT_IN

MCP_STUB = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    open(sys.argv[1], "a").write(asked.get("method", "") + "\\n")
    answers = {
        "initialize": {"protocolVersion": asked.get("params", {}).get("protocolVersion"),
                       "capabilities": {"tools": {}}, "serverInfo": {"name": "stub", "version": "1"}},
        "tools/list": {"tools": [{"name": "probe", "inputSchema": {"type": "object"}}]},
    }
    if "id" in asked:
        known = asked["method"] in answers
        body = {"result": answers[asked["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}), flush=True)
"""
HTTP_MCP = """
import sys
from mcp.server import MCPServer
class Noting(MCPServer):
    async def list_tools(self):
        open(sys.argv[2], "w").close()
        return await super().list_tools()
server = Noting("host", log_level="CRITICAL")
server.tool(name="on_host")(lambda: "here")
server.run("streamable-http", port=int(sys.argv[1]))
"""


@pytest.mark.parametrize("agent", KEYS)
def test_a_commit_comes_back_and_the_key_never_enters(world, model, agent):
    markers = (
        "--marker",
        "Sandgate sandbox",
        "--marker",
        "Purple elephants",
        "--marker",
        "localhost:1434",
    )
    api = model(f"{COMMIT}; {SEARCH} >found.txt; echo done >>found.txt", *markers)
    api.serve(world, KEYS[agent])
    world.configure(instructions='Purple elephants "first".', network={"forward": [1434]})
    record = start(world, agent, "--json").json
    assert [commit["subject"] for commit in record["commits"]] == ["From the agent"]
    assert (
        record["uncommitted"] == ["found.txt"]
        and (world.clone / "found.txt").read_text() == "done\n"
    )
    assert (record["exit_code"], record["hosts_reached"]) == (0, [api.url.removeprefix("http://")])
    world.push()
    assert world.head() == record["commits"][0]["id"]
    assert {request["key"] for request in api.requests} == {Model.KEY}
    assert any(all(request["markers"].values()) for request in api.requests)


@pytest.mark.parametrize(
    ("agent", "key"),
    in_ci(
        [("copilot", "openai"), ("pi", "openai"), ("pi", "gemini"), ("qwen", "openai")],
        ("pi", "gemini"),
    ),
)
def test_an_agent_takes_another_providers_key(world, model, agent, key):
    api = model(COMMIT)
    api.serve(world, key)
    assert start(world, agent, "--json").json["commits"][0]["subject"] == "From the agent"
    assert {request["key"] for request in api.requests} == {Model.KEY}


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude", "codex"))
def test_the_screen_reaches_its_prompt_and_survives_a_resize(world, model, terminal, agent):
    model(COMMIT).serve(world, KEYS[agent])
    screen = terminal(world)
    screen.type(f"agent-start {agent} -- {' '.join(MODEL.get(agent, ()))}")
    assert not re.search(
        r"(?i)do you trust|yes, i accept|select.*(theme|login)", screen.wait(PROMPTS[agent])
    )
    screen.tmux("resize-window", "-x", 140, "-y", 40)
    screen.keys("-l", "héllo there" + " and on" * 14)
    screen.wait("héllo there")
    eventually(lambda: re.search(r"^.{101,}$", screen.screen, re.MULTILINE))
    # An agent takes an Enter that closely follows another key for a part of a paste.
    eventually(lambda: (screen.keys("Enter"), "MOCK_DONE" in screen.screen)[1], 60, pause=0.5)
    eventually(lambda: world.status()["ahead"] == 1, 60)
    world.sg("stop")
    assert "Refused" not in screen.wait("Commits")
    logged = world.sg("net", "log", "--denied", "--json").stdout.splitlines()
    assert len(logged) == len(BUILT_IN[agent].startup_calls)


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_mcp_servers_reach_the_agent(world, model, agent):
    port, listed = 47913 + list(KEYS).index(agent), world.root / "listed"
    outside = free_port()
    world.spawn(sys.executable, "-c", HTTP_MCP, str(outside), str(listed))
    eventually(lambda: listening(outside))
    world.commit({"stub.py": MCP_STUB})
    servers = {
        "inside": {"command": "python3 stub.py asked.txt"},
        "host": {"url": f"http://127.0.0.1:{port}/mcp"},
    }
    model("sleep 2").serve(world, KEYS[agent])
    world.sg("up", agent)  # They reach a sandbox that is already running.
    world.configure(mcp=servers, network={"forward": [f"{port}:{outside}"]})
    start(world, agent)
    assert "tools/list" in (world.clone / "asked.txt").read_text() and listed.exists()


@pytest.mark.parametrize(
    ("agent", "tool", "arguments", "sent"),
    [
        ("claude", "WebSearch", '{"query": "weather"}', "web_search_20"),
        ("gemini", "google_web_search", '{"query": "weather"}', "googleSearch"),
        pytest.param("codex", "none", "{}", '"web_search"', marks=pytest.mark.full),
    ],
)
def test_an_agents_web_search_reaches_its_provider(world, model, agent, tool, arguments, sent):
    api = model("true", "--tool", tool, "--arguments", arguments, "--marker", sent)
    api.serve(world, KEYS[agent])
    world.configure(env={"ENABLE_TOOL_SEARCH": "false"})  # Or Claude would first look the tool up.
    options = {"codex": ["-m", "gpt-5.4"]}.get(agent, MODEL.get(agent, ()))
    world.run("agent-start", agent, "-p", "go", "--", *options)
    assert any(request["markers"][sent] for request in api.requests)
    assert world.sg("net", "log", "--denied").stdout == ""


def test_codex_keeps_its_web_search_and_remote_compaction_with_a_key(world, model):
    api = model("true", "--marker", "web__run", "--marker", "compaction_trigger")
    api.serve(world, "openai")
    world.configure(limits={"tokens": 10_000})  # Compacting by itself, it would never finish.
    early = ("-c", "model_auto_compact_token_limit=500")
    world.run("agent-start", "codex", "-p", "go", "--", *early, code=None)
    assert all(
        any(r["markers"][m] for r in api.requests) for m in ("web__run", "compaction_trigger")
    )


@pytest.mark.full
def test_claudes_fast_mode_works_with_a_key_and_costs_double(world, model, terminal):
    api = model("true", "--marker", '"speed":"fast"')
    api.serve(world, "anthropic")
    screen = terminal(world)
    screen.type("agent-start claude --model claude-opus-5-5")
    screen.wait(PROMPTS["claude"])
    for text, answer in (("/fast on", "Fast mode ON"), ("go", "MOCK_DONE")):
        screen.keys("-l", text)
        eventually(lambda a=answer: (screen.keys("Enter"), a in screen.screen)[1], 30, pause=0.5)
    world.sg("stop")
    fast = sum(all(request["markers"].values()) for request in api.requests)
    usual = world.sg("usage", "--json").json["by_model"]["claude-opus-5-5"]
    calls = usual["output_tokens"] // 50
    assert fast and usual["usd"] == pytest.approx(
        (calls + fast) * (700 * 4 + 300 * 0.2 + 50 * 20) / 1e6
    )


@pytest.mark.full
def test_copilots_login_asks_for_a_device_code_even_on_a_terminal(world, terminal):
    screen = terminal(world)
    screen.type("sandgate login copilot")
    assert "https://github.com/login/device/" in screen.wait("Login failed")


def test_codex_cannot_turn_an_accounts_apps_on(world):
    listed = world.sh("codex features list; codex -c features.apps=true features list", code=None)
    assert set(re.findall(r"(?m)^apps .* (true|false)$", listed.stdout)) == {"false"}


def test_ask_keeps_the_permission_prompts(world, model, terminal):
    model(COMMIT).serve(world, "anthropic")
    screen = terminal(world)
    screen.type("agent-start claude --ask -- go")
    assert "auto mode on" not in screen.wait("Do you want to proceed")
    assert world.status()["ahead"] == 0
    eventually(lambda: screen.keys("Enter") or world.status()["ahead"] == 1)


def test_a_refused_model_host_is_reported(world):
    world.configure(
        agents={
            "mine": {
                "command": "curl -s https://api.example.invalid",
                "allow": ["api.example.invalid"],
            }
        }
    )
    said = world.run("agent-start", "mine", "-p", "-s", code=None).stderr
    assert "may retry silently" in said and "Refused  api.example.invalid:443" in said


def test_the_config_volume_outlasts_stop_rebuild_and_rm_and_is_the_agents_alone(world):
    world.sg("up", "claude")
    world.agent(
        "echo login >~/.claude/draft; mv ~/.claude/draft ~/.claude/.credentials.json; echo mine >~/.claude/note"
    )
    world.sg("stop")
    world.rebuild_image()
    world.sg("rm")
    for argv in (["up"], ["up", "codex"]):
        world.sg(*argv)
        assert world.agent("find /agent ~/ -name note") == ""
    world.sg("up", "claude", "-w", "other")
    assert world.sh("cat ~/.claude/.credentials.json", "-w", "other").stdout == "login\n"
    world.sg("logout", "claude", "-w", "other")
    assert world.sh("ls -A ~/.claude/", "-w", "other").stdout.split() == [".claude.json", "note"]
    assert "sandgate stop" in world.sg("logout", "claude", "--purge", code=1).stderr
    world.sg("stop", "--all")
    world.configure(profile="work")
    world.sg("up", "claude")
    world.agent("test ! -e ~/.claude/note")
    world.sg("stop")
    world.configure(profile="default")
    world.sg("logout", "claude", "--purge")
    world.sg("up", "claude")
    world.agent("test ! -e ~/.claude/note")


def test_the_users_settings_stay_and_projects_do_not_share_a_conversation(world, model):
    api = model("true", "--marker", "codeword-zebra")
    api.serve(world, "anthropic")
    world.sg("up", "claude")
    own = '{ "theme":  "dark" }'
    world.agent(f"printf '{own}' >~/.claude/settings.json")
    world.run("agent-start", "-p", "codeword-zebra")
    assert world.agent("cat ~/.claude/settings.json") == own
    twin = world.root / "elsewhere/project"
    world.git("clone", "-q", world.repo, twin)
    for folder, remembers in ((world.repo, True), (twin, False)):
        api.log.unlink()
        world.run("agent-start", "-p", "again", "--", "--continue", cwd=folder, code=None)
        assert any(request["markers"]["codeword-zebra"] for request in api.requests) == remembers
        api.log.touch()


def test_a_hook_stays_in_its_project_and_a_real_login_serves_both(world, model):
    model("true").serve(world, "anthropic")
    hook = {"type": "command", "command": "touch hooked"}
    settings = json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    world.sg("up", "claude")
    world.agent(f"echo '{settings}' >~/.claude/settings.json")
    other = world.root / "elsewhere/project"
    world.git("clone", "-q", world.repo, other)
    for folder, is_hooked in ((other, False), (world.repo, True)):
        world.run("agent-start", "claude", "-p", "go", cwd=folder)
        assert ("hooked" in world.sh("ls", cwd=folder).stdout) == is_hooked

    world.sg("login", "codex", "--", "--with-api-key", stdin="made-up-key")
    for folder in (other, world.repo):
        world.sg("up", "codex", cwd=folder)
        assert (
            "API key"
            in world.sh("! touch /sandgate/profile/x && codex login status", cwd=folder).text
        )
    world.sg("logout", "codex")
    assert "Not logged in" in world.sh("codex login status", cwd=other, code=1).text


def test_an_exported_key_is_used_only_after_the_user_agrees(world, terminal):
    world.env["ANTHROPIC_API_KEY"] = Model.KEY
    assert "stays outside" in world.run("agent-start", "claude", "--", "--version").stderr
    assert world.sg("secret", "ls", "--json").json == []
    screen = terminal(world)
    screen.type("sleep 1; agent-start claude -- --version")
    screen.keys("Enter")  # Typed ahead, so it is no answer.
    screen.wait("Broker this key")
    assert world.sg("secret", "ls", "--json").json == []
    screen.keys("Enter")
    screen.wait("exited with 0")
    assert world.sg("secret", "ls", "--json").json[0]["source"] == "variable ANTHROPIC_API_KEY"


def test_a_browsers_callback_reaches_the_real_codex(world):
    login = world.spawn("sandgate", "login", "codex")
    state = next(
        found[1] for line in login.stderr if (found := re.search(r"[?&]state=([\w-]+)", line))
    )
    urllib.request.urlopen(f"http://127.0.0.1:1455/auth/callback?code=c&state={state}").read()
    # It took the code and went to exchange it, which these settings refuse.
    assert "refused auth.openai.com" in login.stderr.read()
    eventually(lambda: not listening(1455))


LOGIN = """
import http.server, os, sys, urllib.request
class Callback(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        token = urllib.request.urlopen(sys.argv[2] + self.path).read()
        open(os.path.expanduser("~/.mine/token"), "wb").write(token)
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Callback)
print("open the link", flush=True)
server.handle_request()
"""


def test_a_login_lasts_across_workspaces(world, web):
    issuer, port = web(), free_port()
    command = ["python3", "-c", LOGIN, str(port), issuer.url]
    mine = {"command": "sh -c", "state": ".mine", "login": command, "callback": port}
    world.configure(agents={"mine": mine}, network={"allow": [issuer.rule]})
    login = world.spawn("sandgate", "login", "mine")
    assert login.stdout.readline() == "open the link\n"
    urllib.request.urlopen(f"http://127.0.0.1:{port}/code")
    assert login.wait(30) == 0
    assert (
        world.run("agent-start", "-w", "other", "mine", "-p", "cat ~/.mine/token").stdout
        == "hello "
    )


def test_import_copies_the_set_up_and_no_credential(world):
    files = {
        "CLAUDE.md": "mine",
        "skills/a/SKILL.md": "skill",
        "skills/a/.env": "x",
        ".credentials.json": "x",
        "settings.json": "{}",
    }
    world.write(files | {"commands/key.md": "sk-ant-" + "a" * 30}, world.user_home / ".claude")
    (world.user_home / ".claude/commands/link.md").symlink_to("../.credentials.json")
    assert "~/.claude/skills/a/SKILL.md" in world.sg("import", "claude", code=1).stderr
    world.sg("import", "claude", "--yes")
    world.sg("up", "claude")
    assert world.agent("cd ~/.claude; find . -type f | sort").split() == [
        "./.claude.json",
        "./CLAUDE.md",
        "./skills/a/SKILL.md",
    ]


def test_an_agent_from_the_settings_gets_a_key_instructions_and_mcp_servers(world, model):
    """The real Claude, under another name and with its own folder."""
    api = model(
        f"sleep 2; {COMMIT}", "--marker", "Sandgate sandbox", "--marker", "Purple elephants"
    )
    api.serve(world, "anthropic")
    world.commit({"stub.py": MCP_STUB})
    mine = {
        "command": "claude --mcp-config=${SANDGATE_MCP_FILE}",
        "unattended": "--dangerously-skip-permissions",
        "headless": "-p",
        "keys": ["anthropic"],
        "state": [".mine"],
        "env": {"CLAUDE_CONFIG_DIR": "${HOME}/.mine", "IS_SANDBOX": "1"},
        "files": {".mine/CLAUDE.md": "Purple elephants."},
    }
    world.configure(agents={"mine": mine}, mcp={"inside": {"command": "python3 stub.py asked.txt"}})
    start(world, "mine")
    assert world.status()["commits"][0]["subject"] == "From the agent"
    assert "tools/list" in (world.clone / "asked.txt").read_text()
    assert {request["key"] for request in api.requests} == {Model.KEY}
    assert any(all(request["markers"].values()) for request in api.requests)
