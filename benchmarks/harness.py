"""What the benchmarks share. Contenders take turns, so that a slow moment costs each the same."""

import json
import os
import shutil
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from support.world import World

from sandgate.workspace.untrusted import remove_tree


@contextmanager
def new_world():
    root = Path(tempfile.mkdtemp(prefix="sg-bench-")).resolve()
    try:
        with closing(World(root, os.environ["DOCKER_HOST"])) as world:
            yield world
    finally:
        remove_tree(root)


@contextmanager
def small_project():
    with new_world() as world:
        world.commit({"README": "x"})
        world.sh("true")
        yield world


def timed(work, *args, **options):
    began = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - began


def medians(rounds, *contenders):
    """Each contender returns its own time, so that it can leave its set-up out."""
    rows = [[contender() for contender in contenders] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*rows[1:], strict=True)]


def report(work, ours, name="", theirs=None, unit="s"):
    beside = f"{name} | {theirs:.3g} {unit} | {ours / theirs:.2f}" if theirs else "| |"
    print(f"| {work} | {ours:.3g} {unit} | {beside} |", flush=True)


def srt(world, *argv, allow=()):
    files = {"denyRead": [], "allowWrite": [], "denyWrite": []}
    settings = {
        "network": {"allowedDomains": list(allow), "deniedDomains": []},
        "filesystem": files,
    }
    (world.root / "srt.json").write_text(json.dumps(settings))
    path = f"{Path(shutil.which('node')).parent}:{world.env['PATH']}"
    argv = (os.environ["SRT"], "--settings", world.root / "srt.json", *argv)
    return world.run(*argv, env={"PATH": path})


def command(world, *argv):
    return lambda: timed(world.run, *argv)


def from_stopped(world, *argv):
    def contender():
        spent = timed(world.sg, "exec", "--", *argv)
        world.sg("stop")  # Lest its tear-down slow the next contender.
        return spent

    return contender


def cpu_seconds(process):
    """Its own, and those of its children, living or not."""
    family = [process, *process.children(recursive=True)]
    return sum(sum(member.cpu_times()[:4]) for member in family)


def percent_of_a_core(processes, seconds=20):
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    after = [cpu_seconds(process) for process in processes]
    return [100 * (end - start) / seconds for start, end in zip(before, after, strict=True)]
