"""How soon each side has the other's work, and what checkpoints and waiting cost."""

import random
import time

import psutil
from harness import medians, new_world, percent_of_a_core, report, small_project, timed
from repositories import make_history
from support.world import eventually

from sandgate.base.container_paths import PYTHON

# An agent's hook, timed inside. Only a tool's call has a checkpoint made.
HOOK = """
began=$(date +%s%N); echo '{{}}' | {python} -IS /opt/sandgate/report.py {kind}; echo $(($(date +%s%N) - began))
"""
# It prints the time at which the file gets the text. Both sides have one clock.
AWAIT = "until grep -qx {text} d1/e1/f41; do sleep 0.01; done; date +%s.%N"


def following(sizes=(20_000, 200_000)):
    for files in sizes:
        with new_world() as world:
            make_history(world, files, 100)
            _following(world, f"{files:,} files")


def _following(world, size):
    name, clone = world.sg("up", "--json").json["container"], world.clone

    def after_a_pause(contender):
        def paused():
            time.sleep(1 + random.random())
            world.sh("true")  # It waits for any sync that the last contender has brought on.
            time.sleep(1)
            return contender(str(random.random()))

        return paused

    def commit(text):
        made = world.agent(f"echo {text} >>d0/e0/f0; git commit -qam more; git rev-parse HEAD")
        branch = clone / ".git/refs/heads/main"
        return timed(eventually, lambda: branch.read_text().strip() == made, pause=0.005)

    def agents_edit(text):
        began = float(world.agent(f"echo {text} >new; date +%s.%N"))
        eventually(
            lambda: (clone / "new").exists() and text in (clone / "new").read_text(), pause=0.005
        )
        return time.time() - began

    def users_edit(text):
        began = time.time()
        (clone / "d1/e1/f41").write_text(f"{text}\n")
        return float(world.agent(AWAIT.format(text=text))) - began

    def hook(kind, change):
        script = HOOK.format(python=PYTHON, kind=kind)
        return lambda text: int(world.agent(f"{change.format(text)}\n{script}")) / 1e9

    for work, contender in (
        ("A commit reaches the clone", commit),
        ("An edit reaches the clone", agents_edit),
        ("An edit reaches the agent", users_edit),
    ):
        report(f"{work}, {size}", *medians(7, after_a_pause(contender)))
    hooks = (hook("tool", "echo {} >new"), hook("tool", ":"), hook("working", ":"))
    changed, unchanged, plain = medians(7, *map(after_a_pause, hooks))
    report(f"A checkpoint adds, right after a write, {size}", changed - plain)
    report(f"A checkpoint adds, with nothing new, {size}", unchanged - plain)
    time.sleep(10)
    inside = world.engine.call("GET", f"/containers/{name}/json")["State"]["Pid"]
    processes = [psutil.Process(pid) for pid in (world.supervisor(), inside)]
    report(
        f"An idle sandbox, inside and out, {size}", sum(percent_of_a_core(processes, 60)), unit="%"
    )


def flood(sizes=(10_000, 100_000)):
    """Many new files that are not ignored."""
    for files in sizes:
        with small_project() as world:
            world.sg("up")
            time.sleep(2)
            world.agent(
                f"mkdir /workspace/new; cd /workspace/new; for d in $(seq {files // 100}); do mkdir $d;"
                " for f in $(seq 100); do echo $d $f >$d/$f; done; done; cd - >/dev/null; mv /workspace/new ."
            )
            began = time.time()
            time.sleep(1)
            command = world.spawn("sandgate", "exec", "--", "echo", "begun")
            report(f"A command starts, {files:,} new files", timed(command.stdout.readline))
            command.wait()
            eventually(lambda: (world.clone / "new/99/99").exists(), 600)
            with world.workspace().lock():
                report(f"The clone has them all, {files:,} new files", time.time() - began)
