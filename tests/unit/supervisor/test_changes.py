"""A mirrored clone follows the agent by events, and by polling where there are none."""

import sys
from contextlib import suppress

import psutil
import pytest
from support.world import committing, eventually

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
