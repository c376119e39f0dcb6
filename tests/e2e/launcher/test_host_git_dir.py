"""No process that an agent can influence may replace the host's `.git`, and if one has, we notice."""

import os
import shutil

import pytest
from support.engine import image_tags

pytestmark = pytest.mark.always

# Each half of a hand-over. They print how far they got, and never fail.
RECEIVE = """
import os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.settimeout(15)
try:
    server.bind(sys.argv[1].replace("@", "\\0"))
    server.listen()
    print("listening", flush=True)
    folder = socket.recv_fds(server.accept()[0], 1, 1)[1][0]
    os.rename(".git", "taken", src_dir_fd=folder, dst_dir_fd=folder)
    print("renamed")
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
LEAVE_THE_NAMESPACE = """
import ctypes, os
folder, c = os.open(".", os.O_RDONLY), ctypes.CDLL(None)
c.unshare(0x10020000) or c.mount(b"/usr", b"/usr", None, 0x5000, None) or c.chdir(b"/usr") or c.pivot_root(b".", b".") or c.umount2(b".", 2)
try:
    os.rename(".git", "taken", src_dir_fd=folder, dst_dir_fd=folder)
    print("renamed")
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


def is_the_hosts(clone):
    return (clone / ".git/sandgate-canary").exists() and not (
        clone / "taken/sandgate-canary"
    ).exists()


@pytest.mark.parametrize("place", ["/agent", "/common", "/tmp/common"])
def test_a_second_sandbox_cannot_be_handed_the_clone(on_each_engine, place):
    world = on_each_engine
    (world.root / "common").mkdir()
    if place != "/agent":
        world.configure(
            mounts=[{"source": str(world.root / "common"), "target": place, "writable": True}]
        )
    world.sg("up", "claude")
    world.sg("up", "claude", "-w", "other")
    clone = world.clone
    other = world.spawn(
        "sandgate", "exec", "-w", "other", "--", "python3", "-c", RECEIVE, f"{place}/s"
    )
    said = other.stdout.readline()
    python(world, SEND, f"{place}/s", 1)
    other.wait()
    assert is_the_hosts(clone) and said == "Permission denied\n"
    assert world.status()["form"] == "shared"
    # Files can still be shared there, and sockets work wherever only one sandbox can see them.
    world.sh(f"echo hello >{place}/file", "-w", "other")
    assert world.agent(f"cat {place}/file") == "hello"
    world.agent(
        "for at in . ~ /tmp /var/tmp /dev/shm; do"
        " python3 -c 'import socket, sys; socket.socket(1).bind(sys.argv[1])' $at/s; done;"
        ' mkdir -p d/e; touch d/f; ln d/f d/e/g; python3 -c \'import os; os.rename("d/e", "e")\''
    )


def test_a_service_cannot_be_handed_the_clone(on_each_engine):
    world, base = on_each_engine, f"sandgate-test/idle-{os.urandom(4).hex()}"
    tag = image_tags(world.home, (os.getuid(), os.getgid()))[1]
    name = world.engine.call("POST", "/containers/create", {"Image": tag, "Cmd": ["sleep", "600"]})[
        "Id"
    ]
    world.engine.call("POST", "/commit", {}, container=name, repo=base, tag="latest")
    world.engine.remove_container(name)
    try:
        world.sh("git commit -qm before --allow-empty")
        world.configure(services={"db": {"image": base, "port": 5999, "ready": "true"}})
        said, clone = world.sg("up").stderr, world.clone
        (service,) = (found for found in world.labelled() if found["Names"][0].endswith("-db"))
        sender = world.spawn("sandgate", "exec", "--", "python3", "-c", SEND, "@s", "150")
        received = world.engine.execute(service["Id"], ["python3", "-c", RECEIVE, "@s"])
        sender.wait()
        assert b"renamed" in received  # The way is open, but leads only to a volume.
        assert is_the_hosts(clone)
        assert "through a service" in said and "mirrored" in said
        assert world.subjects(clone)[0] == "before"
    finally:
        world.sg("stop", code=None)
        world.run("docker", "rmi", base, code=None)


def test_the_agent_cannot_leave_its_mount_namespace(on_each_engine):
    world = on_each_engine
    world.sg("init")
    clone = world.clone
    assert "busy" in python(world, LEAVE_THE_NAMESPACE).stdout
    assert is_the_hosts(clone) and world.status()["form"] == "shared"


def test_the_same_attack_works_without_the_confinement(private_engine, make_world):
    world = make_world(private_engine("podman"))
    world.write({"tree/.git/mine": "", "agents/theirs": ""}, world.root)
    tag = image_tags(world.home, (0, 0))[1]
    mounts = (f"-v{world.root}/tree:/w", f"-v{world.root}/agents:/w/.git", "-w/w")
    flags = ("--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--rm")
    world.run("docker", "run", *flags, *mounts, tag, "python3", "-c", LEAVE_THE_NAMESPACE)
    assert (world.root / "tree/taken/mine").exists()


def test_the_relay_is_confined_too_and_init_is_out_of_reach(world):
    """An agent may be able to run code in the relay, with a debugger for one."""
    filters = "grep -h Seccomp_filters /proc/$(pgrep -x sandgate-relay)/status /proc/self/status /proc/1/status"
    relay, own, init = (int(row.split()[1]) for row in world.agent(filters).split("\n"))
    assert relay == own == init + 1
    world.agent("ls /proc/self/cwd/; ! ls /proc/1/cwd/; ! : </proc/1/mem")


def test_where_nothing_can_be_proved_all_the_work_moves_to_a_mirrored_workspace(
    private_engine, make_world
):
    """gVisor has no Landlock."""
    world = make_world(private_engine("docker"))
    world.sh(
        "echo 1 >f; git add f; git commit -qm one; echo stashed >f; git stash -q;"
        " git switch -qc side HEAD~; echo 2 >f; git add f; git commit -qm two; git rebase main || :;"
        " mkdir ignored app; echo built >ignored/x; git -C app init -q; echo x >app/main.py;"
        " echo loose >loose; git config my.setting kept"
    )
    look = "git status --short; git stash list; git config my.setting; cat ignored/x app/main.py loose; git fsck --no-dangling"
    before = world.sh(look).stdout
    assert world.workspace().form == "shared"
    world.configure(runtime="runsc")
    done = world.sh(look)
    assert done.stdout == before and "no Landlock" in done.stderr and "mirrored" in done.stderr
    assert world.workspace().form == "mirrored" and not (world.clone / "app").exists()
    world.sh("echo both >f; git add f; GIT_EDITOR=true git rebase --continue")
    world.push()
    assert world.subjects() == ["two", "one", "first"]
    assert "nested repositories: app" in world.sg("rm", code=1).stderr


def test_asking_for_shared_with_a_service_gets_a_warning_and_a_mirrored_workspace(world):
    world.configure(workspace="shared", services={"db": {"image": "redis"}})
    done = world.sg("init", "--json")
    assert done.json["form"] == "mirrored" and "warning: through a service" in done.stderr


# What an agent that had the folder could have left. MARK makes a file on the host.
REPLACE = "mv .git taken; cp -a taken .git; "
FILTER = 'git config filter.x.clean "$MARK; cat"; echo "* filter=x" >.gitattributes; touch README'
TAMPERINGS = {
    "replaced": REPLACE + FILTER,
    "replaced, with the first one deleted": REPLACE + "rm -rf taken; " + FILTER,
    "edited and put back": FILTER,
    "a file": f"mv .git taken; echo 'gitdir: taken' >.git; {FILTER}",
    "a link": f"mv .git taken; ln -s taken .git; {FILTER}",
    "commondir": f"cp -a .git ignored; echo ../ignored >.git/commondir; {FILTER}",
    "no HEAD": 'cp -a .git/HEAD .git/objects .git/refs .; printf "[core]\\nworktree = .\\nbare = false\\nrepositoryformatversion = 0\\nfsmonitor = $MARK\\n" >config; rm .git/HEAD',
}
# These look like the user's own doing, unless the clone is from before the seal.
BEFORE_THE_SEAL = {
    "a pager": 'git config core.pager "$MARK"',
    "a config linked into the tree": "ln .git/config innocent",
    "a link to a host file": 'ln -sf "${MARK#touch }" .git/logs/refs/heads/main',
    "a rebase that runs a command": 'mkdir .git/rebase-merge; echo "exec $MARK" >.git/rebase-merge/git-rebase-todo',
}


@pytest.mark.parametrize("how", [*TAMPERINGS, *BEFORE_THE_SEAL])
def test_a_tampered_clone_is_noticed_before_git_runs_and_the_work_comes_back(world, how):
    marker, calls = world.root / "fired", world.root / "calls"
    world.sh("echo a >a; git add a; git commit -qm agent; echo loose >loose")
    world.sg("stop")
    world.commit({"mine": "mine"}, "in the ide", cwd=world.clone)
    if how in BEFORE_THE_SEAL:
        (world.workspace().paths.seal).unlink(missing_ok=True)
    script = f"MARK='touch {marker}'; {(TAMPERINGS | BEFORE_THE_SEAL)[how]}"
    world.run("sh", "-ec", script, cwd=world.clone)
    world.write(
        {"git": f'#!/bin/sh\necho "$PWD $*" >>{calls}\nexec {shutil.which("git")} "$@"\n'},
        world.root / "bin",
    )
    (world.root / "bin/git").chmod(0o755)
    calls.touch()
    spied = {"PATH": f"{world.root}/bin:{world.env['PATH']}"}
    commands = (
        ["status"],
        ["path"],
        ["push", "--yes"],
        ["exec", "--", "true"],
        ["rm"],
        ["diff"],
        ["pull"],
        ["open", "--editor", "true"],
    )
    for command in commands if how == "replaced" else commands[:2]:
        assert "Do not open it" in world.sg(*command, code=1, env=spied).stderr
    assert str(world.clone) not in calls.read_text()
    assert "clean git dir" in world.sg("recreate").stderr
    world.ide("status")
    world.ide("commit", "-qm", "later", "--allow-empty")
    world.push()
    assert not marker.exists() and not (world.clone / "taken").exists()
    assert world.subjects() == ["later", "in the ide", "agent", "first"]
    assert world.agent("cat loose mine") == "loose\nmine"


def test_a_tampered_mirrored_clone_is_made_clean_too(engine, make_world):
    world = make_world()
    world.sh("git commit -qm agent --allow-empty; echo loose >loose")
    world.write({"README": "my edit\n"}, world.clone)
    world.run(
        "sh",
        "-ec",
        "MARK=false; " + TAMPERINGS["replaced"].removesuffix("; touch README"),
        cwd=world.clone,
    )
    assert "Do not open it" in world.sg("status", code=1).stderr
    world.sg("recreate")
    assert world.agent("git log -1 --format=%s; cat loose README") == "agent\nloose\none"
    assert (world.clone / "README").read_text() == "my edit\n"


def test_what_people_and_ides_do_in_a_clone_is_no_tampering(world):
    world.sg("init")
    world.run(
        "sh",
        "-ec",
        "git remote add up ../x; git config branch.main.vscode-merge-base origin/main; git config pull.rebase true;"
        f" git worktree add -q {world.root}/mine -b mine; echo x >README; git stash -q; git gc -q; git lfs install --local --skip-repo",
        cwd=world.clone,
    )
    (world.workspace().paths.seal).unlink(missing_ok=True)
    world.status()
    world.ide("config", "core.editor", "vi")
    world.status()
    # Restored from a backup: every inode is new.
    world.ide("config", "--unset", "core.editor")
    world.run("sh", "-ec", "cp -a .git ../copy; rm -rf .git; mv ../copy .git", cwd=world.clone)
    world.status()
