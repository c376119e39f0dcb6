"""The real agents behind `sandgate acp`, against the scripted model."""

import json

import pytest
from support import npm
from support.agents import COMMIT, KEYS, SEARCH
from support.editor import Editor
from support.servers import Model
from support.tiers import in_ci
from support.world import eventually

MODELS = {"opencode": "claude-sonnet-4-6", "gemini": "gemini-2.5-pro"}


def words_for(agent):
    return [agent, *(["--model", MODELS[agent]] if agent in MODELS else [])]


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_a_real_client_makes_the_round_trip(world, model, agent):
    markers = ("--marker", "Sandgate sandbox")
    api = model(f"{COMMIT}; {SEARCH} >found.txt; echo done >>found.txt; echo $((6*7))th", *markers)
    api.serve(world, KEYS[agent])
    command = " ".join(["sandgate", "acp", *words_for(agent)])
    acpx = [
        npm.program("acpx@0.1.15", "acpx"),
        "--deny-all",
        "--format",
        "json",
        "--agent",
        command,
    ]
    lines = world.run(*acpx, "exec", "go").stdout.splitlines()
    assert json.loads(lines[-1])["result"] == {"stopReason": "end_turn"}
    assert "MOCK_DONE" in "".join(lines) and "42th" in "".join(lines)
    assert world.sg("wait", "--json").json["exit_code"] == 0
    assert (world.clone / "found.txt").read_text() == "done\n"
    assert "made.txt" in world.sg("logs", "--steps").stdout
    assert world.sg("usage", "--json").json["output_tokens"] == api.usage["output_tokens"]
    world.push()
    assert world.subjects()[0] == "From the agent"
    assert {request["key"] for request in api.requests} == {Model.KEY}
    assert any(request["markers"]["Sandgate sandbox"] for request in api.requests)


@pytest.mark.parametrize("agent", in_ci(KEYS))
def test_a_turn_is_cancelled_and_goes_on_after_a_restart(world, model, agent):
    api = model("touch started; [ -e enough ] || sleep 100", "--marker", "Purple elephants")
    api.serve(world, KEYS[agent])
    editor = Editor(world, *words_for(agent))
    editor.open()
    turn = editor.begin_prompt("Purple elephants")
    eventually(lambda: world.sg("ls", "--json").json and (world.clone / "started").exists(), 60)
    editor.cancel()
    assert editor.reply(turn)["result"] == {"stopReason": "cancelled"}
    assert "did not stop" not in editor.text
    world.agent("touch enough")
    editor.prompt("again")
    world.sg("stop")
    before = len(api.requests)
    editor.prompt("and again")
    assert any(request["markers"]["Purple elephants"] for request in api.requests[before:])


@pytest.mark.parametrize("agent", in_ci(["claude", "gemini", "copilot", "qwen"]))
def test_with_ask_a_command_waits_for_the_editor(world, model, agent):
    model(COMMIT).serve(world, KEYS[agent])
    editor = Editor(world, *words_for(agent), "--ask")
    editor.open()
    turn = editor.begin_prompt("go")
    question = editor.questions.get(timeout=40)
    assert "made.txt" in json.dumps(question) and world.agent("ls") == "README"
    once = next(o for o in question["params"]["options"] if o["kind"] == "allow_once")
    editor.answer(question, once["optionId"])
    assert editor.reply(turn)["result"] == {"stopReason": "end_turn"}
    assert world.agent("git log -1 --format=%s") == "From the agent"
