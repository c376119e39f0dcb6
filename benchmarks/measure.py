"""Sandgate and each baseline take turns within one run. Prints medians and their ratio."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from support import release
from support.postgres import Postgres
from support.servers import Web, certificate
from support.shared import BUILD_ENV
from support.world import ROOT, World, eventually

from sandgate.workspace.sync.syncing import sync
from sandgate.workspace.untrusted import remove_tree

GIGABYTE = 10**9
SMALL_REQUESTS = """
import http.client, statistics, sys, time
connection, times = http.client.HTTPConnection(sys.argv[1]), []
for _ in range(1000):
    began = time.perf_counter()
    connection.request("GET", sys.argv[2])
    connection.getresponse().read()
    times.append(time.perf_counter() - began)
print(statistics.median(times))
"""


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


def entering():
    with small_project() as world:
        image = world.sg("build", "claude", "--json").json["tag"]

        def command(*argv):
            return lambda: timed(world.run, *argv)

        def stopped():
            spent = timed(world.sg, "exec", "--", "true")
            world.sg("stop")  # Lest its tear-down slow the next contender.
            return spent

        def peer():
            return timed(srt, world, "true")

        plain = command("docker", "run", "--rm", "--network", "none", image, "true")
        ours, docker, theirs = medians(15, stopped, plain, peer)
        report("`exec -- true`, stopped", ours, "`docker run`", docker)
        report("`exec -- true`, stopped", ours, "`srt true`", theirs)
        words = ("--help", "path", "status")
        typer = command(sys.executable, "-c", "import typer")
        base, *times = medians(15, typer, *(command("sandgate", word) for word in words))
        for word, spent in zip(words, times, strict=True):
            report(f"`{word}`", spent, "`import typer`", base)
        name = world.sg("up", "--json").json["container"]
        inside = command("sandgate", "exec", "--", "true")
        ours, docker, theirs = medians(15, inside, command("docker", "exec", name, "true"), peer)
        report("`exec -- true`, up", ours, "`docker exec`", docker)
        report("`exec -- true`, up", ours, "`srt true`", theirs)
        supervisor = psutil.Process(world.supervisor())
        report("An idle supervisor's CPU", supervisor.cpu_percent(10), unit="%")
        report("An idle supervisor's memory", supervisor.memory_info().rss / 1e6, unit="MB")


def containers():
    with small_project() as plain, small_project() as mirrored, small_project() as docked:
        mirrored.configure(workspace="mirrored")
        mirrored.sg("recreate")
        docked.configure(containers={"enabled": True})

        def stopped(world, *argv):
            def contender():
                spent = timed(world.sg, "exec", "--", *argv)
                world.sg("stop")
                return spent

            return contender

        starts = [stopped(world, "true") for world in (docked, plain, mirrored)]
        ours, shared, without, used = medians(15, *starts, stopped(docked, "docker", "ps"))
        report("`exec -- true` with `containers.enabled`", ours, "without, shared", shared)
        report("The same", ours, "without, mirrored", without)
        report("`exec -- docker ps`, stopped", used, "`exec -- true`", ours)


def network():
    with small_project() as world, closing(Web()) as site:
        world.configure(network={"allow": [site.rule]})
        world.sg("up")
        curl = f"no_proxy= NO_PROXY= curl -fso /dev/null -w %{{speed_download}} {site.url}/bytes/{GIGABYTE}"
        ours, theirs = medians(
            5,
            lambda: float(world.sh(curl).stdout) / 1e6,
            lambda: float(srt(world, "-c", curl, allow=["127.0.0.2"]).stdout) / 1e6,
        )
        report("1 GB download", ours, "`srt`", theirs, "MB/s")
        for extra in (0, 1000):
            world.configure(network={"allow": [*(f"*.n{n}.test" for n in range(extra)), site.rule]})
            client = ("python3", "-c", SMALL_REQUESTS)
            ours, direct = medians(
                3,
                lambda c=client: (
                    1e3 * float(world.sg("exec", "--", *c, "127.0.0.1:7780", site.url).stdout)
                ),
                lambda c=client: 1e3 * float(world.run(*c, site.rule, "/").stdout),
            )
            report(f"A small request, {extra + 1:,} rules", ours, "direct", direct, "ms")


def opened():
    with small_project() as world:
        tls = certificate(world.root)
        world.env["SSL_CERT_FILE"] = str(tls[0])
        with closing(Web(tls=tls)) as read_only, closing(Web(tls=tls)) as allowed:
            world.configure(network={"allow": [allowed.rule], "read_only": [read_only.rule]})
            world.sg("up")

            def speed(site):
                curl = f"curl -kfso /dev/null -w %{{speed_download}} {site.url}/bytes/{GIGABYTE}"
                return lambda: float(world.sh(curl).stdout) / 1e6

            ours, unopened = medians(5, speed(read_only), speed(allowed))
            report("1 GB over TLS, read-only", ours, "the same, unopened", unopened, "MB/s")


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
            report(f"{name}, {size}", ours, "fetch and merge", theirs)
        world.sh("true")
        world.sg("stop")
        (idle,) = medians(9, lambda: timed(sync, world.workspace(), None))
        report(f"An idle sync, {size}", 1e3 * idle, unit="ms")


def scale():
    """Ten times the history alone, then ten times the files too, then a large node_modules."""
    repository(20_000, 50_000, 1)
    repository(200_000, 50_000, 1)
    with small_project() as world:
        world.commit({".gitignore": "node_modules\n"})
        world.pull()
        (before,) = medians(5, lambda: timed(world.status))
        world.write({f"node_modules/p{n // 20}/f{n}": "" for n in range(100_000)}, world.clone)
        (after,) = medians(5, lambda: timed(world.status))
        report("`status`, 100,000 files in node_modules", after, "without them", before)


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


def parallel():
    with small_project() as world, closing(Web()) as site:
        world.configure(network={"allow": [site.rule]})
        script = f"git commit -qm work --allow-empty; curl -fso /dev/null {site.url}/bytes/20000000"
        for number in range(20):
            world.sg("init", "-w", f"w{number}")

        def each_of(number):
            began = time.perf_counter()
            argv = (
                ("sandgate", "exec", "-w", f"w{n}", "--", "sh", "-ec", script)
                for n in range(number)
            )
            for child in [world.spawn(*words) for words in argv]:
                assert child.wait() == 0, child.stderr.read()
            eventually(lambda: not world.labelled(), 60)
            return (time.perf_counter() - began) / number

        together, alone = medians(2, lambda: each_of(20), lambda: each_of(1))
        report("20 sandboxes at once, each", together, "one alone", alone)


@contextmanager
def bare_engine():
    """A private one that has only the base image. It needs root on Debian."""
    script, folder = ROOT / "scripts/engine", Path(tempfile.mkdtemp(dir="/var/tmp"))
    usual = subprocess.check_output([script, "up"], text=True).strip().removeprefix("unix://")
    (folder / "base.tar").symlink_to(Path(usual).parent.parent / "base.tar")
    env = os.environ | {"ENGINE_ROOT": str(folder)}
    url = subprocess.check_output([script, "up"], text=True, env=env).strip()
    try:
        yield url
    finally:
        subprocess.run([script, "down"], env=env, check=True)
        eventually(lambda: not (folder / "docker/pid").exists())
        subprocess.run(["umount", "-q", folder / "docker/run/netns/default"], check=False)
        remove_tree(folder)


def first_start():
    """Beside the first release, whose image held every agent."""

    def stored(world):
        used = world.engine.call("GET", "/system/df")
        return used["LayersSize"] + sum(each["UsageData"]["Size"] for each in used["Volumes"] or ())

    def measure(code):
        with bare_engine() as url, closing(World.make(url)) as world:
            world.env |= BUILD_ENV | code
            before = stored(world)
            os.sync()
            spent = timed(world.run, "agent-start", "claude", "--", "--version")
            world.sg("stop")
            return spent, (stored(world) - before) / 1e6

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = measure({}), measure(release.unpack(Path(folder)))
    report("The first `agent-start claude`", ours[0], "the first release", theirs[0])
    report("What that stores", ours[1] / 1e3, "the first release", theirs[1] / 1e3, "GB")


GROUPS = {
    group.__name__: group
    for group in (
        entering,
        first_start,
        containers,
        network,
        opened,
        repository,
        databases,
        parallel,
        scale,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"there is no group {unknown.pop()}; there are: {', '.join(GROUPS)}")
    print("| Work | Sandgate | Baseline | Its figure | Ratio |\n|---|---|---|---|---|")
    for chosen in sys.argv[1:] or GROUPS:
        GROUPS[chosen]()
