"""Moving commits in large repositories, and making databases."""

import os
from contextlib import closing

from harness import (
    medians,
    new_world,
    report,
    small_project,
    timed,
)
from support.postgres import Postgres

from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.untrusted import remove_tree


def make_history(world, files, commits):
    """One commit adds every file, and each later one changes four."""

    def stream():
        for number in range(commits):
            yield f"commit refs/heads/main\ncommitter A <a@example.com> {10**9 + number} +0000\ndata 1\nc\n"
            for n in (
                [(number * 7919 + k * 104729) % files for k in range(4)] if number else range(files)
            ):
                text = "".join(f"line {row} of file {n}\n" for row in range(30)) + f"{number}\n"
                yield f"M 644 inline d{n % 40}/e{n // 40 % (files // 800)}/f{n}\ndata {len(text)}\n{text}"

    world.git("fast-import", "--quiet", stdin="".join(stream()))
    world.git("repack", "-adfq")
    world.git("reset", "-q", "--hard")


def add_commits(world, folder, number):
    script = f"for n in $(seq {number}); do f=new-$RANDOM$RANDOM; echo $f >$f; git add $f; git commit -qm $f; done"
    world.run("bash", "-ec", script, cwd=folder)


def repository(files=20_000, commits=5_000, rounds=5):
    size = f"{files:,} files, {commits:,} commits"
    with new_world() as world:
        world.git("config", "--global", "gc.auto", "0")
        make_history(world, files, commits)
        plain = world.root / "plain"

        def init():
            world.sg("rm", "--discard-work", code=None)
            os.sync()
            return timed(world.sg, "init")

        def clone():
            remove_tree(plain)
            os.sync()
            return timed(world.git, "clone", "-q", "--no-local", world.repo, plain)

        def by_hand():
            return timed(world.run, "sh", "-ec", "git fetch -q; git merge -q --ff-only", cwd=plain)

        def move(verb, source, number):
            def contender():
                add_commits(world, source, number)
                return timed(verb)

            return contender

        ours, theirs = medians(rounds, init, clone)
        report(f"`init`, {size}", ours, "`git clone --no-local`", theirs)
        for name, verb, source, number in (
            ("`pull` of 10", world.pull, world.repo, 10),
            ("`push` of 10", world.push, world.clone, 10),
            ("`push` of 1", world.push, world.clone, 1),
        ):
            ours, theirs = medians(rounds, move(verb, source, number), by_hand)
            report(f"{name}, {size}", ours, "Fetch and merge", theirs)
        world.sh("true")
        world.sg("stop")
        (idle,) = medians(9, lambda: timed(sync, world.workspace(), None))
        report(f"An idle sync, {size}", 1e3 * idle, unit="ms")


def scale():
    """Ten times the history and the files, then a large node_modules."""
    repository(200_000, 50_000, 1)
    with small_project() as world:
        world.commit({".gitignore": "node_modules\n"})
        world.pull()
        (before,) = medians(5, lambda: timed(world.status))
        world.write({f"node_modules/p{n // 20}/f{n}": "" for n in range(100_000)}, world.clone)
        (after,) = medians(5, lambda: timed(world.status))
        report("`status`, 100,000 files in node_modules", after, "Without them", before)


def databases():
    with small_project() as world, closing(Postgres()) as server:
        world.env["ADMIN"] = server.url()
        world.configure(databases={"admin_url": {"from_env": "ADMIN"}, "quota": 99})
        env = {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGUSER": "postgres"}
        script = "createuser u$$; createdb -O u$$ d$$"
        ours, theirs = medians(
            9,
            lambda: timed(world.sg, "db", "create"),
            lambda: timed(world.run, "sh", "-ec", script, env=env),
        )
        report("`db create`", ours, "`createuser`, `createdb`", theirs)
