"""A workspace costs no more after long use than it did on its first day."""

import re
import subprocess

import pytest


def git_calls(world):
    log = world.root / "calls"
    log.write_text("")
    real = world.run("sh", "-c", "command -v git").stdout.strip()
    world.sg("status", env=world.program("git", f'echo >>{log}; exec {real} "$@"'))
    return len(log.read_text())


def test_status_makes_as_many_git_calls_after_many_pushes_as_after_two(world):
    world.sg("init")
    calls = []
    for number in range(8):
        world.commit({f"a{number}": "x"}, cwd=world.clone)
        world.push("--branch", f"try-{number}", *["--squash"] * (number % 2))
        world.commit({f"u{number}": "x"})
        if number in (2, 7):
            calls.append(git_calls(world))
    assert calls[0] == calls[1]


@pytest.mark.full
def test_packs_are_merged(world):
    world.sg("up")
    for number in range(15):
        world.commit({f"u{number}": "x"})
        world.pull()
        world.sh(f"touch a{number}; git add .; git commit -qm a{number}")
        world.push()
    for top in (world.home.state, world.clone):
        assert max(len(list(pack.glob("*.pack"))) for pack in top.rglob("pack")) <= 13
    assert int(world.sh("git fsck --no-dangling; ls .git/objects/pack | wc -l").stdout) <= 6
    world.ide("fsck")
    world.sg("undo", "--yes")
    assert world.subjects()[0] == "user u14"


@pytest.mark.full
def test_old_samples_of_a_changing_file_are_dropped(world):
    world.sg("up")
    world.write({"stray": "the user's own"}, world.root)
    stray = world.ide("hash-object", "-w", world.root / "stray")
    for _ in range(8):
        world.sh("head -c 5000000 /dev/urandom >big")
    world.sh("git commit -qm work --allow-empty")
    inside = world.sh("du -sk .. | cut -f1").stdout

    def size(folder):
        return int(subprocess.check_output(["du", "-sk", folder]).split()[0])

    # The checkpoints keep each version on purpose.
    state = size(world.home.state) - size(world.workspace().paths.checkpoint_objects)
    assert max(int(inside), size(world.clone), state) < 22_000
    world.ide("cat-file", "-e", stray)
    world.ide("fsck")
    world.push("--commit-all")
    assert (world.repo / "big").read_bytes() == (world.clone / "big").read_bytes()


@pytest.mark.full
def test_many_deleted_branches_are_kept_together_and_summed_up(world):
    script = r"""for n in $(seq 2000); do
        printf 'commit refs/heads/b%s\ncommitter A <a@b> %s +0000\ndata 2\nx\nfrom main\n\n' $n $n
    done | sed "s/^from main/from $(git rev-parse HEAD)/" | git fast-import --quiet"""
    world.sh(script)
    assert len(world.sg("rm", code=1).stderr.splitlines()) < 25
    last = world.ide("rev-parse", "b2000")
    world.sh(
        "git for-each-ref --format='delete %(refname)' 'refs/heads/b*' | git update-ref --stdin"
    )
    assert len(world.ide("for-each-ref").splitlines()) < 50
    assert world.ide("for-each-ref", "--contains", last)
    said = world.sg("rm", code=1).stderr
    counts = re.findall(r"(\d+) unpushed commit", said.replace(",", ""))
    assert sum(map(int, counts)) == 2000 and len(said.splitlines()) < 25


def test_removed_workspaces_leave_no_file(world):
    for name in ("one", "two"):
        world.sh("git commit -qm work --allow-empty", "-w", name)
        world.push("-w", name)
        world.sg("rm", "-w", name)
    left = {file for file in world.home.state.rglob("*") if file.is_file()}
    home = world.home
    assert left == {home.owner_file, home.identity(world.repo), home.audit, home.audit_lock}
