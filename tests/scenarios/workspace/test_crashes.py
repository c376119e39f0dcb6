"""`kill -9` at every step, and two commands at once."""

import itertools
import shutil
import signal

import pytest
from support.machine import PATH
from support.tiers import in_ci
from support.world import committing, eventually

# By its whole path, the command runs as a process of its own, which can be killed.
SANDGATE = shutil.which("sandgate", path=PATH)
# Stands in for git, and kills its caller just before or just after the Nth command that writes.
WRAPPER = """#!/bin/sh
case " $* " in
  *" init "* | *" update-ref "* | *" read-tree "* | *" pack-objects "* | *" unpack-objects "* | \\
  *" index-pack "* | *" merge "* | *" update-index "* | *" commit-tree "*) ;;
  *) exec {git} "$@" ;;
esac
tick() {{ echo >>{count}; [ "$(wc -l <{count})" -ne "$KILL_AT" ] || {{ kill -$SIGNAL $PPID; exit 1; }}; }}
tick; {git} "$@"; code=$?; tick; exit $code
"""


def killed_runs(world, argv, stride, prepare, number):
    folder, count = world.root / "bin", world.root / "count"
    world.write({"git": WRAPPER.format(git=shutil.which("git"), count=count)}, folder)
    (folder / "git").chmod(0o755)
    for step in itertools.count(1):
        prepare(step)
        count.write_text("")
        env = {
            "PATH": f"{folder}:{world.env['PATH']}",
            "KILL_AT": str(stride * step),
            "SIGNAL": str(int(number)),
        }
        if not world.run(SANDGATE, *argv, env=env, code=None).returncode:
            return
        yield step


def crashes(world, *argv, prepare=lambda step: None, number=signal.SIGKILL, stride=2):
    """Yields after each killed run, until one gets through.

    A `stride` of 2 kills after each write, 1 before each too, and 3 takes every third of those.
    """
    kills = 0
    for kills in killed_runs(world, argv, stride, prepare, number):
        yield kills
    assert kills >= 2


def test_init(world):
    for _ in crashes(world, "init"):
        world.sg("init")
        assert world.head(world.clone) == world.head() and world.status()["dirty"] == []
        world.sg("rm")


def test_ctrl_c_during_init_leaves_nothing(world):
    for _ in crashes(world, "init", number=signal.SIGINT):
        assert not any(world.home.default_work_dir.iterdir())
        assert not any((world.home.state / "workspaces").iterdir())


@pytest.mark.parametrize("stride", in_ci([1, 3], 3))
def test_sync(world, stride):
    """The supervisor's own git fails meanwhile, so it is the command that syncs."""
    paused = world.root / "paused"
    failing = f'#!/bin/sh\n[ ! -e {paused} ] && exec {shutil.which("git")} "$@"\n'
    world.write({"failing/git": failing}, world.root)
    (world.root / "failing/git").chmod(0o755)
    world.sg("up", env={"PATH": f"{world.root}/failing:{world.env['PATH']}"})
    with world.workspace().lock():
        paused.touch()

    def prepare(step):
        world.agent(f"{committing(f'a{step}')}; echo {step} >>agents")
        world.write({f"users/{step}": "u"}, world.clone)

    for step in crashes(world, "status", prepare=prepare, stride=stride):
        status = world.status()
        assert (status["ahead"], status["warnings"]) == (step, [])
        assert sorted(status["dirty"]) == sorted(
            ["agents", *(f"users/{n}" for n in range(1, step + 1))]
        )
        assert world.agent("cat agents") == (world.clone / "agents").read_text().strip()
    paused.unlink()
    world.ide("fsck")


@pytest.mark.parametrize(
    ("running", "stride"), in_ci([(False, 2), (True, 2), (True, 3)], (True, 3))
)
def test_pull(world, running, stride):
    world.agent_commit("a")
    if not running:
        world.sg("stop")
    for step in crashes(
        world, "pull", prepare=lambda n: world.commit({f"u{n}": "u"}), stride=stride
    ):
        world.pull()
        assert (world.clone / f"u{step}").exists() and world.ide("status", "--porcelain") == ""
    world.push()
    assert world.subjects().count("agent a") == 1
    assert world.agent("git fsck --no-dangling; git status --porcelain") == ""


@pytest.mark.full
def test_push_of_a_path(world):
    def prepare(step):
        world.agent(f"mkdir -p d; touch d/{step} {step}; git add .; git commit -qm 'both {step}'")

    for step in crashes(world, "push", "--yes", "d", prepare=prepare):
        world.push("d", code=None)
        assert (world.repo / f"d/{step}").exists() and not (world.repo / str(step)).exists()
        world.push()
        assert world.git("rev-parse", "HEAD^{tree}") == world.agent("git rev-parse HEAD^{tree}")
        assert world.subjects().count(f"both {step}") == 2


@pytest.mark.full
def test_pull_after_a_rewrite(world):
    world.sg("init")

    def prepare(step):
        world.commit({f"u{step}": "u"})
        world.pull()
        world.commit({f"a{step}": "a"}, f"a{step}", cwd=world.clone)
        world.git("commit", "-q", "--amend", "-m", f"amended {step}")

    for step in crashes(world, "pull", prepare=prepare):
        world.pull()
        world.push()
        assert world.subjects()[:2] == [f"a{step}", f"amended {step}"]


@pytest.mark.full
def test_a_change_of_base_is_all_or_nothing(world):
    world.git("branch", "release")
    world.commit({"only-main": "x"})
    world.agent_commit("a")

    def back_to_main(_):
        world.pull("--branch", "main")

    for _ in crashes(world, "pull", "--branch", "release", prepare=back_to_main):
        status = world.status()
        assert (status["base"] == "main") == (world.clone / "only-main").exists()
        assert status["dirty"] == [] and world.ide("rev-parse", f"origin/{status['base']}")
        assert status["behind"] == 0


@pytest.mark.parametrize(("how", "stride"), in_ci([((), 1), ((), 3), (("--squash",), 2)], ((), 3)))
def test_push(world, how, stride):
    def prepare(step):
        world.agent_commit(f"a{step}")
        world.commit({f"u{step}": "u"})

    for step in crashes(world, "push", "--yes", *how, prepare=prepare, stride=stride):
        world.push(*how)
        assert world.subjects().count(f"agent a{step}") == 1
        assert world.git("status", "--porcelain") == "" and world.status()["ahead"] == 0
    world.git("fsck")


def test_commands_at_once(world):
    starts = [world.spawn("sandgate", "exec", "--", "true") for _ in range(3)]
    assert [child.wait() for child in starts] == [0, 0, 0], [c.stderr.read() for c in starts]
    eventually(lambda: not world.labelled())
    world.agent_commit("a")
    world.commit({"u": "u"})
    racing = [world.spawn(*argv) for argv in (["agent-push", "--yes"], ["agent-pull"]) * 2]
    for child in racing:
        assert child.wait() == 0 or "push again" in child.stderr.read()
    world.push()
    assert world.subjects().count("agent a") == 1 and (world.repo / "u").exists()
