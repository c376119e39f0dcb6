"""Sandgate in the user's own shell and editor."""

import json
import shutil

import pytest
from support.world import eventually, require


def test_colour_only_on_a_terminal_that_wants_it(make_world, terminal):
    screen = terminal(make_world())
    for prefix, coloured in (("", True), ("NO_COLOR=1 ", False)):
        screen.type(f"clear; {prefix}sandgate status; echo end-{coloured}-$?")
        screen.wait(f"end-{coloured}-1")
        assert ("\x1b[31m" in screen.tmux("capture-pane", "-pe")) == coloured


def test_open_uses_a_window_of_its_own(make_world):
    world = make_world()
    world.sg("init")
    for name in ("cursor", "pycharm", "vi"):
        world.write({f"bin/{name}": f'#!/bin/sh\necho "$@" >{world.root}/{name}\n'}, world.root)
        (world.root / "bin" / name).chmod(0o755)
    world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
    assert "untrusted" in world.sg("open", "--editor", "cursor").stderr
    flag, file = (world.root / "cursor").read_text().strip().split(" ", 1)
    with open(file) as opened:
        window = json.load(opened)
    assert flag == "--new-window" and not file.startswith(str(world.clone))
    assert window["folders"][0]["path"] == str(world.clone)
    assert (
        window["settings"]["git.autoRepositoryDetection"],
        window["settings"]["task.allowAutomaticTasks"],
    ) == (False, "off")
    for name in ("pycharm", "vi"):
        assert "untrusted" not in world.sg("open", "--editor", name).stderr
        eventually(
            lambda file=world.root / name: file.exists() and file.read_text() == f"{world.clone}\n"
        )


@pytest.mark.parametrize("shell", ["bash --norc", "zsh -f", "fish --no-config"])
def test_aliases_jumping_and_completion(make_world, terminal, shell):
    name = shell.split()[0]
    require(shutil.which(name), name)
    world = make_world()
    world.sg("init")
    world.sg("init", "-w", "fix-login")
    screen = terminal(world, shell, columns=200)
    screen.type(
        "sandgate shell-init fish | source"
        if name == "fish"
        else f'eval "$(sandgate shell-init {name})"'
    )
    screen.type("clear; type scodex; scodex --help | head -1")
    assert "agent-start codex" in screen.wait("Usage: agent-start")
    screen.type("sgcd; pwd >../there; sgcd; pwd >../back")
    eventually((world.root / "git/back").exists)
    assert (world.clone.parent / "there").read_text() == f"{world.clone}\n"
    for typed, completed in (
        ("sandgate recr", "sandgate recreate"),
        ("agent-start openc", "agent-start opencode"),
        ("agent-push --squ", "agent-push --squash"),
        ("agent-pull -w fi", "-w fix-login"),
        ("sandgate net pub", "net publish"),
        ("sgcd -w fi", "sgcd -w fix-login"),
    ):
        screen.keys("-l", typed)
        screen.keys("Tab")
        screen.wait(completed, seconds=20)
        screen.keys("C-u")
