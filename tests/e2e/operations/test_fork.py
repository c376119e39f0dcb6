"""Forks, with real agents and a real database."""

import pytest
from support.agents import KEYS, MODEL
from support.postgres import Postgres
from support.tiers import in_ci
from support.world import eventually

from sandgate.sandbox.client.connection import Control


def heard(api):
    seen = {word for request in api.requests for word, found in request["markers"].items() if found}
    api.log.unlink()
    return seen


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_each_side_goes_on_with_its_own_conversation(world, model, agent):
    api = model("true", *(f"--marker=codeword-{word}" for word in ("zebra", "okapi", "tapir")))
    api.serve(world, KEYS[agent])
    extra = ("--", *MODEL.get(agent, ()))
    world.run("agent-start", agent, "-p", "codeword-zebra", *extra)
    assert world.sg("fork", "other", "--json").json["conversation"] == agent
    heard(api)
    world.run("agent-start", "-w", "other", "--continue", "-p", "codeword-okapi", *extra)
    assert heard(api) == {"codeword-zebra", "codeword-okapi"}
    world.run("agent-start", "--continue", "-p", "codeword-tapir", *extra)
    assert heard(api) == {"codeword-zebra", "codeword-tapir"}


def test_a_fork_of_a_running_agent_has_its_rows_files_and_conversation(world, model, closing):
    server = closing(Postgres())
    world.env["ADMIN"] = server.url()
    world.configure(databases={"admin_url": {"from_env": "ADMIN"}})
    work = "echo a >a; git add a; git commit -qm a; echo loose >loose; rm README; sleep 100"
    api = model(f"[ -e loose ] || {{ {work}; }}", "--marker", "codeword-zebra")
    api.serve(world, "anthropic")
    world.run("agent-start", "claude", "--detach", "-p", "codeword-zebra")
    url = world.sg("db", "create", "--json").json["url"]
    world.agent(f"psql {url} -c 'create table t as select 7 as n'")
    eventually(lambda: world.agent("ls") == "a\nloose", 60)

    forked = world.sg("fork", "other", "--json").json
    assert Control.of(world.workspace()) and world.status()["activity"] == "working"
    (copy,) = world.sg("db", "ls", "-w", "other", "--json").json
    assert [copy["name"]] == list(forked["databases"].values())
    script = f"psql {copy['url']} -Atq -c 'update t set n = n + 1' -c 'table t'; git status -s; git log -1 --format=%s"
    assert world.sh(script, "-w", "other").stdout == "8\n D README\n?? loose\na\n"
    assert world.agent(f"psql {url} -Atc 'table t'") == "7"
    assert "Sandgate: only" in world.sh(f"psql {url} -c ''", "-w", "other", code=2).stderr

    heard(api)
    world.run("agent-start", "-w", "other", "--continue", "-p", "again")
    assert heard(api) == {"codeword-zebra"}
    world.sg("rm", "--discard-work")
    world.push("-w", "other", "--commit-all")
    assert (world.repo / "loose").read_text() == "loose\n" and world.subjects()[1] == "a"
