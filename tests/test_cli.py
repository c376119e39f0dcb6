"""Help, bad input, stored formats, and the shape of the source."""

import ast
import json
import re
import shutil
import subprocess
import sys

import pytest
from support.install import pip
from support.world import BIN, ROOT

from sandgate.cli.catalogue import MODULES
from sandgate.cli.main import command_named, run

COMMANDS = [
    [name, *inner]
    for name in MODULES
    for inner in [(), *zip(getattr(command_named(name), "commands", ()))]
]
# Each may import only from those before it.
LAYERS = ["survey", "config", "workspace", "gateway", "databases", "sandbox", "verify", "cli"]


@pytest.mark.parametrize("words", [[], *COMMANDS], ids=" ".join)
def test_every_help_has_an_example_and_fits(words, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    code = run([*words, "--help"])
    text = capsys.readouterr().out
    assert code == 0 and "Example" in text and max(map(len, text.splitlines())) <= 80


def test_bad_input_gets_a_cause_and_a_hint(make_world):
    world = make_world()
    assert "Usage" in world.run(BIN / "agent-start", "--help", env={"PATH": "/nowhere"}).stdout
    cases = [
        (["init"], {"env": {"PATH": "/nowhere"}}, 1, "git is not installed"),
        (["start", "-p", "x"], {"cwd": world.root}, 1, "not in a git repository"),
        (["status"], {}, 1, "no workspace yet"),
        (["start", "clod"], {}, 2, "no agent called 'clod'"),
        (["init", "-w", "../x"], {}, 2, "cannot name a workspace"),
        (["init", "--branch", "none"], {}, 1, "no branch 'none'"),
        (["stauts"], {}, 2, "did you mean `status`"),
        (["allow", "--global", "https://a.test/"], {}, 2, "no scheme"),
    ]
    for argv, options, code, message in cases:
        said = world.run(BIN / "sandgate", *argv, code=code, **options).stderr
        assert re.fullmatch(r"error: .*\nhint:  .*\n", said) and message in said
    world.configure(limits={"memroy": "1g"})
    assert "config.yaml:2" in world.sg("init", code=2).stderr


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
    files = [*world.workspace().host.glob("*.json"), world.workspace().host / "network.log"]
    assert len(files) > 4 and all(json.loads(file.read_text())["format"] == 1 for file in files)
    record = world.workspace().host / "sync.json"
    record.write_text('{"format": 2}')
    assert "upgrade Sandgate" in world.sg("status", code=1).stderr


def test_imports_run_one_way():
    for file in (ROOT / "src/sandgate").rglob("*.py"):
        layer = file.parent.name
        below = (
            LAYERS[: LAYERS.index(layer) + 1]
            if layer in LAYERS
            else LAYERS * (file.name == "__main__.py")
        )
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                names = [
                    f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
                    for alias in node.names
                ]
                used = {name.split(".")[1] for name in names if name.startswith("sandgate.")}
                assert used & set(LAYERS) <= set(below), f"{file}:{node.lineno}"
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("print", "input"):
                assert layer == "cli", f"{file}:{node.lineno} prints"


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
