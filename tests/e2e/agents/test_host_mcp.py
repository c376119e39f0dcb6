"""Real agents, with the reference MCP server and a server behind OAuth on the host."""

import json

import pytest
from support import mcp_servers
from support.agents import KEYS, SEARCH, start
from support.editor import Editor
from support.servers import Model
from support.tiers import in_ci


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_an_agent_gets_only_the_named_tools_and_no_token(world, model, web, agent):
    api = model("sleep 3", "--log-bodies")
    api.serve(world, KEYS[agent])
    entry = {"host_command": [mcp_servers.reference()], "tools": ["get-sum"]}
    world.configure(mcp={"everything": entry}, env={"ENABLE_TOOL_SEARCH": "false"})
    tickets, issuer = mcp_servers.with_oauth(world, web)
    world.sg("login", "tickets")
    issuer.access = "expired"
    world.sg("up", agent)
    start(world, agent)
    sent = json.dumps(api.requests).replace("_", "-")
    assert "get-sum" in sent or agent in ("codex", "pi")  # Those two have the model search for it.
    assert "get-env" not in sent
    assert ("tools/list", "/mcp", f"Bearer {issuer.access}") in tickets.seen
    assert issuer.grants[1:] == [("refresh_token", True)]
    assert world.agent(SEARCH.replace(Model.KEY[1:], "ade-up-token") + " || true") == ""


@pytest.mark.parametrize("in_editor", in_ci([False, True], True))
def test_a_call_on_the_host_reaches_the_model(world, model, in_editor):
    api = model("true", "--tool", "get-sum", "--arguments", '{"a": 40, "b": 2}')
    api.serve(world, "anthropic")
    entry = {"host_command": [mcp_servers.reference()], "tools": ["get-sum"]}
    world.configure(mcp={"everything": entry}, env={"ENABLE_TOOL_SEARCH": "false"})
    if in_editor:
        editor = Editor(world, "claude")
        editor.open()
        editor.prompt("go")
    else:
        start(world, "claude")
    assert any("is 42" in (request["tool_result"] or "") for request in api.requests)
    assert "get-sum" in world.sg("net", "log").stdout
