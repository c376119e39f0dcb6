"""Getting into a sandbox."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil
from harness import (
    command,
    from_stopped,
    medians,
    report,
    small_project,
    srt,
    timed,
)
from support import release
from support.editor import PUPPET, Editor
from support.machine import ROOT
from support.servers import Model
from support.shared import BUILD_ENV
from support.world import World, eventually

from sandgate.agents.registry import BUILT_IN
from sandgate.workspace.untrusted import remove_tree


def entering():
    with small_project() as world:
        world.configure(network={"presets": ["packages"]})  # As by default, the gateway opens TLS.
        image = world.sg("build", "claude", "--json").json["tag"]

        def peer():
            return timed(srt, world, "true")

        plain = command(world, "docker", "run", "--rm", "--network", "none", image, "true")
        ours, docker, theirs = medians(21, from_stopped(world, "true"), plain, peer)
        report("`exec -- true`, stopped", ours, "`docker run --rm`", docker)
        report("The same", ours, "`srt true`", theirs)
        name = world.sg("up", "--json").json["container"]
        options = ("-w", "default", "-e", "A=1", "--no-services", "--here")
        ours, with_options, docker, theirs = medians(
            21,
            command(world, "sandgate", "exec", "--", "true"),
            command(world, "sandgate", "exec", *options, "--", "true"),
            command(world, "docker", "exec", name, "true"),
            peer,
        )
        report("`exec -- true`, up", ours, "`docker exec`", docker)
        report("The same", ours, "`srt true`", theirs)
        report("The same, with every option", with_options, "`docker exec`", docker)
        memory = psutil.Process(world.supervisor()).memory_info().rss
        report("A supervisor's memory", memory / 1e6, unit="MB")


def commands():
    with small_project() as world:
        words = ("--help", "path", "status")
        typer = command(world, sys.executable, "-c", "import typer")
        base, *times = medians(15, typer, *(command(world, "sandgate", word) for word in words))
        for word, spent in zip(words, times, strict=True):
            report(f"`{word}`", spent, "`import typer`", base)


def take_turn(client, script):
    assert "result" in client.reply(client.begin_prompt(script))


def editor():
    """Claude Code's adapter is timed through Sandgate, and through a plain pipe into the sandbox."""
    with small_project() as world, closing(Model(world.root, "true")) as model:
        model.serve(world, "anthropic")
        argv = BUILT_IN["claude"].acp_argv([], ask=False)

        def conversation(*words):
            began = time.perf_counter()
            client = Editor(world, *words) if words else Editor(world, command=piped)
            client.open(None if words else world.workspace().inside)
            return client, time.perf_counter() - began

        def opening(*words):
            client, spent = conversation(*words)
            client.close()
            return spent

        opening("claude")
        piped = ["sandgate", "exec", "--", *argv]
        [stopped] = medians(7, lambda: (world.sg("stop"), opening("claude"))[1])
        report("An editor's first conversation, stopped", stopped)
        world.sg("up", "claude")
        ours, plain = medians(7, lambda: opening("claude"), opening)
        report("The same, up", ours, "A plain pipe", plain)

        (world.root / "puppet.py").write_text(PUPPET)
        world.sg("cp", world.root / "puppet.py", ":/home/agent/puppet.py")
        puppet = ["python3", "/home/agent/puppet.py"]
        world.configure(agents={"claude": {"command": "false", "acp": puppet}})
        world.sg("stop")
        piped = ["sandgate", "exec", "--", *puppet]
        clients = [conversation("claude")[0], conversation()[0]]
        turns = {
            "An empty turn": "pass",
            "A turn of 5,000 pieces": "for n in range(5000): say('word ')",
        }
        for name, script in turns.items():
            ours, plain = medians(7, *(partial(timed, take_turn, each, script) for each in clients))
            report(name, ours, "A plain pipe", plain)


def containers():
    with small_project() as plain, small_project() as docked:
        docked.configure(containers={"enabled": True})
        starts = [from_stopped(world, "true") for world in (docked, plain)]
        ours, without, used = medians(15, *starts, from_stopped(docked, "docker", "ps"))
        report("`exec -- true` with `containers.enabled`", ours, "Without", without)
        report("`exec -- docker ps`, stopped", used, "`exec -- true`", ours)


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
