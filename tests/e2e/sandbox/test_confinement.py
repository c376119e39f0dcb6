"""No process inside can make a namespace, or hand a descriptor to another sandbox."""

import os

import pytest
from support.engine import image_tags
from support.tiers import in_ci

# Each half of a hand-over. They print how far they got, and never fail.
RECEIVE = """
import os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.settimeout(15)
try:
    server.bind(sys.argv[1].replace("@", "\\0"))
    server.listen()
    print("listening", flush=True)
    socket.recv_fds(server.accept()[0], 1, 1)
except OSError as error:
    print(error.strerror)
"""
SEND = """
import os, socket, sys, time
os.chmod(".", 0o777)
client = socket.socket(socket.AF_UNIX)
for _ in range(int(sys.argv[2])):
    if not client.connect_ex(sys.argv[1].replace("@", "\\0")):
        socket.send_fds(client, [b"x"], [os.open(".", os.O_RDONLY)])
        client.recv(1)
        break
    time.sleep(0.1)
"""
MAKE_A_SOCKET = """
import os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.settimeout(15)
server.bind("\\0s")
server.listen()
os.fchdir(socket.recv_fds(server.accept()[0], 1, 1)[1][0])
try:
    socket.socket(socket.AF_UNIX).bind("made")
    print("made")
except OSError as error:
    print(error.strerror)
"""


@pytest.fixture(params=["docker", "podman"])
def on_each_engine(request, engine, make_world):
    if request.param == "docker":
        return make_world()
    return make_world(request.getfixturevalue("private_engine")("podman"))


def python(world, program, *argv, flags=(), **options):
    return world.sg("exec", *flags, "--", "python3", "-c", program, *argv, code=None, **options)


@pytest.mark.parametrize("place", in_ci(["/agent", "/common", "/tmp/common"], "/agent", "/common"))
def test_a_second_sandbox_cannot_be_handed_a_folder(on_each_engine, place):
    world = on_each_engine
    (world.root / "common").mkdir()
    if place != "/agent":
        world.configure(
            mounts=[{"source": str(world.root / "common"), "target": place, "writable": True}]
        )
    world.sg("up", "claude")
    world.sg("up", "claude", "-w", "other")
    other = world.spawn(
        "sandgate", "exec", "-w", "other", "--", "python3", "-c", RECEIVE, f"{place}/s"
    )
    said = other.stdout.readline()
    python(world, SEND, f"{place}/s", 1)
    other.wait()
    assert said == "Permission denied\n"
    # Files can still be shared there, and sockets work wherever only one sandbox can see them.
    world.sh(f"echo hello >{place}/file", "-w", "other")
    assert world.agent(f"cat {place}/file") == "hello"
    world.agent(
        "for at in . ~ /tmp /var/tmp /dev/shm; do"
        " python3 -c 'import socket, sys; socket.socket(1).bind(sys.argv[1])' $at/s; done;"
        ' mkdir -p d/e; touch d/f; ln d/f d/e/g; python3 -c \'import os; os.rename("d/e", "e")\''
    )


def test_a_service_cannot_make_a_socket_in_a_folder_that_it_is_handed(on_each_engine):
    world, base = on_each_engine, f"sandgate-test/idle-{os.urandom(4).hex()}"
    tag = image_tags(world.home, (os.getuid(), os.getgid()))[1]
    name = world.engine.call("POST", "/containers/create", {"Image": tag, "Cmd": ["sleep", "600"]})[
        "Id"
    ]
    world.engine.call("POST", "/commit", {}, container=name, repo=base, tag="latest")
    world.engine.remove_container(name)
    try:
        world.configure(services={"db": {"image": base, "port": 5999, "ready": "true"}})
        world.sg("up")
        (service,) = (found for found in world.labelled() if found["Names"][0].endswith("-db"))
        confined = world.engine.call("GET", f"/containers/{service['Id']}/json")["Config"][
            "Entrypoint"
        ]
        for prefix, expected in ((confined[:2], b"Permission denied"), ([], b"made")):
            sender = world.spawn("sandgate", "exec", "--", "python3", "-c", SEND, "@s", "150")
            argv = [*prefix, "python3", "-c", MAKE_A_SOCKET]
            assert expected in world.engine.execute(service["Id"], argv)
            sender.wait()
    finally:
        world.sg("stop", code=None)
        world.run("docker", "rmi", base, code=None)


def test_no_namespace_can_be_made_where_the_engine_alone_would_allow_one(
    private_engine, make_world
):
    world = make_world(private_engine("podman"))
    assert "not permitted" in world.sh("unshare -U true", code=1).stderr
    flags = ("--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--rm")
    world.run("docker", "run", *flags, image_tags(world.home, (0, 0))[1], "unshare", "-U", "true")


def test_the_relay_is_confined_too_and_init_is_out_of_reach(world):
    """An agent may be able to run code in the relay, with a debugger for one."""
    filters = "grep -h Seccomp_filters /proc/$(pgrep -x sandgate-relay)/status /proc/self/status /proc/1/status"
    relay, own, init = (int(row.split()[1]) for row in world.agent(filters).split("\n"))
    assert relay == own == init + 1
    world.agent("ls /proc/self/cwd/; ! ls /proc/1/cwd/ && ! : </proc/1/mem")
