"""What a project's first start proposes and asks, and `on_start`."""

import json

import pytest
import yaml
from support.world import committing

PROJECT = {
    "package.json": '{"name": "a", "version": "1.0.0"}',
    "package-lock.json": "{}",
    ".gitignore": "CLAUDE.local.md\n.claude/\n",
    ".env": "PASSWORD=only-for-tests\n",
    "tests/server.key": "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n",
}
LOCAL = {"CLAUDE.local.md": "Be brief.", ".claude/skills/a/SKILL.md": "A skill."}
PROPOSED = {"setup": "npm ci", "copy": ["CLAUDE.local.md", ".claude/skills"]}
LOOK = "agent-start shell -p 'ls -A . tests .claude; git log --format=%s'"


@pytest.fixture
def project(world):
    world.commit(PROJECT, "the real history")
    world.write(LOCAL)
    # This npm only leaves a trace, since the local back end has no Node.
    path = world.program("npm", "touch installed")["PATH"]
    world.configure(agents={"shell": {"command": "bash -c"}}, env={"PATH": path})
    return world


def test_two_answers_set_a_project_up(project, terminal):
    screen = terminal(project, rows=60)
    screen.type(LOOK)
    assert "setup: npm ci" in screen.wait("Write and trust it? [Y/n]")
    screen.type("")
    assert ".env, tests/server.key" in screen.wait("[y/N]")
    screen.type("y")
    assert "Left behind" not in screen.wait("exited with 0")
    seen = screen.wait("exited with 0").partition("Network")[2].split("\n")
    assert {"installed", "CLAUDE.local.md", "skills", ".env", "server.key", "the real history"} <= {
        *seen
    }
    assert yaml.safe_load((project.repo / ".sandgate.yaml").read_text()) == PROPOSED
    assert "not trusted" not in project.sh("cat .env", "-w", "second").stderr

    project.write({".sandgate.yaml": "hide: [.env]\n"})
    project.sh("test ! -e .env", "-w", "third")


def test_two_refusals_change_nothing_and_are_remembered(project, terminal):
    screen = terminal(project, rows=60)
    screen.type(LOOK)
    for question in ("[Y/n]", "[y/N]"):
        screen.wait(question)
        screen.type("n")
    seen = screen.wait("exited with").partition("Network")[2].split()
    assert not {"installed", "CLAUDE.local.md", ".env", "server.key"} & {*seen}
    again = terminal(project)
    again.type(LOOK)
    assert "?" not in again.wait("exited with") and not (project.repo / ".sandgate.yaml").exists()


def test_without_a_terminal_init_prints_it_and_the_first_start_still_asks(project, terminal):
    done = project.sg("init", "--json")
    assert done.json["proposed"] == PROPOSED and "setup: npm ci" in done.stderr
    assert not (project.repo / ".sandgate.yaml").exists()
    screen = terminal(project, rows=60)
    screen.type(LOOK)
    for question in ("[Y/n]", "[y/N]"):
        screen.wait(question)
        screen.type("y")
    seen = screen.wait("exited with 0").partition("Network")[2].split("\n")
    assert {".env", "server.key", "the real history"} <= {*seen}


def test_yes_trusts_nothing_and_what_stays_behind_is_named(project, terminal):
    screen = terminal(project, columns=200)
    screen.type(f"{LOOK} --yes")
    assert "CLAUDE.local.md, .claude/skills stays behind" in screen.wait("exited with")
    assert not (project.repo / ".sandgate.yaml").exists()
    project.write({".sandgate.yaml": "limits: {cpus: 1}\n"})
    assert 'add `copy: ["CLAUDE.local.md", ".claude/skills"]`' in project.task("true").stderr


def test_a_file_that_holds_a_key_or_is_a_link_is_not_proposed(project):
    settings = {"env": {"MY_TOKEN": "0123456789abcdef"}}
    project.write({".claude/settings.local.json": json.dumps(settings)})
    (project.repo / ".claude/skills/link").symlink_to(project.user_home / ".gitconfig")
    done = project.sg("init", "--json")
    assert done.json["proposed"]["copy"] == ["CLAUDE.local.md", ".claude/skills/a/SKILL.md"]
    assert "settings.local.json" in done.stderr


def test_on_start_runs_once_at_each_start_after_setup_and_in_a_check(world):
    world.configure(setup="echo setup >>~/log", on_start="echo start >>~/log")
    assert world.task(f"{committing('a')}; cat ~/log").stdout == "setup\nstart\n"
    world.sg("up")
    assert world.sh("cat ~/log").stdout == "setup\nstart\nstart\n"
    world.push("--check", "grep start ~/log")


def test_a_failed_on_start_stops_an_unattended_agent_but_not_a_shell(world):
    world.task(committing("a"))
    world.configure(on_start="echo no $((6 * 7)); exit 3")
    said = world.task("touch ran", code=1).stderr
    assert "no 42" in said and "`on_start` failed" in said
    assert world.sg("shell", stdin="ls").stdout.split() == ["README", "a"]
    assert "`on_start` failed" in world.push("--check", "false", code=1).stderr


def test_a_server_that_on_start_leaves_behind_goes_on_writing(world):
    world.configure(on_start="(sleep 0.3; echo late; touch ~/alive) &")
    assert (
        "late"
        in world.sh("until [ -e ~/alive ]; do sleep 0.05; done; cat ~/.cache/on_start.log").stdout
    )
