"""Help, bad input, stored formats, and the shape of the source."""

import os
import re

import pytest
from support.machine import BIN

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


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_takes_verbose(words, capsys):
    run([*words, "--help"])
    assert "--verbose" in capsys.readouterr().out


def test_the_spellings_of_help_version_and_workspace(world):
    assert world.sg().stdout == world.sg("help").stdout == world.sg("-h").stdout
    assert world.sg("help", "net", "log").stdout == world.sg("net", "log", "-h").stdout
    assert world.sg("--version").stdout == world.run("agent-push", "--version").stdout != ""
    world.sg("init")
    other = world.sg("init", "-w", "other").stdout
    for leading in (["-w", "other"], ["--workspace=other"]):
        assert world.sg(*leading, "path").stdout == other
    world.sg("-w", "other", "allow", "a.test")
    assert world.sg("-w", "other", "net", "rules", "--json").json["rules"]
    assert not world.sg("net", "rules", "--json").json["rules"]
    assert "No such option" in world.sg("-w", "other", "gc", code=2).stderr
    assert "is empty" in world.sg("-w", "", "path", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["sandgate", "recr"], ["recreate"]),
        (["sandgate", "net", "pub"], ["publish"]),
        (["agent-start", "c"], ["claude", "codex", "copilot"]),
        (["agent-push", "--squ"], ["--squash"]),
        (["agent-pull", "-w", "f"], ["fix"]),
        (["sandgate", "path", "-w", ""], ["fix"]),
    ],
)
def test_a_command_line_is_completed(world, typed, offered):
    world.sg("init", "-w", "fix")
    asking = {
        "_SANDGATE_COMPLETE": "complete_bash",
        "COMP_WORDS": " ".join(typed),
        "COMP_CWORD": str(len(typed) - 1),
    }
    assert world.run(typed[0], env=asking).stdout.split() == offered


def test_verbose_shows_gits_calls_wherever_it_is_typed(world):
    world.sg("init")
    assert world.sg("status").stderr == ""
    for argv in (["--verbose", "status"], ["status", "--verbose"]):
        assert re.search(r"git for-each-ref .*: exit 0, \d+ ms", world.sg(*argv).stderr)


def test_a_bug_leaves_a_report_with_no_secret_and_no_traceback_on_screen(world, monkeypatch):
    def fail(*args, **options):
        raise ValueError(f"{args} {os.environ['KEY']} from-the-settings")

    world.env["KEY"] = "made-up-key-value"
    world.configure(
        secrets={"openai": {"from_command": "printenv KEY"}}, env={"A": "from-the-settings"}
    )
    monkeypatch.setattr("sandgate.sandbox.client.terminal.run", fail)
    said = world.sg("exec", "login", "--password=typed-secret", code=125).stderr
    (file,) = world.home.crash_reports.iterdir()
    (report,) = world.take_crash_reports()
    assert "a bug in Sandgate" in said and str(file) in said
    assert "in fail" in report and "ValueError" in report and "git rev-parse" in report
    assert not re.search("made-up-key|from-the-settings|typed-secret", report + said)
