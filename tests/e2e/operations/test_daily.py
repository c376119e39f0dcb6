"""Agents in parallel, the IDE, the shell, the image and upkeep."""

import json
import os
import shutil

import pytest
from support.shared import BUILD_ENV
from support.world import eventually, require

SCRIPTED = {"sh": {"command": "sh", "headless": "-c"}}


def test_three_detached_agents_are_pushed_one_after_another(world, terminal):
    world.configure(agents=SCRIPTED)
    for name in ("one", "two", "three"):
        task = f"echo started; curl -s denied.invalid >/dev/null; until [ -e /tmp/go ]; do sleep 0.1; done; touch {name}; git add .; git commit -qm {name}; printf 'end\\033]0;x'; exit 5"
        world.run("agent-start", "-w", name, "sh", "-p", task, "--detach")
    assert [ws["state"] for ws in world.sg("ls", "--json").json] == ["running"] * 3
    assert (
        "already running"
        in world.run("agent-start", "-w", "one", "sh", "-p", "x", "-d", code=1).stderr
    )
    follower = world.spawn("sandgate", "logs", "-w", "one", "--follow")
    assert follower.stdout.readline() == "started\n"
    for name in ("one", "two", "three"):
        world.sh("touch /tmp/go", "-w", name)
        record = world.sg("wait", "-w", name, "--json", code=5).json
        assert ([c["subject"] for c in record["commits"]], record["hosts_refused"]) == (
            [name],
            ["denied.invalid:80"],
        )
        assert world.status("-w", name)["branch"] == name
        world.push("-w", name)
    assert follower.stdout.read() == "end\\x1b]0;x"
    assert {"one", "two", "three"} <= set(world.git("ls-files").split())
    rows = world.sg("ls").stdout.splitlines()
    assert rows[1].split()[:9] == ["project", "one", "sh", "exit", "5", "+0", "-4", "0", "1"]
    screen = terminal(world, columns=80)
    screen.type("sandgate ls; echo $((6 * 7))nd")
    shown = screen.wait("42nd").partition("PROJECT")[2].partition("42nd")[0]
    assert [" echo " in row for row in shown.splitlines()] == [False, True, True, True]


def test_detached_agents_that_end_at_once_on_a_busy_machine_report_for_themselves(world, request):
    world.configure(agents=SCRIPTED)
    world.sg("up", "sh")
    for _ in range(2 * os.cpu_count()):
        world.spawn("sh", "-c", "while :; do :; done")
    for run in range(request.config.getoption("--detached-runs")):
        code = run % 2 * (run % 100)
        world.run("agent-start", "sh", "--detach", "--", "-c", f"echo run {run}; exit {code}")
        world.sg("wait", code=code)
        assert world.sg("logs").stdout.split() == ["run", str(run)]


def test_a_detached_screen_outlives_its_terminal(world, terminal):
    world.configure(agents=SCRIPTED)
    first = terminal(world)
    first.type("agent-start sh --detach")
    first.wait("is running")
    first.close()
    screen = terminal(world)
    screen.type("sandgate attach")
    screen.wait("Ctrl-]")
    screen.type("echo $((6*7))x")
    screen.wait("42x")
    screen.keys("C-]")
    screen.wait("still running")
    assert "42x" in world.sg("logs").stdout
    world.sh("tmux -L sandgate send-keys 'exit 3' Enter")
    world.sg("wait", code=3)
    world.run("agent-start", "sh", "-p", "sleep 600", "--detach")
    world.sg("stop")
    assert "was stopped" in world.sg("wait", code=125).stderr


def test_open_uses_a_window_of_its_own(make_world):
    world = make_world()
    world.sg("init")
    for name in ("cursor", "pycharm", "vi"):
        world.write({f"bin/{name}": f'#!/bin/sh\necho "$@" >{world.root}/{name}\n'}, world.root)
        (world.root / "bin" / name).chmod(0o755)
    world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
    assert "untrusted" in world.sg("open", "--editor", "cursor").stderr
    flag, file = (world.root / "cursor").read_text().split()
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


def test_a_projects_tools_and_its_own_agent(world):
    world.env |= BUILD_ENV
    world.write({"extra": "RUN echo built >/opt/note\nENV FROM_IMAGE=yes\n"}, world.root)
    image = {"apt": ["tree"], "npm": ["is-odd"], "dockerfile": str(world.root / "extra")}
    world.configure(
        image=image, agents={"cow": {"command": "cowsay", "npm": "cowsay", "state": [".cow/data"]}}
    )
    world.configure(image=image | {"versions": {"cow": "1.5.0"}})
    assert "< moo >" in world.run("agent-start", "cow", "-p", "moo").stdout
    done = world.sh("tree --version >/dev/null; cat /opt/note; echo $FROM_IMAGE")
    assert (done.stdout, done.stderr) == ("built\nyes\n", "")
    built = world.sg("build", "--json").json
    assert built["versions"]["cowsay"] == "1.5.0" and "is-odd" in built["versions"]
    world.write({"extra": "RUN echo oh-no && false\n"}, world.root)
    assert "oh-no" in world.sg("build", code=1).stderr and world.labelled() == []


def test_gc_takes_only_its_own_leftovers(world, make_world):
    other = make_world()
    other.sg("up")
    world.rebuild_image()
    outdated = world.sg("build", "--json").json["tag"]
    world.configure(image={})
    world.sg("up", "claude")
    for owner in (world, other):
        labels = {"sandgate": owner.home.owner, "sandgate.workspace": "gone"}
        world.engine.call(
            "POST", "/volumes/create", {"Name": f"stray-{owner.home.owner}", "Labels": labels}
        )
    assert "run `sandgate gc`" in world.sg("doctor").stdout
    removed = {found["name"] for found in world.sg("gc", "--json").json["removed"]}
    assert removed == {f"stray-{world.home.owner}", outdated}
    assert (
        len(world.labelled()) == len(other.labelled()) == 1 and len(world.labelled("volumes")) == 4
    )


def test_gc_spares_a_container_that_the_user_ran_from_our_image(world):
    world.rebuild_image()
    tag = world.sg("build", "--json").json["tag"]
    mine = world.run("docker", "run", "-d", "--network=none", tag).stdout.strip()
    assert world.sg("gc", "--json").json["removed"] == []
    assert [found["Id"] for found in world.labelled()] == [mine]
