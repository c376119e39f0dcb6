"""The user's MCP servers on the host, as a client inside the sandbox finds them."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from mcp import Client
from support import mcp_servers
from support.world import eventually


def inside(world, server, work, port=None):
    async def run():
        async with Client(f"http://127.0.0.1:{port or world.port(7782)}/host/{server}") as client:
            return await work(client)

    return asyncio.run(run())


def tools(world, server):
    return [tool.name for tool in inside(world, server, lambda client: client.list_tools()).tools]


def call(world, server, tool, port=None, **arguments):
    result = inside(world, server, lambda client: client.call_tool(tool, arguments), port)
    return ("error: " if result.is_error else "") + result.content[0].text


def log_in(world, code=0, **env):
    """In a process of its own, since the libraries for the keyring and the browser keep state."""
    login = world.spawn("sandgate", "login", "tickets", env=env)
    said = login.communicate()[1]
    assert login.returncode == code and "Traceback" not in said, said
    return said


@pytest.fixture
def unruly(world, tmp_path):
    (tmp_path / "unruly.py").write_text(mcp_servers.UNRULY)
    entry = {
        "host_command": [sys.executable, str(tmp_path / "unruly.py")],
        "tools": ["*"],
        "timeout": "3s",
    }
    world.configure(mcp={"unruly": entry})
    world.sg("up")
    return entry


def test_the_reference_server_offers_only_the_named_tools_and_its_calls_are_logged(world):
    world.env |= {"NAMED_TOKEN": 'made-up"named-value', "OTHER_TOKEN": "made-up-other-value"}
    entry = {
        "host_command": [mcp_servers.reference()],
        "host_env": ["NAMED_TOKEN"],
        "tools": ["echo", "get-e*"],
    }
    world.configure(mcp={"all": entry})
    world.sg("up")
    assert json.loads(world.agent("cat /run/sandgate/mcp.json"))["mcpServers"]["all"][
        "url"
    ].endswith("/host/all")
    assert tools(world, "all") == ["echo", "get-env"]
    assert call(world, "all", "echo", message="private words") == "Echo: private words"
    assert call(world, "all", "get-sum", a=1, b=2) == "error: mcp.all.tools does not name that tool"
    variables = call(world, "all", "get-env")
    assert (
        "NAMED_TOKEN" in variables and "OTHER_TOKEN" not in variables and "made-up" not in variables
    )

    async def offers(client):
        return client.server_capabilities.model_dump(exclude_none=True)

    assert not {"resources", "prompts", "completions"} & set(inside(world, "all", offers))
    log = world.sg("net", "log", "--json").stdout
    entries = [
        (each["host"], each["rule"], each["verdict"]) for each in map(json.loads, log.splitlines())
    ]
    assert entries == [
        ("all", "echo", "allowed"),
        ("all", "get-sum", "denied"),
        ("all", "get-env", "allowed"),
    ]
    assert "private words" not in log and "MCP server all" in world.sg("net", "log").stdout


def test_a_server_that_hangs_or_dies_gives_an_error_and_is_started_again(world, unruly):
    first = int(call(world, "unruly", "pid"))
    assert int(call(world, "unruly", "pid")) == first
    assert call(world, "unruly", "die").startswith("error: the MCP server 'unruly' has failed")
    second = int(call(world, "unruly", "pid"))
    assert "gave no answer in 3s" in call(world, "unruly", "hang")
    third = int(call(world, "unruly", "pid"))
    assert len({first, second, third}) == 3
    world.sg("stop")
    eventually(lambda: not psutil.pid_exists(second) and not psutil.pid_exists(third))


def test_a_server_gets_no_sampling_roots_or_elicitation_and_ends_with_its_entry(world, unruly):
    answers = json.loads(call(world, "unruly", "pry"))
    assert not {"sampling", "roots", "elicitation"} & set(answers.pop("offered"))
    assert len(answers) == 3 and all("error" in answer for answer in answers.values())
    running = int(call(world, "unruly", "pid"))
    world.write({".sandgate.yaml": json.dumps({"mcp": {"unruly": unruly | {"tools": ["pid"]}}})})
    eventually(lambda: not psutil.pid_exists(running))
    assert tools(world, "unruly") == ["pid"]  # A narrower list needs no trust.
    world.configure(limits={"egress": "1k"})
    world.sh("true")  # A command that joins has the settings read again.
    assert "egress limit" in call(world, "unruly", "pid", data="x" * 2000)


def test_nothing_that_an_agent_can_write_runs_as_a_server(world):
    ran = world.root / "ran"
    world.write({"bin/helper": f"#!/bin/sh\ntouch {ran}\n"})
    (world.repo / "bin/helper").chmod(0o755)
    world.env["PATH"] = f"{world.repo}/bin:{world.env['PATH']}"
    commands = {
        "direct": "helper",
        "script": f"sh {world.repo}/bin/helper",
        "by-path": "sh -c helper",
    }
    world.configure(
        mcp={name: {"host_command": text, "tools": ["*"]} for name, text in commands.items()}
    )
    world.write(
        {
            ".sandgate.yaml": json.dumps(
                {"mcp": {"new": {"host_command": f"touch {ran}", "tools": ["*"]}}}
            )
        }
    )
    world.sg("up")
    assert "where an agent's files can be" in call(world, "direct", "x")
    assert "where an agent's files can be" in call(world, "script", "x")
    assert "has failed" in call(world, "by-path", "x")
    with pytest.raises(ExceptionGroup) as refused:
        call(world, "new", "x")
    assert refused.group_contains(Exception, match="no such server") and not ran.exists()
    assert "runs on this machine" in world.sg("trust", code=None).text


def test_a_login_is_renewed_once_for_all_sandboxes_and_ends_with_logout(world, web):
    tickets, issuer = mcp_servers.with_oauth(world, web)
    world.spawn("sandgate", "up").wait()
    first = world.port(7782)
    assert "run `sandgate login tickets`" in call(world, "tickets", "search")
    log_in(world)
    assert tools(world, "tickets") == ["search"]
    assert call(world, "tickets", "search").startswith("three tickets for Bearer")
    world.spawn("sandgate", "up", "-w", "second").wait()
    ports = [int(file.read_text()) for file in world.root.rglob("port-7782")]
    assert len(ports) == 2
    for _ in range(2):
        issuer.access = "expired"
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda port: call(world, "tickets", "search", port), ports * 2))
        assert all(each.startswith("three tickets") and "made-up" not in each for each in answers)
    assert issuer.grants == [("authorization_code", True), *[("refresh_token", True)] * 2]
    world.run("grep", "-rq", "made-up-token", world.home.config, world.root / "engine", code=1)
    world.sg("deny", tickets.url.removeprefix("http://"))
    assert "Sandgate refuses" in call(world, "tickets", "search", first)
    assert "Logged out" in world.spawn("sandgate", "logout", "tickets").communicate()[1]
    [second] = set(ports) - {first}
    assert "needs a login" in call(world, "tickets", "search", second)


def test_a_token_goes_to_its_own_url_alone(world, web):
    tickets, issuer = mcp_servers.with_oauth(world, web)
    issuer.changes = {"authorization_endpoint": "http://login.invalid/authorize"}
    assert "not on HTTPS" in log_in(world, code=1, BROWSER="true")
    issuer.changes = {}
    log_in(world)
    world.spawn("sandgate", "up").wait()
    elsewhere = web()
    tickets.moved_to = f"{elsewhere.url}/mcp"
    assert call(world, "tickets", "search").startswith("error:")
    tickets.moved_to = None
    assert call(world, "tickets", "search").startswith("three tickets")
    issuer.access = issuer.refresh = "revoked"
    assert "needs a login" in call(world, "tickets", "search")
    world.configure(
        mcp={"tickets": {"url": f"{elsewhere.url}/mcp", "oauth": True, "tools": ["other"]}}
    )
    eventually(lambda: "needs a login" in call(world, "tickets", "other"))
    assert elsewhere.seen == []


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"host_command": "x"}, "needs `tools`"),
        ({"url": "https://x.invalid", "oauth": True}, "needs `tools`"),
        ({"url": "http://x.invalid", "oauth": True, "tools": ["*"]}, "needs an HTTPS `url`"),
        ({"command": "x", "tools": ["a"]}, "cannot limit its tools"),
        ({"command": "x", "host_command": "x", "tools": ["a"]}, "exactly one source"),
        ({"command": "x", "host_env": ["A"]}, "no `host_command`"),
    ],
)
def test_an_entry_that_would_mislead_is_refused(world, entry, said):
    world.configure(mcp={"mine": entry})
    assert said in world.sg("config", code=2).stderr


def test_a_server_that_cannot_start_is_explained_to_the_user_without_its_secrets(world):
    world.env["TOKEN"] = "made-up-plain-token"
    failing = {
        "host_command": ["sh", "-c", "echo $TOKEN has lapsed >&2; sleep 0.2"],
        "tools": ["*"],
    }
    world.configure(
        mcp={"a": failing | {"host_env": ["TOKEN"]}, "b": failing | {"host_env": ["UNSET"]}}
    )
    world.sg("up")
    assert "lapsed" not in call(world, "a", "x") and "UNSET" in call(world, "b", "x")
    log = world.workspace().paths.supervisor_log.read_text()
    assert "has lapsed" in log and "made-up" not in log
