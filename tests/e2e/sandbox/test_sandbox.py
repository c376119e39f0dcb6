"""The container: what passes through, what stays out, and how it ends."""

import os
import signal

import pytest
from support.shared import BUILD_ENV
from support.world import SLOWNESS, eventually


@pytest.mark.guest
def test_streams_codes_and_signals_pass_through(world):
    done = world.sh("tr a-z A-Z; echo err >/dev/stderr; exit 7", stdin="é x" * 200_000, code=7)
    assert done.stdout == "é X" * 200_000 and done.stderr.endswith("err\n")
    world.sg("exec", "--", "no-such-program", code=127)
    for number in (signal.SIGINT, signal.SIGTERM):
        child = world.spawn(
            "sandgate",
            "exec",
            "--",
            "bash",
            "-c",
            f"trap 'exit 9' {number.value}; echo in; sleep 60 & wait",
        )
        assert child.stdout.readline() == "in\n"
        child.send_signal(number)
        assert child.wait(20) == 9


def test_the_terminal_passes_through_and_is_restored(world, terminal):
    screen = terminal(world)
    screen.type("stty -g >before; sandgate shell; stty -g >after; echo back-$?")
    screen.wait("@sandgate")
    screen.tmux("resize-window", "-x", 123, "-y", 45)
    screen.type("sleep 0.5; stty size; echo $TERM é$((1+1))")
    assert "45 123" in screen.wait("é2")
    screen.keys("C-p")
    eventually(lambda: screen.screen.count("stty size") == 2)
    screen.keys("C-u")
    screen.type("echo slee''ping; sleep 60")
    screen.wait("sleeping")
    screen.keys("C-c")
    # A line that is typed before the prompt is back shows twice, so the count has a mark of its own.
    screen.type("stty raw -echo; echo re''ady; echo got-$(head -c 200000 | wc -c); stty sane")
    screen.wait("ready")
    (world.root / "paste").write_text("x" * 200_000)
    screen.tmux("load-buffer", world.root / "paste", ";", "paste-buffer")
    screen.wait("got-200000")
    screen.type("stty raw; kill -9 $$")
    screen.wait("back-0")
    assert (world.repo / "before").read_text() == (world.repo / "after").read_text()


def test_the_host_is_out_of_reach(world):
    world.write({"private": "x"}, world.user_home)
    seen = world.sh(
        f"env; ls /sys/class/net; ls {world.user_home} {world.repo} /var/run/docker.sock || :",
        env={"MY_TOKEN": "t0ken"},
    )
    assert "t0ken" not in seen.stdout and seen.stderr.count("No such file") == 3
    assert world.sh("ls /sys/class/net").stdout == "lo\n"
    world.sh("touch /usr/x", code=1)
    world.sh("whoami; mkdir -p ~/.local/share/x ~/.cache/x; cp /bin/true /tmp/t; /tmp/t")


def test_packages_install_with_the_default_settings(world):
    (world.home.config / "config.yaml").unlink()
    world.sh(
        "npm init -y; npm install is-number; npm install -g is-odd; uv venv; uv pip install six; pip download -d /tmp six",
        env=BUILD_ENV,
    )
    assert (world.clone / "node_modules/is-number").is_dir()


def test_a_second_command_joins_and_another_agent_is_refused_meanwhile(world):
    first = world.spawn("sandgate", "exec", "--", "sh", "-c", "touch /tmp/first; echo in; read x")
    assert first.stdout.readline() == "in\n"
    world.sh("test -e /tmp/first; pkill node || :; pkill python || :")
    for word in ("node", "python", "app", "main"):
        world.sg("exec", "--", "pkill", "-9", "-f", word, code=None)
    assert "-w NAME" in world.run("agent-start", "claude", "-p", "x", code=125).stderr
    first.communicate("\n")
    assert first.returncode == 0
    eventually(lambda: not world.labelled())


@pytest.mark.parametrize(
    "victim", ["supervisor", "supervisor with a stopped relay", "client", "terminal"]
)
def test_nothing_remains_and_nothing_is_lost(world, terminal, victim):
    world.sg("up", "-w", "bystander")
    freeze = "pkill -STOP -x sandgate-relay;" * ("stopped" in victim)
    script = f"echo a >a; git add a; git commit -qm work; echo x >loose; echo wor''king; sleep 0.5; {freeze} sleep 600"
    screen = terminal(world)
    screen.type(
        f'sh -c \'echo $$ >../pid; exec "$@"\' sh sandgate exec -- sh -c "{script}"; echo code=$?'
    )
    screen.wait("working")
    supervisor = world.supervisor()
    if freeze:
        (container,) = (c for c in world.labelled() if "bystander" not in c["Names"][0])
        eventually(lambda: b"T" in world.engine.execute(container["Id"], ["ps", "-eo", "stat="]))
    if victim == "terminal":
        screen.close()
    else:
        os.kill(
            int((world.root / "git/pid").read_text()) if victim == "client" else supervisor,
            signal.SIGKILL,
        )
    if victim.startswith("supervisor"):
        screen.wait("code=125")
    eventually(lambda: len(world.labelled()) == 1)
    assert world.status("-w", "bystander")["state"] == "up"
    world.push("--commit-all")
    assert world.subjects()[1] == "work" and (world.repo / "loose").exists()


def test_a_killed_clients_command_ends_in_a_sandbox_that_stays(world):
    world.sg("up")
    child = world.spawn("sandgate", "exec", "--", "sh", "-c", "trap '' HUP; echo in; sleep 601")
    assert child.stdout.readline() == "in\n"
    child.kill()
    eventually(lambda: not world.agent("pgrep -fx 'sleep 601' || :"))


def test_orphans_are_reaped(world):
    world.configure(limits={"pids": 64})
    world.sh("for n in $(seq 200); do (true &); done; sleep 0.3; ! ps -eo stat | grep Z")


def test_a_malformed_frame_closes_the_tunnel(world):
    world.sg("up")
    waiting = world.spawn("sandgate", "exec", "--", "sh", "-c", "echo in; sleep 60")
    assert waiting.stdout.readline() == "in\n"
    world.sh("echo this is no frame >/proc/$(pgrep -x sandgate-relay)/fd/1; sleep 5", code=125)
    assert waiting.wait(20) == 125 and "broke the tunnel's protocol" in waiting.stderr.read()


def by_cgroup(*row):
    return pytest.param(*row, marks=pytest.mark.guest)


@pytest.mark.parametrize(
    ("limits", "load", "code", "message"),
    [
        by_cgroup(
            {"memory": "200m"}, "python3 -c 'b\"x\" * (600 << 20)'", 137, "raise limits.memory"
        ),
        by_cgroup(
            {"pids": 64}, "sh -c 'for n in $(seq 200); do sleep 20 & done'", 2, "raise limits.pids"
        ),
        ({"disk": "20m"}, "head -c 40M /dev/zero >~/big; sleep 60", 125, "raise limits.disk"),
        ({"time": "3s"}, "while :; do :; done", 124, "raise limits.time"),
    ],
)
def test_a_limit_is_met_with_its_message_and_the_work_is_kept(world, limits, load, code, message):
    if "time" in limits:
        limits = {"time": f"{3 * SLOWNESS['times']}s"}
    world.configure(limits=limits)
    assert message in world.sh(f"git commit -qm work --allow-empty; {load}", code=code).stderr
    world.sh("rm -f ~/big")
    world.push()
    assert world.subjects()[0] == "work"


def test_mounts_are_read_only_unless_asked(world):
    world.write({"data/in": "x", "out/.keep": ""}, world.root)
    mounts = [{"source": str(world.root / "data"), "target": "/home/agent/.cache/deep/data"}]
    world.configure(
        mounts=[*mounts, {"source": str(world.root / "out"), "target": "/out", "writable": True}]
    )
    world.sh(
        "cp ~/.cache/deep/data/in /out; touch ~/.cache/deep/sibling; ! touch ~/.cache/deep/data/new"
    )
    assert (world.root / "out/in").exists() and not (world.root / "data/new").exists()
    found = world.sg("inspect", "--json").json
    modes = {mount["source"]: mount["mode"] for mount in found["mounts"]}
    assert (modes[str(world.root / "data")], modes[str(world.root / "out")]) == (
        "read-only",
        "writable",
    )
    assert (found["capabilities"], found["network_mode"], found["limits"]["pids"]) == (
        [],
        "none",
        2048,
    )


def test_dangerous_mounts_and_forwards_are_refused(world):
    world.sg("init")
    world.write({".ssh/keys/x": ""}, world.user_home)
    (world.root / "innocent").symlink_to(world.user_home / ".ssh")
    socket = world.engine.endpoint.socket
    places = [
        world.user_home,
        world.root / "innocent/keys",
        world.repo,
        world.repo / ".git",
        world.repo.parent,
    ]
    places += [
        world.home.config,
        world.home.state / "workspaces",
        world.clone,
        "/",
        socket,
        os.path.dirname(socket),
    ]
    for place in places:
        world.configure(mounts=[{"source": str(place), "target": "/data"}])
        assert "refusing to mount" in world.sh("true", code=2).stderr, place
    world.configure(mounts=[], network={"forward": ["9000:2375"]})
    assert "container engine" in world.sh("true", code=2).stderr
    world.sg("net", "forward", "2376", code=2)


def test_a_mount_that_an_agent_could_redirect_is_refused(world):
    world.write({"data/sub/f": "x", "private/f": "x"}, world.root)
    (world.repo / "pushed-link").symlink_to(world.root / "private")
    outer = {"source": str(world.root / "data"), "target": "/data", "writable": True}
    for source in (world.root / "data/sub", world.repo / "pushed-link"):
        world.configure(mounts=[outer, {"source": str(source), "target": "/sub"}])
        assert "could point that path elsewhere" in world.sh("true", code=2).stderr


@pytest.mark.guest
def test_temporary_files_count_as_disk_and_not_as_memory(world):
    world.configure(limits={"memory": "256m"})
    world.sh("dd if=/dev/zero of=/tmp/big bs=1M count=400 oflag=dsync status=none")
    world.configure(limits={"disk": "20m"})
    script = "test ! -e /tmp/big; head -c 40M /dev/zero >/var/tmp/big; sleep 600"
    assert "raise limits.disk" in world.sh(script, code=125).stderr
