"""A clone whose `.git` an agent of an earlier release may have replaced."""

import shutil

import pytest

# What an agent that had the folder could have left. MARK makes a file on the host.
REPLACE = "mv .git taken; cp -a taken .git; "
FILTER = 'git config filter.x.clean "$MARK; cat"; echo "* filter=x" >.gitattributes; touch README'
TAMPERINGS = {
    "replaced": REPLACE + FILTER,
    "replaced, with the first one deleted": REPLACE + "rm -rf taken; " + FILTER,
    "edited and put back": FILTER,
    "a file": f"mv .git taken; echo 'gitdir: taken' >.git; {FILTER}",
    "a link": f"mv .git taken; ln -s taken .git; {FILTER}",
    "commondir": f"cp -a .git ignored; echo ../ignored >.git/commondir; {FILTER}",
    "no HEAD": 'cp -a .git/HEAD .git/objects .git/refs .; printf "[core]\\nworktree = .\\nbare = false\\nrepositoryformatversion = 0\\nfsmonitor = $MARK\\n" >config; rm .git/HEAD',
}
# These look like the user's own doing, unless the clone is from before the seal.
BEFORE_THE_SEAL = {
    "a pager": 'git config core.pager "$MARK"',
    "a config linked into the tree": "ln .git/config innocent",
    "a link to a host file": 'ln -sf "${MARK#touch }" .git/logs/refs/heads/main',
    "a rebase that runs a command": 'mkdir .git/rebase-merge; echo "exec $MARK" >.git/rebase-merge/git-rebase-todo',
}


@pytest.mark.parametrize("how", [*TAMPERINGS, *BEFORE_THE_SEAL])
def test_a_tampered_clone_is_noticed_before_git_runs_and_the_work_comes_back(world, how):
    marker, calls = world.root / "fired", world.root / "calls"
    world.sh("echo a >a; git add a; git commit -qm agent; echo loose >loose")
    world.sg("stop")
    world.commit({"mine": "mine"}, "in the ide", cwd=world.clone)
    if how in BEFORE_THE_SEAL:
        (world.workspace().paths.seal).unlink(missing_ok=True)
    script = f"MARK='touch {marker}'; {(TAMPERINGS | BEFORE_THE_SEAL)[how]}"
    world.run("sh", "-ec", script, cwd=world.clone)
    world.write(
        {"git": f'#!/bin/sh\necho "$PWD $*" >>{calls}\nexec {shutil.which("git")} "$@"\n'},
        world.root / "bin",
    )
    (world.root / "bin/git").chmod(0o755)
    calls.touch()
    spied = {"PATH": f"{world.root}/bin:{world.env['PATH']}"}
    commands = (
        ["status"],
        ["path"],
        ["push", "--yes"],
        ["exec", "--", "true"],
        ["rm"],
        ["diff"],
        ["pull"],
        ["open", "--editor", "true"],
    )
    for command in commands if how == "replaced" else commands[:2]:
        assert "Do not open it" in world.sg(*command, code=1, env=spied).stderr
    assert str(world.clone) not in calls.read_text()
    assert "clean git dir" in world.sg("recreate").stderr
    world.ide("status")
    world.ide("commit", "-qm", "later", "--allow-empty")
    world.push()
    assert not marker.exists() and not (world.clone / "taken").exists()
    assert world.subjects() == ["later", "in the ide", "agent", "first"]
    assert world.agent("cat loose mine") == "loose\nmine"


def test_the_users_edit_outlasts_the_repair(world):
    world.sh("git commit -qm agent --allow-empty; echo loose >loose")
    world.write({"README": "my edit\n"}, world.clone)
    world.run(
        "sh",
        "-ec",
        "MARK=false; " + TAMPERINGS["replaced"].removesuffix("; touch README"),
        cwd=world.clone,
    )
    assert "Do not open it" in world.sg("status", code=1).stderr
    world.sg("recreate")
    assert world.agent("git log -1 --format=%s; cat loose README") == "agent\nloose\nmy edit"
    assert (world.clone / "README").read_text() == "my edit\n"


def test_what_people_and_ides_do_in_a_clone_is_no_tampering(world):
    world.sg("init")
    world.run(
        "sh",
        "-ec",
        "git remote add up ../x; git config branch.main.vscode-merge-base origin/main; git config pull.rebase true;"
        f" git worktree add -q {world.root}/mine -b mine; echo x >README; git stash -q; git gc -q; git lfs install --local --skip-repo",
        cwd=world.clone,
    )
    (world.workspace().paths.seal).unlink(missing_ok=True)
    world.status()
    world.ide("config", "core.editor", "vi")
    world.status()
    # Restored from a backup: every inode is new.
    world.ide("config", "--unset", "core.editor")
    world.run("sh", "-ec", "cp -a .git ../copy; rm -rf .git; mv ../copy .git", cwd=world.clone)
    world.status()
