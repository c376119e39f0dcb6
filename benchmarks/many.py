"""Many workspaces at once."""

import subprocess
import time
from contextlib import ExitStack, closing

import psutil
from harness import (
    command,
    cpu_seconds,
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
from support.terminal import Terminal
from support.world import eventually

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
