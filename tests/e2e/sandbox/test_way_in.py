"""Whatever happened to the agent's side, a shell opens and `recreate` repairs it."""

import os
import signal

import pytest
from scenarios.sandbox.test_way_in import shell
from support.tiers import in_ci
from support.world import eventually

DAMAGE = {
    "every mode": "chmod -R 000 . || :",
    "every mode, deepest first": "find . -depth -exec chmod 000 {} + || :",
    "no git dir": "rm -rf .git || :",
    "no HEAD": "rm .git/HEAD",
    "no objects": "rm -rf .git/objects/*",
    "an empty ref": ": >.git/refs/heads/main",
    "a broken config": "echo '[' >.git/config; echo '[' >~/.gitconfig",
    "a broken index": "echo x >.git/index",
    "a pipe for a config": "rm .git/config; mkfifo .git/config",
    "a pipe for an ignore file": "mkdir d; mkfifo d/.gitignore",
    "a closed home": "echo exit >~/.bashrc; touch ~/.codex; chmod 000 ~",
}


@pytest.mark.parametrize("damage", in_ci(DAMAGE, "every mode", "no git dir", "a pipe for a config"))
def test_a_shell_opens_and_recreate_keeps_the_work(world, damage):
    world.agent("echo a >a; git add a; git commit -qm work")
    world.status()
    world.agent(f"echo loose >loose; {DAMAGE[damage]}")
    world.sg("stop")
    if "broken" in damage:  # The next sync then needs the agent's git to work.
        world.commit({"mine": "mine"}, "in the ide", cwd=world.clone)
    assert shell(world).stdout == "in\n"
    world.sg("recreate")
    assert (
        world.sh("git log --format=%s | grep work; git status --short").stdout == "work\n?? loose\n"
    )


def test_a_shell_opens_while_the_first_sync_hangs(engine, make_world):
    world = make_world()
    world.sh("true")
    world.sg("up")
    with world.workspace().lock():
        world.agent("mkdir d; touch d/f; mkfifo d/.gitignore")
        os.kill(world.supervisor(), signal.SIGKILL)
    done = shell(world, "exec 3<>d/.gitignore; rm d/.gitignore; echo in")
    assert done.stdout == "in\n" and "still under way" in done.stderr
    assert world.status()["dirty"] == ["d/f"]


@pytest.mark.full
def test_a_commit_that_is_large_beside_the_memory_limit_arrives(engine, make_world):
    world = make_world()
    world.configure(limits={"memory": "200m"})
    world.sh(
        "head -c 100M /dev/urandom >big; git -c core.compression=0 add big; git commit -qm big"
    )
    assert world.subjects(world.clone)[0] == "big"


def test_a_relay_that_the_agent_has_suspended_is_woken(world):
    world.agent("(sleep 0.5; pkill -STOP -x sandgate-relay) >/dev/null 2>&1 &")
    (container,) = world.labelled()
    eventually(lambda: b"T" in world.engine.execute(container["Id"], ["ps", "-eo", "stat="]))
    child = world.spawn("sandgate", "shell")
    assert child.communicate("echo in", timeout=25)[0] == "in\n"
