"""Unsaved work that depends on a real container's user, paths or processes."""

import pytest

# What the agent does, the name that must be shown, and how to read the work back inside.
STRANDED = {
    "a nested repository with no commit": (
        "mkdir app; cd app; git init -q; echo x >main.py",
        "app",
        "cat app/main.py",
    ),
    "a nested repository that is ignored": (
        "mkdir -p ignored/r; cd ignored/r; git init -q; echo x >f",
        "ignored/r",
        "cat ignored/r/f",
    ),
    "files behind a gitlink": (
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib; mkdir lib; echo x >lib/f",
        "lib",
        "cat lib/f",
    ),
    "a worktree in the home": (
        "git worktree add -q ~/side -b side; echo x >~/side/f",
        "/home/agent/side",
        "cat ~/side/f",
    ),
    "a worktree that has lost its git dir": (
        "git worktree add -q ~/side; echo x >~/side/f; rm -rf .git || :",
        "/home/agent/side",
        "cat ~/side/f",
    ),
}
CARRIED = {
    "a closed file": ("echo x >f; chmod 000 f", "f", "cat f"),
    "a closed folder": ("mkdir d; echo x >d/f; chmod 000 d", "d", "cat d/f"),
    "an assumed file": (
        "git update-index --assume-unchanged README; echo x >README",
        "README",
        "cat README",
    ),
    "a skipped file": (
        "git update-index --skip-worktree README; echo x >README",
        "README",
        "cat README",
    ),
    "a file that only the agent excludes": (
        "mkdir -p .git/info; echo f >.git/info/exclude; echo x >f",
        "f",
        "cat f",
    ),
}


@pytest.mark.parametrize("case", STRANDED)
def test_what_no_commit_can_carry_is_named_and_kept(world, case):
    act, name, read = STRANDED[case]
    world.sh(act)
    assert name in world.sg("status", code=None).text
    for command in ("rm", "recreate"):
        assert name in world.sg(command, code=1).stderr
    assert world.sh(read).stdout == "x\n"
    world.sg("recreate", "--discard-work")


@pytest.mark.parametrize("case", CARRIED)
def test_what_git_would_overlook_counts_and_survives_recreate(world, case):
    act, name, read = CARRIED[case]
    world.sh(act)
    assert [path.split("/")[0] for path in world.status()["dirty"]] == [name]
    assert name in world.sg("rm", code=1).stderr
    world.sg("recreate")
    assert world.sh(f"chmod -R u+rwX {name}; {read}").stdout == "x\n"


def test_reset_refuses_to_drop_what_it_cannot_keep(engine, make_world):
    world = make_world()
    world.sh("echo x >README; chmod 000 README")
    assert "cannot read: README" in world.sg("reset", code=1).stderr
    assert world.sh("chmod 644 README; cat README").stdout == "x\n"
    assert world.ide("show", world.sg("reset", "--json").json["kept"] + ":README") == "x"


def test_files_beside_the_tree_count(world):
    world.sh("cp -r . ../copy")
    assert "/workspace/copy" in world.sg("rm", code=1).stderr


def test_a_process_left_in_the_background_writes_nothing_after_the_last_sync(world):
    world.sh(
        "setsid sh -c 'while :; do echo x >>log; sleep 0.01; done' >/dev/null 2>&1 & sleep 0.2"
    )
    world.sg("stop")
    shown = (world.clone / "log").read_text()
    assert world.sh("cat log").stdout == shown


def test_a_clean_worktree_is_no_work(world):
    world.sh("git worktree add -q .claude/worktrees/w; git worktree add -q ~/side")
    assert world.status()["dirty"] == []
    world.sg("rm")
