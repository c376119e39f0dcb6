"""Whatever happened to the agent's side, a shell opens and `recreate` repairs it."""

import os
import shutil
import signal

import pytest
from support.world import require


def shell(world, script="echo in", **options):
    return world.sg("shell", stdin=script, **options)


def test_an_unsynced_commit_survives_the_loss_of_head(world):
    world.sg("up")
    with world.workspace().lock():
        commit = world.agent(
            "git commit -qm unsynced --allow-empty; git rev-parse HEAD; rm .git/HEAD"
        )
    assert "recreate" in world.push(code=1).stderr
    world.sg("recreate")
    world.push()
    assert world.head() == commit


def test_a_shell_opens_although_its_start_up_file_ends_it(world, terminal):
    world.sh("echo 'echo rc-r''an; exit' >~/.bashrc")
    screen = terminal(world)
    screen.type("sandgate shell")
    assert "rc-ran" in screen.wait("goes without it")
    screen.type("echo $((6*7))x")
    screen.wait("42x")


def test_a_lock_left_inside_is_cleared_at_the_next_start(world):
    world.sh("touch .git/index.lock .git/refs/heads/main.lock")
    commit = world.commit({"u": "u"})
    world.pull()
    assert world.sh("git rev-parse HEAD; git status --short").stdout == f"{commit}\n"


def test_a_lock_inside_a_running_sandbox_is_named_with_a_way_out(world):
    world.agent("touch .git/index.lock")
    commit = world.commit({"u": "u"})
    said = world.pull(code=1).stderr
    assert "inside the sandbox" in said and "index.lock" in said and "sandgate stop" in said
    assert shell(world).stdout == "in\n"
    world.sg("stop")
    world.pull()
    assert world.agent("git rev-parse HEAD") == commit


def test_a_lock_in_the_clone_is_not_blamed_on_the_agent(world):
    world.sg("up")
    lock = world.clone / ".git/refs/heads/main.lock"
    lock.touch()
    commit = world.agent_commit("a")
    said = world.push(code=1).stderr
    assert str(lock) in said and "repair" not in said
    assert "nothing" not in world.sg("status").stdout.split("To pull")[0]
    lock.unlink()
    world.push()
    assert world.head() == commit


def test_a_command_says_so_when_its_commit_did_not_reach_the_clone(world):
    bad = "git reset -q --soft $(git commit-tree -m bad $(printf '100644 blob %s\\t.git\\n' $(git rev-parse :README) | git mktree))"
    assert "were refused" in world.sh(bad).stderr


@pytest.mark.parametrize("running", [True, False])
def test_a_deleted_clone_is_made_again(world, running):
    commit = world.agent_commit("a")
    world.agent("echo stashed >README; git stash -q; echo loose >loose")
    clone = world.clone
    world.sg("status" if running else "stop")
    with world.workspace().lock():
        shutil.rmtree(clone)
    assert "sandgate recreate" in world.sg("status", code=1).stderr
    assert (
        "made the sandbox clone again" in (world.sg("recreate") if running else shell(world)).stderr
    )
    assert world.head(clone) == commit and (clone / "a").exists()
    assert (clone / "loose").exists()
    assert "WIP on main" in world.sg("rm", code=1).stderr
    world.push()
    assert world.head() == commit


def test_a_renamed_original_keeps_its_workspaces_and_restrictions(world):
    world.write({".sandgate.yaml": "network: {deny: [denied.test]}\n"})
    world.sh("git commit -qm agent --allow-empty")
    world.sg("init", "-w", "second")
    (world.repo / ".sandgate.yaml").unlink()
    old, clone = world.repo, world.clone
    world.repo = old.rename(old.with_name("renamed"))
    assert "has moved" in world.push().stderr
    assert world.subjects()[0] == "agent" and world.clone == clone
    assert len(world.sg("ls", "--json").json) == 2
    assert "denied.test" in world.sg("net", "rules").stdout
    # Another project at the old path is another project.
    world.git("clone", "-q", world.repo, old)
    assert world.sg("init", cwd=old).stdout.strip() != str(clone)


def test_an_original_that_may_be_a_fresh_clone_is_only_offered_the_workspace(world):
    world.sh("git commit -qm agent --allow-empty")
    old, clone, world.repo = world.repo, world.clone, world.root / "elsewhere"
    world.git("clone", "-q", old, world.repo, cwd=world.root)
    shutil.rmtree(old)
    assert f"sandgate init --adopt {clone}" in world.sg("status", code=1).stderr
    world.sg("init", "--adopt", clone)
    world.push()
    assert world.subjects()[0] == "agent" and world.clone == clone


def test_a_suspended_supervisor_is_reported_and_stop_ends_it(world):
    world.agent("git commit -qm work --allow-empty; echo x >loose")
    os.kill(supervisor := world.supervisor(), signal.SIGSTOP)
    try:
        commands = (["status"], ["ls"], ["shell"], ["push", "--yes"], ["allow", "a.test"])
        for child in [world.spawn("sandgate", *command) for command in commands]:
            assert "does not answer" in child.communicate(timeout=60)[1]
        assert world.spawn("sandgate", "stop").wait(60) == 0
    except BaseException:
        os.kill(supervisor, signal.SIGCONT)
        raise
    assert not world.labelled()
    assert (world.status()["ahead"], world.status()["dirty"]) == (1, ["loose"])


def test_a_supervisor_that_stays_stuck_is_ended_by_force(world):
    world.agent("git commit -qm work --allow-empty")
    # Being traced, it ignores the SIGCONT that `stop` tries first.
    program = "import ctypes, sys; print(ctypes.CDLL(None).ptrace(16, int(sys.argv[1]), 0, 0), flush=True); import os\nwhile True: os.wait4(-1, 0x40000000)"
    tracer = world.spawn("python3", "-c", program, str(world.supervisor()))
    require(tracer.stdout.readline() == "0\n", "the right to trace a process")
    stopping = world.spawn("sandgate", "stop")
    assert "ended by force" in stopping.communicate(timeout=60)[1] and not stopping.returncode
    assert not world.labelled()
    world.push()
    assert world.subjects()[0] == "work"


def test_a_rebuild_that_must_wait_does_not_keep_the_shell_out(world):
    world.commit({"conf.yml": "secret"})
    world.sh("mkdir app; git -C app init -q")
    world.configure(hide=["conf.yml"])
    assert "sandgate shell" in world.sh("true", code=1).stderr
    assert "not in force yet" in shell(world, "rm -rf app").stderr
    world.sh("test ! -e conf.yml")
