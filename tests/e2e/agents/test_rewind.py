"""Real agents' tool calls have checkpoints, and the agents hear of a rewind."""

import shutil

import pytest
from support.agents import KEYS, PROMPTS, start
from support.tiers import in_ci
from support.world import eventually

NEWS = "has rewound this workspace"


def checkpoints(world, cause):
    listed = world.sg("rewind", "--list", "--json").json["checkpoints"]
    return [each for each in listed if each["cause"] == cause]


# Claude reports through a command, and OpenCode through a plug-in.
@pytest.mark.parametrize("agent", in_ci(KEYS, "claude", "opencode"))
def test_a_file_that_the_next_tool_call_deletes_comes_back(world, model, agent):
    api = model("echo precious >draft", "--then", "unlink draft", "--marker", NEWS)
    api.serve(world, KEYS[agent])
    start(world, agent)
    assert not (world.clone / "draft").exists()
    (before,) = (each for each in checkpoints(world, "tool") if "unlink draft" in each["label"])
    world.sg("rewind", before["id"], "--yes")
    assert (world.clone / "draft").read_text() == world.sh("cat draft").stdout == "precious\n"
    assert not any(request["markers"][NEWS] for request in api.requests)
    start(world, agent)
    assert any(request["markers"][NEWS] for request in api.requests)


def test_a_prompt_that_the_user_types_has_a_checkpoint_that_the_board_puts_back(
    world, model, terminal
):
    model("rm README").serve(world, "anthropic")
    screen = terminal(world)
    screen.type("agent-start claude")
    screen.wait(PROMPTS["claude"], "for shortcuts")
    world.agent("echo draft >>README")
    screen.keys("-l", "tidy up")
    screen.wait("tidy up")
    eventually(lambda: screen.keys("Enter") or not (world.clone / "README").exists(), 60, pause=0.5)
    before = checkpoints(world, "prompt")[0]
    assert before["label"] == "tidy up"

    board = terminal(world)
    board.type("sandgate board")
    board.wait("w rewind")
    eventually(lambda: "Rewind to which?" in board.screen or board.keys("w"), pause=3)
    board.type(before["id"])
    board.wait("Put back 1 file")
    board.type("y")
    board.wait("undoes that")
    assert world.agent("cat README") == "one\ndraft"


def test_an_lfs_file_comes_back_when_neither_side_has_its_content(world):
    world.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    world.sh("echo large >a.bin")
    early = checkpoints(world, "command")[0]["id"]
    world.sh("rm -r a.bin .git/lfs")
    shutil.rmtree(world.clone / ".git/lfs")
    world.sg("rewind", early, "--yes")
    assert (world.clone / "a.bin").read_text() == world.sh("cat a.bin").stdout == "large\n"
