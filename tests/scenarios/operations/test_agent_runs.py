"""An agent from the settings, from its start to its summary."""

import signal

import pytest
from support.world import eventually

MINE = {
    "command": "sh -c",
    "state": [".mine"],
    "login": "sh -c 'echo in >~/.mine/token'",
    "credentials": [".mine/token"],
    "imports": [".mine/skills"],
    "env": {"TOLD": "${SANDGATE_INSTRUCTIONS_FILE}"},
    "files": {".mine/servers.json": "${SANDGATE_MCP_SERVERS}"},
}


@pytest.fixture(autouse=True)
def agent(world):
    world.configure(agents={"mine": MINE}, mcp={"docs": {"url": "http://127.0.0.1:1/mcp"}})


def test_a_headless_run_is_summed_up_and_catches_up_first(world):
    world.sg("up", "mine")
    world.commit({"new": "new"})
    script = (
        "cat new ~/.mine/servers.json; head -1 $TOLD; git commit -qm work --allow-empty; exit 3"
    )
    done = world.run("agent-start", "mine", "-p", script, code=3)
    assert done.stdout.startswith('new{"docs": {"type": "http", "url": "http://127.0.0.1:1/mcp"}')
    assert done.stdout.endswith("}# Your sandbox\n")
    assert "Caught up with main" in done.stderr and "mine exited with 3" in done.stderr
    assert [commit["subject"] for commit in world.sg("wait", "--json", code=3).json["commits"]] == [
        "work"
    ]


def test_a_detached_run_is_listed_followed_and_waited_for(world):
    go = world.root / "go"
    script = f"echo early; until [ -e {go} ]; do sleep 0.05; done; touch loose; exit 4"
    world.sg("start", "mine", "--detach", "-p", script)
    assert "already running" in world.sg("start", "mine", "-d", "-p", "true", code=1).stderr
    eventually(lambda: world.sg("logs").stdout == "early\n")
    assert world.sg("ls").stdout.splitlines()[1].split()[:4] == [
        "project",
        "default",
        "mine",
        "running",
    ]
    go.touch()
    done = world.sg("attach", code=4)
    assert done.stdout == "early\n" and "1 file: loose" in done.stderr
    assert "exit 4" in world.sg("ls").stdout


def test_login_import_and_logout(world):
    world.write({".mine/skills/a.md": "skill", ".mine/skills/.env": "x"}, world.user_home)
    world.sg("up", "mine")
    world.sg("login", "mine")
    assert world.sg("import", "mine", "--yes", "--json").json["copied"] == [".mine/skills/a.md"]
    assert world.agent("cat ~/.mine/token ~/.mine/skills/a.md") == "in\nskill"
    world.sg("logout", "mine")
    assert world.agent("ls ~/.mine/").split() == ["servers.json", "skills"]
    world.sg("stop")
    volumes = len(world.labelled("volumes"))
    world.sg("logout", "Mine", "--purge")
    assert len(world.labelled("volumes")) == volumes - 2  # The project's, and the store.
    assert "nothing was deleted" in world.sg("logout", "mine", "--purge").stderr
    assert "did you mean `mine`" in world.sg("logout", "mine.", "--purge", code=2).stderr


def test_login_says_what_works_for_gemini(world):
    said = world.sg("login", "gemini", code=None).stderr
    assert "personal account" in said and "sandgate secret add gemini" in said


def test_setup_runs_on_the_current_files_and_again_after_an_interruption(world):
    go = world.root / "go"
    world.sg("init")
    world.commit({"new": "new"})
    script = f"cat new >~/seen; touch {go}.waiting; until [ -e {go} ]; do sleep 0.05; done"
    world.configure(setup=f"{script}; echo finished >>~/seen")
    first = world.spawn("sandgate", "start", "mine", "-p", "true")
    eventually((world.root / "go.waiting").exists)
    first.send_signal(signal.SIGINT)
    assert "run again" in first.communicate(timeout=30)[1] and first.returncode
    go.touch()
    assert world.sg("start", "mine", "-p", "cat ~/seen").stdout == "newfinished\n"


def test_an_agent_does_not_go_on_without_input_that_came_late(world):
    def start(script):
        return world.spawn("sandgate", "start", "mine", "-p", script)

    idle = start("cat; echo done")
    assert idle.wait() == 0 and idle.stdout.read() == "done\n"
    late = start("cat; echo begun; exec sleep 60")
    assert late.stdout.readline() == "begun\n"
    said = late.communicate("the diff to review")[1]
    assert late.returncode == 1 and "too late" in said
