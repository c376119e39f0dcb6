"""Agents in parallel, the image and upkeep."""

import os

from scenarios.sandbox.test_attaching import SCRIPTED
from support.shared import BUILD_ENV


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
        len(world.labelled()) == len(other.labelled()) == 1 and len(world.labelled("volumes")) == 5
    )


def test_gc_spares_a_container_that_the_user_ran_from_our_image(world):
    world.rebuild_image()
    tag = world.sg("build", "--json").json["tag"]
    mine = world.run("docker", "run", "-d", "--network=none", tag).stdout.strip()
    assert world.sg("gc", "--json").json["removed"] == []
    assert [found["Id"] for found in world.labelled()] == [mine]
