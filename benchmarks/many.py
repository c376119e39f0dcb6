"""Many workspaces at once."""

import re
import subprocess
import time
from contextlib import ExitStack, closing

import psutil
from harness import (
    command,
    cpu_seconds,
    from_stopped,
    medians,
    new_world,
    percent_of_a_core,
    report,
    small_project,
    timed,
)
from support import slim_image
from support.cluster import Cluster, Namespace
from support.node import GUEST, Node
from support.servers import Web
from support.several import join
from support.terminal import Terminal
from support.world import eventually

from sandgate.base import audit
from sandgate.sandbox.client.connection import Control
from sandgate.workspace import lookup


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
        report("20 sandboxes at once, each", together, "One alone", alone)


def with_fifty(world):
    for number in range(1, 50):
        world.sg("init", "-w", f"w{number}")


def listing():
    with small_project() as one, small_project() as fifty:
        with_fifty(fifty)
        ours, base = medians(15, command(fifty, "sandgate", "ls"), command(one, "sandgate", "ls"))
        report("`ls` with 50 workspaces", ours, "With one", base)
        # Each commit adds a file, and every fifth also changes one line that those all share.
        for world in (one, fifty):
            for number, ws in enumerate(lookup.every(world.home)):
                shared = {"shared": f"{number}\n"} if number % 5 == 0 else {}
                world.commit({f"file{number}": "x", **shared}, cwd=ws.clone)
            world.sg("ls")
        ours, base = medians(15, command(fifty, "sandgate", "ls"), command(one, "sandgate", "ls"))
        report("The same, with commits in each and conflicts among ten", ours, "With one", base)
        fifty.commit({"shared": "the user's\n"})
        report("The first `ls` after their base has moved", timed(fifty.sg, "ls"))
        assert sum(bool(each["conflicts"]) for each in fifty.sg("ls", "--json").json) == 10


def several():
    """A project with a second repository under `with`, beside one without. Then a full audit record."""
    commit = "date +%N >a; git add a; git commit -qm a"
    with small_project() as one, small_project() as two:
        join(two).sh("true")
        ours, base = medians(7, from_stopped(two, "true"), from_stopped(one, "true"))
        report("`exec -- true` with two repositories, sandbox stopped", ours, "With one", base)
        ours, base = medians(
            7, command(two, "sandgate", "status"), command(one, "sandgate", "status")
        )
        report("`status` with two", ours, "With one", base)

        def pushing(world, script):
            def contender():
                world.sh(script)
                world.sg("stop")
                return timed(world.push)

            return contender

        ours, base = medians(
            5, pushing(two, f"{commit}; cd ../api; {commit}"), pushing(one, commit)
        )
        report("`push` of a commit in each of two", ours, "Of one in one", base)
        one.task(commit)
        one.push()
        lines = one.home.audit.read_bytes()
        unrelated = re.sub(rb"[0-9a-f]{10,}", b"0" * 10, lines)
        for name in ("audit.log.1", "audit.log"):
            filling = unrelated * ((audit.MAX_FILE_BYTES - len(lines)) // len(unrelated) - 1)
            one.home.audit.with_name(name).write_bytes(filling + lines * (name == "audit.log"))
        for words in (["audit"], ["audit", "--commit", one.head()], ["usage", "--all"]):
            (ours,) = medians(3, command(one, "sandgate", *words))
            report(f"`{' '.join(words[:2])}` on a full record", ours)


def board():
    """Ten agents sleep. Each in turn then reports a step, as a hook would, or makes a commit."""
    step = """echo '{"prompt": "%s"}' | /own/bin/python3 /opt/sandgate/report.py prompt"""
    with small_project() as world:
        with_fifty(world)
        names = [f"w{number}" for number in range(1, 11)]
        for name in names:
            world.task("sleep 900", "-w", name, "--detach")
        with closing(Terminal(world, columns=80, rows=24)) as screen:
            screen.type("exec sandgate board")
            screen.wait("50 workspaces, 10 running")
            time.sleep(15)  # It counts the commits of those that are stopped.
            process = psutil.Process(int(screen.tmux("display-message", "-p", "#{pane_pid}")))
            (idle,) = percent_of_a_core([process])
            report("An idle board, 10 of 50 running", idle, unit="%")

            def slowest(script, sign):
                times = []
                for number, name in enumerate(names, 1):
                    Control.of(world.workspace(name)).run(["sh", "-c", script], as_user=True)
                    times.append(timed(eventually, lambda n=number: screen.screen.count(sign) >= n))
                    time.sleep(0.37)  # Out of step with any polling.
                return max(times)

            report("The slowest of ten steps to show there", slowest(step % "go on", " working "))
            report("The slowest of ten commits", slowest("git commit -qm x --allow-empty", " +1 "))


def cluster():
    """What a pod's sandbox costs this machine. The emulated guest is its node."""
    subprocess.run([GUEST, "up"], check=True, stdout=subprocess.DEVNULL)
    with ExitStack() as stack:
        stack.callback(subprocess.run, [GUEST, "down"])
        started = stack.enter_context(closing(Cluster()))
        node = stack.enter_context(closing(Node(started)))
        namespace = stack.enter_context(closing(Namespace(started, "privileged")))
        world = stack.enter_context(new_world())
        node.offer_volumes(namespace, 1)
        world.commit({"README": "x"})
        world.env |= started.env
        world.configure(engine=namespace.settings(), limits={"memory": "768m"})
        slim_image.use(world)
        world.sg("up")
        time.sleep(20)
        supervisor = psutil.Process(world.supervisor())
        family = [supervisor, *supervisor.children(recursive=True)]
        memory = sum(member.memory_full_info().uss for member in family)
        report(
            "On a cluster: the private memory of a supervisor and its `kubectl`",
            memory / 1e6,
            unit="MB",
        )
        report("Their CPU to start the sandbox, and for its first 20 s", cpu_seconds(supervisor))
        (idle,) = percent_of_a_core([supervisor], 60)
        report("Their CPU when it is idle", idle, unit="%")
        world.spawn(
            "sandgate",
            "exec",
            "--",
            "sh",
            "-c",
            "while sleep 10; do date >>a; git add a; git commit -qm a; done",
        )
        (busy,) = percent_of_a_core([supervisor], 60)
        report("Their CPU with a commit every 10 s", busy, unit="%")
