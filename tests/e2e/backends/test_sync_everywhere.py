"""The quick tests' main scenarios of syncing and rewinding, on each engine and on a disk that ignores case."""

import os

import pytest
from scenarios.workspace import test_both_ways as both_ways
from scenarios.workspace import test_checkpoints as checkpoints
from scenarios.workspace import test_ignored_files as ignored
from scenarios.workspace import test_safe_clone as safe_clone
from support.disks import ExFat
from support.world import eventually

PLACES = ["podman", "exfat", pytest.param("kubernetes", marks=pytest.mark.node)]


@pytest.fixture(params=PLACES)
def world(request, make_world, engine, closing):
    if request.param == "kubernetes":
        return request.getfixturevalue("on_node")()
    if request.param == "podman":
        return make_world(request.getfixturevalue("private_engine")("podman"))
    request.getfixturevalue("as_root")
    world = make_world()
    world.configure(work_dir=str(closing(ExFat(world.root)).path))
    request.addfinalizer(lambda: world.sg("stop", "--all"))
    return world


test_either_way = both_ways.test_a_saved_file_crosses_either_way_with_no_command
test_merge = both_ways.test_changes_to_different_lines_are_merged_on_both_sides
test_git_dir = safe_clone.test_no_git_command_in_the_clone_writes_or_obeys_a_git_dir_of_the_agents


def test_conflict(world):
    both_ways.test_a_conflict_is_named_and_each_keeps_its_own_until_it_is_settled(
        world, "mine", "user"
    )


def test_rewind(world):
    checkpoints.test_what_a_hard_reset_destroys_comes_back_and_so_does_the_present(world, True)


def test_ignored_files(world):
    ignored.test_they_are_copied_and_named_and_what_can_be_made_again_is_not(world, "rm")


@pytest.mark.parametrize("world", ["exfat"], indirect=True)
def test_names_that_differ_only_in_case(world):
    world.agent(
        f"echo lower >a; mkdir Dir; echo 1 >Dir/x; {safe_clone.git_dir(world)}; mv lib/HEAD lib/head"
    )
    assert world.status()["withheld"] == ["lib/head"]
    world.agent(
        "rm -r lib; echo upper >A; mv Dir dir; mv README readme; mkdir .VSCode; touch .VSCode/x"
    )
    assert world.status()["withheld"] == [".VSCode/x"]
    assert sorted(os.listdir(world.clone)) == [
        ".git",
        ".gitignore",
        "a",
        "dir",
        "readme",
        "sandgate-review",
    ]
    world.write({"a": "edited\n", "dir/x": "2\n"}, world.clone)
    eventually(lambda: world.agent("cat a A dir/x") == "edited\nupper\n2")
    world.agent("rm a")
    world.status()
    assert (world.clone / "A").read_text() == "upper\n"


@pytest.mark.parametrize("world", ["exfat"], indirect=True)
def test_a_sandbox_stops_before_the_disk_is_full(world):
    """The disk has 64 MB. What does not fit stays in the volume, and a disk that fills ends the run."""
    world.agent("head -c 2000000 /dev/urandom >seed; for n in $(seq 40); do ln seed copy$n; done")
    assert "has no room" in world.sg("status", code=1).stderr
    world.agent("rm copy*")
    assert world.status()["dirty"] == ["seed"]
    sleeper = world.spawn("sandgate", "exec", "--", "sh", "-c", "echo begun; sleep 60")
    assert sleeper.stdout.readline() == "begun\n"
    disk = os.statvfs(world.clone)
    (world.clone.parent / "filler").write_bytes(bytes(disk.f_bavail * disk.f_frsize - 4 * 1024**2))
    assert sleeper.wait() == 125 and "the clone's disk has only" in sleeper.stderr.read()
