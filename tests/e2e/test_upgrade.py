"""What the first release stored, or left running, meets today's code."""

import subprocess

import pytest
from support.world import ROOT

RELEASE = "dcefee43ccb1d533c33fb1d4eb9c2de69b8ee174"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The variables that make the installed commands run that release's code."""
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(
        f"git archive {RELEASE} src container | tar -xC {folder}", shell=True, cwd=ROOT, check=True
    )
    return {"PYTHONPATH": str(folder / "src")}


def test_a_workspace_opens_whole(both, release):
    both.sh("echo a >a; git add a; git commit -qm pushed", env=release)
    both.push(env=release)
    both.sh(
        "git commit -qm unpushed --allow-empty; echo stashed >a; git stash -q; echo loose >loose;"
        " mkdir ignored app; echo kept >ignored/x; git -C app init -q; echo x >app/main.py",
        env=release,
    )
    both.sg("stop", env=release)
    assert not (both.workspace().paths.seal).exists()
    assert "loose" in both.status()["dirty"]
    listed = both.sg("rm", code=1).stderr
    for loss in ("unpushed", "WIP on main", "loose", "nested repositories: app"):
        assert loss in listed
    assert both.sh("cat ignored/x app/main.py; git stash list | wc -l").stdout == "kept\nx\n1\n"
    both.sg("undo", "--yes")
    both.push("--commit-all")
    assert both.subjects()[1:] == ["unpushed", "pushed", "first"]


def test_a_mirrored_workspace_that_the_release_locked_opens_again(engine, make_world, release):
    world = make_world(form="mirrored")
    # Git reads a file again if it is as new as the index, which would hide the fault.
    world.sh("echo x >>README; touch -d '1 minute ago' README", env=release)
    world.sh("git gc -q --prune=now; echo y >m", env=release)
    assert "invalid object" in world.sh("true", env=release, code=None).stderr
    world.sg("stop", env=release)
    assert world.sh("cat README m").stdout == "one\nx\ny\n"
    assert world.status()["dirty"] == ["README", "m"]


def test_a_sandbox_that_the_release_started_is_named_and_not_trusted(world, release):
    world.sg("up", "claude", "-w", "old", env=release)
    assert "earlier Sandgate" in world.sh("git commit -qm work --allow-empty", "-w", "old").stderr
    assert "sandgate stop -w old" in world.sg("status", "-w", "old", code=1).stderr
    assert "sandgate stop --all" in world.sg("up", "claude", code=1).stderr
    world.sg("stop", "--all")
    world.sg("up", "claude")
    assert world.status("-w", "old")["ahead"] == 1
