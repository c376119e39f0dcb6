"""Commits going both ways through a real container."""

import pytest


@pytest.mark.guest
def test_push_keeps_ids_and_a_repeat_does_nothing(world):
    for name in ("a", "b"):
        commit = world.agent_commit(name)
        preview = world.push().stderr
        assert world.head() == commit
        assert f"agent {name}" in preview and "1 file changed" in preview
        assert "Nothing to push" in world.push().stderr
    assert world.git("log", "-1", "--format=%an <%ae>") == "Test User <user@example.com>"
    assert world.git("status", "--porcelain") == ""


@pytest.mark.parametrize("running", [pytest.param(True, marks=pytest.mark.guest), False])
def test_pull_when_diverged_and_dirty(world, running):
    theirs = world.agent_commit("a")
    world.agent("echo dirty >>a; echo staged >s; git add s")
    if not running:
        world.sg("stop")
    ours = world.commit({"u": "user\n"})
    assert world.pull("--json").json["how"] == "merge"
    assert world.agent("git rev-parse HEAD^1 HEAD^2").split() == [theirs, ours]
    assert world.agent("cat u a; git status --short").split("\n") == [
        "user",
        "a",
        "dirty",
        " M a",
        "A  s",
    ]
