"""The clone follows the agent by events, and by polling where there are none."""

import sys
from contextlib import suppress

import psutil
import pytest
from support.world import committing, eventually

from sandgate.workspace import stamps

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only a sandbox has inotify there")


def watcher(world):
    family = psutil.Process(world.supervisor()).children(recursive=True)
    for process in family:
        with suppress(psutil.Error):
            if process.name() == "sandgate-watch":
                return process
    return None


def test_files_in_new_and_newly_unignored_folders_follow(world):
    world.agent("mkdir ignored")
    eventually(lambda: watcher(world))
    for script, path in (
        ("mkdir -p a/b; echo 1 >a/b/one", "a/b/one"),
        ("echo 2 >a/b/two", "a/b/two"),
        (": >.gitignore; echo 3 >ignored/three", "ignored/three"),
        ("echo 4 >ignored/four", "ignored/four"),
    ):
        world.agent(script)
        eventually(
            (world.clone / path).exists, 8
        )  # An idle sandbox is looked at less often than this.


def test_commits_follow_after_the_watcher_is_killed(world):
    world.sg("up")
    eventually(lambda: watcher(world)).kill()
    world.agent(committing("a"))
    eventually(lambda: world.subjects(world.clone)[0] == "agent a", 8)


def watched(world):
    """Once the looks that the watcher's start brings on are over."""
    world.sg("up")
    process = eventually(lambda: watcher(world))
    eventually(lambda: not is_looked_at(world, "true"))
    return process


def is_looked_at(world, script):
    index = next(world.root.rglob(".sandgate-git"), world.root) / "source"
    before = stamps.of_file(index)
    world.sh(script)
    return stamps.of_file(index) != before


@pytest.mark.parametrize(
    ("before", "script", "path"),
    [
        ("true", "echo new >file", "file"),
        ("true", "mkdir -p a/b; echo new >a/b/file", "a/b/file"),
        ("mkdir ignored; : >ignored/f; git add -f ignored/f", "echo new >ignored/f", "ignored/f"),
        ("mkdir .git/info; echo own >.git/info/exclude; mkdir own", "echo new >own/f", "own/f"),
    ],
)
def test_only_a_command_that_changed_something_waits_for_a_look(world, before, script, path):
    watched(world)
    world.sh(before)
    eventually(lambda: not is_looked_at(world, "true"))
    assert is_looked_at(world, script)
    assert (world.clone / path).read_text() == "new\n"


def test_a_watcher_that_is_suspended_is_not_taken_to_say_no(world):
    process = watched(world)
    process.suspend()
    try:
        world.sh(committing("a"))
        assert world.subjects(world.clone)[0] == "agent a"
    finally:
        process.resume()


def test_a_branch_may_be_named_like_a_file_of_gits(world):
    watched(world)
    world.sh("git switch -qc search/index")
    eventually(lambda: not is_looked_at(world, "true"))
    world.sh("git update-ref HEAD $(git commit-tree -m moved -p HEAD HEAD^{tree})")
    assert world.subjects(world.clone)[0] == "moved"
