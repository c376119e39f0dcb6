"""Only sound objects of the agent's reach the host, and only committed work reaches the agent."""

import subprocess

import pytest

from sandgate.sandbox.client.connection import Control
from sandgate.workspace.sync import quarantine
from sandgate.workspace.sync.syncing import sync

HOOK = "printf '#!/bin/sh\\n%s\\n' \"$MARK\" >{0}; chmod +x {0}"


def test_a_host_only_commit_is_not_sent_to_an_agent_that_names_it(world):
    world.sg("up")
    world.write({"README": "private\n"}, world.clone)
    private = world.ide("stash", "create")
    world.ide("checkout", "README")
    world.agent(f"echo {private} >.git/refs/heads/stolen")
    assert "refused refs/heads/stolen" in world.status()["warnings"][0]
    world.commit({"u": "u"})
    world.pull()
    world.agent(f"git cat-file -e {private}", code=1)


def test_a_malformed_branch_does_not_block_the_others(world):
    world.agent(
        "blob=$(echo x | git hash-object -w --stdin);"
        "tree=$(printf '100644 blob %s\\t.git\\n' $blob | git mktree);"
        "git update-ref refs/heads/bad $(git commit-tree -m bad $tree)"
    )
    good = world.agent_commit("a")
    assert "refused refs/heads/bad" in world.push().stderr
    assert world.head() == good
    world.agent("git symbolic-ref HEAD refs/heads/bad")
    assert "were refused" in world.push(code=1).stderr


def test_a_gutted_git_dir_is_reported_and_can_be_rebuilt(world):
    commit = world.agent_commit("a")
    world.status()
    world.agent("rm -rf .git/*")
    assert "recreate" in world.sg("status", code=1).stderr
    world.sg("rm", code=1)
    world.sg("recreate")
    assert world.agent("git rev-parse HEAD") == commit


def test_only_committed_work_of_one_branch_enters(world):
    world.git("switch", "-qc", "private")
    branch = world.commit({"private": "x"})
    world.git("switch", "-q", "main")
    world.write({"README": "stashed", ".env": "secret"})
    world.git("stash")
    stash = world.git("rev-parse", "stash")
    everything = world.agent("git cat-file --batch-all-objects --batch-check; ls -A")
    assert world.head() in everything
    assert not any(hidden in everything for hidden in (branch, stash, ".env"))


def test_a_push_runs_no_hook_and_spares_ignored_files(world):
    marker = world.root / "fired"
    world.git("config", "core.hooksPath", "tools")
    world.agent(
        f"MARK='touch {marker}'; mkdir tools; {HOOK.format('tools/post-merge')}; git add .; git commit -qm hook"
    )
    assert "your git settings run" in world.push(code=1).stderr
    world.push("--accept-flagged")
    assert not marker.exists()
    world.write({".env": "mine"})
    world.agent_commit(".env")
    assert "uncommitted changes to .env" in world.push("--accept-flagged", code=1).stderr
    assert (world.repo / ".env").read_text() == "mine"
    world.status()
    world.git("pull", "-q", world.clone, "main")  # The control.
    assert marker.exists() and (world.repo / ".env").read_text() == ".env\n"


def test_nested_repositories_are_warned_of(world):
    world.agent("mkdir -p src/deep; git init -q src/deep/repo; git init -q --bare ignored/bare")
    assert "nested repositories: src/deep/repo" in world.sg("status").stderr
    assert not (world.clone / "src").exists() and not (world.clone / "ignored").exists()


def test_too_many_refs_are_refused(world):
    world.sg("up")
    with world.workspace().lock():  # Or a sync could take the first few thousand.
        world.agent("seq 10001 | sed 's#.*#create refs/heads/b& HEAD#' | git update-ref --stdin")
    assert "over 10,000 refs" in world.push(code=1).stderr
    assert world.ide("branch") == "* main"


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_OBJECTS", "MAX_FILES"])
def test_an_offer_over_a_ceiling_is_refused_and_one_under_it_is_taken(world, monkeypatch, limit):
    world.sg("up")
    ws = world.workspace()
    with ws.lock():
        world.agent("seq 300 | while read n; do echo $n >f$n; done; git add .; git commit -qm many")
        with monkeypatch.context() as patch:
            patch.setattr(quarantine, limit, 200)
            assert (
                "more than Sandgate takes"
                in sync(ws, Control.of(ws)).state.branches.refused["HEAD"]
            )
        assert sync(ws, Control.of(ws)).state.branches.refused == {}
    assert world.subjects(world.clone)[0] == "many"


def test_a_forged_loose_object_is_not_taken(world):
    world.sg("up")
    with world.workspace().lock():
        world.agent(
            "echo real >f; git add f; git commit -qm f; at() { echo .git/objects/${1:0:2}/${1:2}; };"
            " cp -f $(at $(echo forged | git hash-object -w --stdin)) $(at $(git rev-parse HEAD:f))"
        )
    assert "were refused" in world.push(code=1).stderr
    assert subprocess.run(["git", "fsck"], cwd=world.clone, capture_output=True).returncode == 0
