"""A signal during `push`, `pull` or `undo` leaves things untouched or finished."""

import os
import signal

import pytest
from support.tiers import in_ci
from support.world import eventually

FILES = 3000
WRITE = f"mkdir many; for n in $(seq {FILES}); do echo $n >many/$n; done; git rm -q old; echo two >README; git add .; git commit -qm many"
SIGNALS = [signal.SIGINT, signal.SIGHUP, signal.SIGKILL]


def interrupt(world, argv, begun, number, *, group=True):
    """As a terminal does it: git gets the signal too. Git is held still meanwhile."""
    child = world.spawn("sandgate", *argv, start_new_session=True)
    eventually(begun, pause=0)
    os.killpg(child.pid, signal.SIGSTOP)
    (os.killpg if group else os.kill)(child.pid, number)
    os.killpg(child.pid, signal.SIGCONT)
    child.wait()


def is_whole(world, folder):
    """Either tree, with nothing of the other."""
    assert world.git("status", "--porcelain", cwd=folder) == "?? mine"
    count = len(list(folder.glob("many/*")))
    assert count in (0, FILES) and (folder / "old").exists() == (count == 0)
    return count == FILES


@pytest.fixture
def ready(make_world):
    """A commit of many files in the sandbox clone, and an untracked file of the user's."""
    world = make_world()
    world.commit({"old": "old"})
    world.sg("init")
    world.run("sh", "-ec", WRITE, cwd=world.clone)
    world.write({"mine": "mine"})
    return world


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_push_and_undo(ready, number):
    world = ready
    interrupt(world, ["push", "--yes"], (world.repo / "many").exists, number)
    if number != signal.SIGKILL:
        is_whole(world, world.repo)
    world.push()
    assert is_whole(world, world.repo) and world.subjects().count("many") == 1
    interrupt(world, ["undo", "--yes"], lambda: not (world.repo / "many/1").exists(), number)
    if number == signal.SIGKILL or is_whole(world, world.repo):
        world.sg("undo", "--yes")
    assert not is_whole(world, world.repo)
    world.push()
    assert is_whole(world, world.repo)


def test_a_hang_up_under_nohup(ready):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        test_push_and_undo(ready, signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_staged_push(ready):
    interrupt(ready, ["push", "--yes", "--no-commit"], (ready.repo / "many").exists, signal.SIGKILL)
    ready.push("--no-commit")
    ready.git("commit", "-qm", "mine")
    assert is_whole(ready, ready.repo)


def test_a_git_that_outlives_the_push_is_waited_for(ready):
    interrupt(ready, ["push", "--yes"], (ready.repo / "many").exists, signal.SIGKILL, group=False)
    ready.push()
    assert is_whole(ready, ready.repo)
    ready.sg("undo", "--yes")


def test_an_edit_made_after_the_interruption_is_not_put_back(ready):
    interrupt(ready, ["push", "--yes"], (ready.repo / "many/10").exists, signal.SIGKILL)
    ready.write({"many/1": "my edit\n", "many/10": "1"})  # The second is one that was cut short.
    assert "cut short" in ready.sg("status").stderr
    assert "uncommitted changes to many/1\n" in ready.push(code=1).stderr
    assert ready.git("status", "--porcelain", "-uall") == "?? many/1\n?? mine"
    assert (ready.repo / "many/1").read_text() == "my edit\n"


def test_a_checkout_that_fails_is_put_back(ready):
    lock = ready.repo / ".git/refs/heads/main.lock"
    lock.touch()
    os.utime(lock, (1, 1))
    assert str(lock) in ready.push(code=1).stderr
    assert not is_whole(ready, ready.repo) and lock.exists()


@pytest.mark.parametrize(
    "number", in_ci(SIGNALS, signal.SIGINT, signal.SIGKILL), ids=lambda number: number.name
)
@pytest.mark.parametrize("running", [False, True])
def test_pull(world, number, running):
    world.commit({"old": "old"})
    world.sh("echo mine >mine")
    world.run("sh", "-ec", WRITE)
    if running:
        world.sg("up")
        # The agent's files cannot be watched from here, so its side does the watching.
        watcher = world.spawn(
            "sandgate",
            "exec",
            "--",
            "sh",
            "-c",
            "echo in; until [ -e many ]; do :; done; echo begun",
        )
        assert watcher.stdout.readline() == "in\n"
    interrupt(
        world,
        ["pull"],
        watcher.stdout.readline if running else (world.clone / "many").exists,
        number,
    )
    world.pull()
    assert is_whole(world, world.clone)
    assert (
        world.sh("git status --porcelain; git rev-parse HEAD").stdout
        == f"?? mine\n{world.head()}\n"
    )


def test_workspaces_that_push_at_once_all_land(make_world):
    world, names = make_world(), ["a", "b", "c", "d"]
    for name in names:
        world.sg("init", "-w", name)
    for round_ in "123":
        for name in names:
            world.commit({name + round_: name}, cwd=world.workspace(name).clone)
        pushes = [world.spawn("agent-push", "-w", name, "--yes") for name in names]
        assert [child.wait() for child in pushes] == [0] * 4, [c.stderr.read() for c in pushes]
        assert all((world.repo / (name + round_)).exists() for name in names)
    assert world.git("status", "--porcelain") == ""
