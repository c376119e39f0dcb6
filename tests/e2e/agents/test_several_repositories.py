"""A real agent changes an API and its client, in two repositories."""

import pytest
from support.agents import KEYS, start
from support.several import heads, join
from support.tiers import in_ci

CLIENT = "const api = require('../api');\nif (api.greet() !== 'hello') process.exit(1);\n"
RENAME = "sed -i s/greet/welcome/ *.js && git commit -qam 'Rename greet'"


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_one_check_one_push_and_one_undo_cover_both(world, model, agent):
    join(world, {"index.js": "exports.greet = () => 'hello';\n"})
    world.commit({"client.js": CLIENT})
    before = heads(world)
    model(RENAME, "--then", f"cd ../api && {RENAME}").serve(world, KEYS[agent])
    start(world, agent)

    half = world.push("client.js", "--check", "node client.js", "--json", code=1)
    assert (
        half.json["error"]["code"] == "check_failed" and "welcome is not a function" in half.stderr
    )
    world.push("--check", "node client.js")
    landed = heads(world)
    assert not set(landed) & set(before)
    world.sg("undo", "--yes")
    assert heads(world) == before

    spent = world.sg("usage", "--json").json["usd"]
    world.sg("rm", "--discard-work")
    for commit in landed:
        (run,) = world.sg("audit", "--commit", commit, "--json").json["runs"]
        assert (run["agent"], run["usage"]["usd"]) == (agent, spent)
