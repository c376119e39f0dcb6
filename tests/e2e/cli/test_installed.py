"""The installed programs, in a real terminal and with a real engine."""

import json
import shutil
import subprocess
import sys

from support.install import pip
from support.world import ROOT


def test_colour_only_on_a_terminal_that_wants_it(make_world, terminal):
    screen = terminal(make_world())
    for prefix, coloured in (("", True), ("NO_COLOR=1 ", False)):
        screen.type(f"clear; {prefix}sandgate status; echo end-{coloured}-$?")
        screen.wait(f"end-{coloured}-1")
        assert ("\x1b[31m" in screen.tmux("capture-pane", "-pe")) == coloured


def test_records_carry_a_format_and_a_newer_one_is_refused(world):
    world.sh("curl -s a.invalid")
    world.sg("allow", "a.test")
    world.sg("stop")
    files = [*world.workspace().paths.host.glob("*.json"), world.workspace().paths.network_log]
    assert len(files) > 4 and all(json.loads(file.read_text())["format"] == 1 for file in files)
    record = world.workspace().paths.sync_state
    record.write_text('{"format": 2}')
    assert "upgrade Sandgate" in world.sg("status", code=1).stderr


def test_installing_from_a_git_url(world):
    source, venv = world.root / "source", world.root / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    world.run("sh", "-ec", "git init -q; git add .; git commit -qm all", cwd=source)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip(venv, "install", "--no-compile", f"git+file://{source}")
    shutil.rmtree(source)
    world.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    world.sh("git commit -qm installed --allow-empty")
    world.push()
    assert world.subjects()[0] == "installed"
