"""Help, bad input, stored formats, and the shape of the source."""

import re

import pytest
from support.world import BIN

from sandgate.cli.catalogue import MODULES
from sandgate.cli.main import run
from sandgate.cli.parser import load_command

COMMANDS = [
    [name, *inner]
    for name in MODULES
    for inner in [(), *zip(getattr(load_command(name), "commands", ()))]
]


@pytest.mark.parametrize("words", [[], *COMMANDS], ids=" ".join)
def test_every_help_has_an_example_and_fits(words, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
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
