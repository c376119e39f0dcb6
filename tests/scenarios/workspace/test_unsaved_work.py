"""Whatever exists only on the agent's side is seen by every command that could destroy it."""

import os
import signal

import pytest
from support.world import eventually

from sandgate.config.endpoint import Endpoint

LINES = "".join(f"{number}\n" for number in range(1, 21))


def test_a_nested_repository_that_is_undone_becomes_ordinary_files(world):
    world.agent("mkdir app; cd app; git init -q; echo x >f; git add f; git commit -qm x")
    assert world.status()["dirty"] == ["app"]
    world.agent("rm -rf app/.git")
    world.push("--commit-all")
    assert (world.repo / "app/f").exists()
    world.sg("rm")


@pytest.mark.parametrize("command", [("recreate",), ("reset",), ("push", "--yes", "--commit-all")])
def test_a_version_that_is_only_staged_is_kept(world, command):
    world.sh("echo staged >f; git add f; echo later >f")
    assert "staged versions" in world.sg("rm", code=1).stderr
    world.sg(*command)
    (kept,) = world.ide(
        "for-each-ref", "--format=%(refname)", "refs/sandgate/saved/*staged*"
    ).split()
    assert world.ide("show", f"{kept}:f") == "staged"


def test_reset_spares_a_nested_repository(world):
    world.sh("mkdir app; cd app; git init -q; echo x >main.py")
    assert "reset leaves nested repositories: app" in world.sg("reset").stderr
    world.commit({"app/main.py": "the user's"})
    assert "nested repository in app" in world.sg("reset", code=1).stderr
    assert world.sh("cat app/main.py").stdout == "x\n"


@pytest.mark.parametrize("running", [True, False])
def test_commit_all_makes_no_commit_of_a_nested_repository_alone(world, running):
    world.agent("mkdir app; cd app; git init -q; echo x >main.py")
    if not running:
        world.sg("stop")
    assert "cannot commit them" in world.push("--commit-all").stderr
    assert world.subjects() == world.subjects(world.clone) == ["first"]


@pytest.mark.parametrize("running", [True, False])
def test_commit_all_takes_both_sides_edits(world, running):
    world.commit({"f": LINES})
    world.sg("up")
    with world.workspace().lock():
        world.write({"f": f"user\n{LINES}"}, world.clone)
        world.agent("sed -i s/^20/agent/ f; git commit -qam agent; echo new >new")
    if not running:
        world.sg("stop")
    world.status()
    world.write({"README": "an edit on top of the agent's files\n"}, world.clone)
    world.push("--commit-all")
    assert (world.repo / "f").read_text() == f"user\n{LINES}".replace("20", "agent")
    assert (world.repo / "new").exists() and "on top" in (world.repo / "README").read_text()
    world.sg("rm")


def test_commit_all_does_not_hand_over_what_the_agent_has_stopped_ignoring(world):
    world.sg("up")
    world.write({"ignored/key": "mine"}, world.clone)
    world.agent(": >.gitignore")
    world.push("--commit-all")
    assert not (world.repo / "ignored").exists()
    world.agent("test ! -e ignored")


def test_a_supervisor_killed_while_it_writes_the_clone_leaves_no_edit_of_the_users(world):
    world.sg("up")
    supervisor, folder = world.supervisor(), world.clone / "many"
    with world.workspace().lock():
        world.agent("mkdir many; for n in $(seq 3000); do echo old >many/$n; done")
    eventually(folder.exists, pause=0)
    os.killpg(supervisor, signal.SIGKILL)  # Its git goes too.
    eventually(lambda: not world.labelled())
    world.sh("for n in many/*; do echo new >$n; done; git add .; git commit -qm new; echo x >loose")
    assert world.status()["warnings"] == []
    world.push("--commit-all")
    assert {file.read_text() for file in (world.repo / "many").iterdir()} == {"new\n"}


def test_a_missing_git_dir_is_not_taken_for_an_empty_volume(world):
    world.sh("echo x >>README; rm -rf .git || :; sleep 2; echo y >new")
    assert world.sh("cat README new").stdout == "one\nx\ny\n"
    assert (world.clone / "README").read_text() == "one\nx\n"
    world.sg("recreate")
    assert world.sh("git status --short").stdout == " M README\n?? new\n"


def test_a_sandbox_that_cannot_be_looked_at_counts_as_work(world):
    world.sg("up")
    os.kill(world.supervisor(), signal.SIGKILL)
    world.sg("stop")
    ws = world.workspace()
    ws.save(engine=Endpoint("unix:///nowhere", "the test"))
    assert "whatever the agent did" in world.sg("rm", code=1).stderr
    ws.save(engine=ws.engine)
    world.sg("rm")


def test_an_empty_name_does_not_mean_the_default(make_world):
    world = make_world()
    world.sg("init")
    for argv in (
        ["rm", "-w", "", "--discard-work"],
        ["-w", "", "recreate", "--discard-work"],
        ["reset", "--workspace="],
        ["push", "--yes", "--branch", ""],
        ["push", "--yes", "--check", ""],
        ["logout", "", "--purge"],
    ):
        assert "is empty" in world.sg(*argv, code=2).stderr
    assert world.clone.exists()


GC = "git reflog expire --expire=now --all; git gc -q --prune=now"


def test_gc_inside_drops_nothing_that_a_sync_needs(world):
    world.agent("echo x >>README; touch -d '1 minute ago' README; echo z >z; git add z")
    world.status()
    world.agent(f"git reset -q; {GC}; echo y >m")
    world.sg("stop")
    assert world.sh("cat m").stdout == "y\n"
    assert world.status()["dirty"] == ["README", "m", "z"]
    world.push("--commit-all")
    assert (world.repo / "README").read_text() == "one\nx\n"


def test_gc_inside_does_not_stop_the_next_start(world):
    # Git reads a file again if it is as new as the index, which would hide the fault.
    world.sh("echo x >>README; touch -d '1 minute ago' README")
    world.sh("git gc -q --prune=now; echo y >m")
    assert world.sh("cat README m").stdout == "one\nx\ny\n"
    assert world.status()["dirty"] == ["README", "m"]


def test_gc_in_the_clone_drops_nothing_that_a_sync_needs(world):
    world.agent("echo agent >a; git branch side $(git commit-tree -m side HEAD^{tree})")
    world.status()
    world.write({"mine": "mine"}, world.clone)
    world.status()
    world.run("sh", "-ec", GC, cwd=world.clone)
    world.agent("echo again >>a")
    assert world.status()["dirty"] == ["a", "mine"]
    world.sg("stop")
    world.run("sh", "-ec", f"git branch -qD side; {GC}", cwd=world.clone)
    world.push("--commit-all")
    assert (world.repo / "a").read_text() == "agent\nagain\n"


def test_gc_in_the_original_drops_nothing_that_undo_or_pull_needs(world):
    world.agent_commit("a")
    world.push("--no-commit")
    world.run("sh", "-ec", GC)
    world.sg("undo", "--yes")
    assert world.git("status", "--porcelain") == ""
    world.agent_commit("b")
    world.push("--branch", "review")
    world.run(
        "sh",
        "-ec",
        f"git merge -q --squash review; git commit -qm merged; git branch -qD review; {GC}",
    )
    world.pull()
    assert world.agent("git rev-parse HEAD") == world.head()
    world.sg("rm")


@pytest.mark.parametrize("start", ["main", "--detach"])
def test_an_unfinished_rebase_does_not_hide_an_unsynced_commit(world, start):
    world.agent(f"git switch -q {start}")
    with world.workspace().lock():
        world.agent(
            "echo x >f; git add f; git commit -qm unsynced; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~; echo y >loose"
        )
    for _ in ("running", "stopped"):
        assert [commit["subject"] for commit in world.status()["commits"]] == ["unsynced"]
        shown = world.sg("diff").stdout
        assert "+x" in shown and "+y" in shown
        world.sg("stop")
