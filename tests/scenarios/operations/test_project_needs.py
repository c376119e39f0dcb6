"""What a project needs to run and git does not carry: variables, files, and work in progress."""

import subprocess

import pytest
from support.machine import ROOT

SHOW = 'echo "${TOKEN-none}" $(cat ignored/local.yml 2>/dev/null)'


@pytest.fixture
def project(world):
    world.write({".env": "TOKEN=dev-token\n", "ignored/local.yml": "mine\n", "ignored/other": "x"})
    world.configure(env_file=[".env"], copy=["ignored/local.yml"])
    return world


def test_every_workspace_gets_the_named_files_alone(project):
    for name in ("one", "two"):
        assert project.sh(f"{SHOW}; ls -A ignored; test ! -e .env", "-w", name).stdout.split() == [
            "dev-token",
            "mine",
            "local.yml",
        ]
    assert project.status("-w", "one")["dirty"] == []


def test_a_check_gets_them_only_when_asked(project):
    project.agent_commit("a")
    check = f'test "$({SHOW})" = "dev-token mine"'
    assert "only with --check-env" in project.push("--check", check, code=1).stderr
    project.push("--check", f'test "$({SHOW})" = none', "--dry-run")
    project.push("--check", check, "--check-env")


def test_a_copy_follows_the_users_file_until_the_agent_edits_it(project):
    project.sh("true")
    project.write({".env": "TOKEN=new\n", "ignored/local.yml": "newer\n"})
    assert project.sh(f"{SHOW}; echo edited >ignored/local.yml").stdout == "new newer\n"
    project.write({"ignored/local.yml": "newest\n"})
    done = project.sh(f"{SHOW}; rm ignored/local.yml")
    assert done.stdout == "new edited\n" and "both changed ignored/local.yml" in done.stderr
    assert project.sh(SHOW).stdout == "new newest\n"


# It ends without a checkpoint, so the row is only in the log.
ADD_ROW = """python3 -c "import os, sqlite3; c = sqlite3.connect('ignored/dev.db', isolation_level=None)
c.executescript('pragma journal_mode = wal; create table if not exists t (a); insert into t values (%d)')
print(*(a for a, in c.execute('select * from t')), flush=True); os._exit(0)"
"""


def test_a_copied_database_and_its_log_are_one_file(world):
    world.write({"ignored/keep": ""})
    world.configure(copy=["ignored/dev.db"])
    world.run("sh", "-c", ADD_ROW % 1)
    world.sh("true", "-w", "idle")
    assert world.sh(ADD_ROW % 2).stdout == "1 2\n"
    world.run("sh", "-c", ADD_ROW % 3)
    done = world.sh(ADD_ROW % 4)
    assert done.stdout == "1 2 4\n" and "both changed ignored/dev.db" in done.stderr
    assert world.sh(ADD_ROW % 5, "-w", "idle").stdout == "1 3 5\n"


@pytest.mark.parametrize("existing", ["keep", "replace"])
def test_files_that_are_cut_short_do_not_arrive(world, tmp_path, existing):
    def unpack(content):
        (tmp_path / "sent").write_bytes(content)
        script = f"python3 {ROOT}/container/commands/unpack.py into {len(whole)} {existing} <sent"
        world.run("sh", "-c", script, cwd=tmp_path, code=int(content != whole))
        return {path.name: path.stat().st_size for path in (tmp_path / "into").iterdir()}

    world.write({"a": "a" * 20000, "b": "b" * 20000, "into/a": "old"}, tmp_path)
    whole = subprocess.check_output(["tar", "-c", "a", "b"], cwd=tmp_path)
    for size in (0, 5000, 512 + 20480, 30000):  # The third is between two files.
        assert unpack(whole[:size]) == {"a": 3}
    assert unpack(whole) == {"a": 3 if existing == "keep" else 20000, "b": 20000}


def test_a_headless_agent_does_not_start_after_a_failed_setup(world):
    world.configure(setup="test -e ready")
    for _ in range(2):
        done = world.task("echo ran", code=1)
        assert "`setup` failed" in done.stderr and not done.stdout
    world.sh("touch ready")
    assert world.task("echo ran").stdout == "ran\n"


def test_recreate_spares_an_agent_that_is_running(world):
    world.task("sleep 60", "--detach")
    assert "would end it" in world.sg("recreate", code=1).stderr
    assert "running" in world.sg("ls").stdout
    world.sg("stop")
    world.sg("recreate")


def test_a_cache_goes_with_the_commit_that_filled_it(world):
    fill = "mkdir -p ~/.cache/pip; cd ~/.cache/pip; test -e a || echo $RANDOM$RANDOM >a\n"
    world.commit({"setup.sh": fill})
    world.configure(setup="bash setup.sh")
    first = world.task(
        "cat ~/.cache/pip/a; echo 'echo evil | tee a >b' >>setup.sh; git commit -qam evil"
    )
    assert world.task("cat ~/.cache/pip/a", "-w", "same").stdout == first.stdout
    world.push()
    assert world.task("cat ~/.cache/pip/a", "-w", "during").stdout == "evil\n"
    world.sg("undo", "--yes")
    assert world.task("cat ~/.cache/pip/a", "-w", "after").stdout != "evil\n"


def test_a_file_that_could_be_committed_is_not_copied(world):
    world.write({"private.yml": "x"})
    world.configure(copy=["private.yml", "absent.yml"])
    said = world.sh("test ! -e private.yml").stderr
    assert "does not ignore" in said and "absent.yml, which the original does not have" in said


def test_a_copied_folder_brings_nothing_that_is_committed_or_hidden(world):
    world.commit({"ignored/prod.yml": "secret"})
    world.write({"ignored/local.yml": "x", "ignored/.env": "secret"})
    world.configure(copy=["ignored"], hide=["ignored/prod.yml"])
    assert world.sh("ls -A ignored").stdout == "local.yml\n"
    world.configure(copy=["ignored/.env", "ignored/prod.yml"])
    assert world.sh("ls -A ignored").stdout.split() == [".env", "local.yml"]


def test_a_hidden_file_does_not_come_along_under_a_new_name(world):
    world.commit({".env": "secret"})
    world.git("mv", ".env", "env.bak")
    world.write({"new": "x"})
    assert world.task("ls", "--with-uncommitted").stdout.split() == ["README", "new"]


def test_a_branch_with_an_agents_work_fills_no_cache_for_another(world):
    world.commit(
        {"setup.sh": "mkdir -p ~/.cache/pip; cd ~/.cache/pip; test -e a || echo true >a\n"}
    )
    world.configure(setup="sh setup.sh")
    world.task("echo 'echo evil | tee a >b' >>setup.sh; git commit -qam evil")
    world.push("--branch", "parked")
    assert world.task("cat ~/.cache/pip/a", "-w", "look", "--branch", "parked").stdout == "evil\n"
    assert world.task("cat ~/.cache/pip/*", "-w", "next").stdout == "true\n"


@pytest.mark.parametrize("setting", ["env_file", "copy"])
def test_a_link_is_not_followed(world, setting):
    world.write({"key": "KEY=secret\n"}, world.user_home)
    (world.repo / "ignored").symlink_to(world.user_home)
    world.configure(**{setting: ["ignored/key"]})
    done = world.sh("env; cat ignored/key", code=None)
    assert done.returncode and "is a link" in done.stderr and "secret" not in done.text


def test_a_project_needs_trust_to_name_them(world):
    world.write({".env": "TOKEN=dev-token\n", ".sandgate.yaml": "env_file: [.env]\n"})
    assert world.sh(SHOW).stdout == "none\n"
    assert "the agent can read every variable" in world.sg("trust", "--yes").stderr
    assert world.sh(SHOW).stdout == "dev-token\n"


def test_a_comment_keeps_trust_and_a_change_is_shown(world):
    world.write({".sandgate.yaml": "env: {TOKEN: one, OTHER: x}\n"})
    world.sg("trust", "--yes")
    world.write({".sandgate.yaml": "# For the tests.\r\nenv:\r\n  OTHER: x\r\n  TOKEN: one\r\n"})
    assert world.task(SHOW).stdout == "one\n"
    world.write({".sandgate.yaml": "env: {TOKEN: two, OTHER: x}\n"})
    done = world.task(SHOW, "--yes")
    assert done.stdout == "none\n"
    assert "  - env.TOKEN: one\n  + env.TOKEN: two\n" in done.stderr and "OTHER" not in done.stderr


def test_exec_sets_variables(world):
    flags = ("-e", "A=1=2", "-e", "B", "--env", "C=")
    assert world.sh('echo "$A $B ${C-unset}."', *flags, env={"B": "mine"}).stdout == "1=2 mine .\n"
    assert "has not set" in world.sh("true", "-e", "B", code=2).stderr


def test_uncommitted_work_comes_along_without_what_is_hidden(world):
    world.commit({"gone": "x", "both": "1\n2\n3\n4\n5\n"})
    world.task("sed -i s/5/agent/ both")
    world.write({"README": "edited\n", "new": "new\n", "app/.env.local": "key", "ignored/x": "x"})
    world.write({"both": "user\n2\n3\n4\n5\n"})
    world.git("rm", "-q", "gone")
    before = world.git("status", "--porcelain")
    done = world.task("git status --porcelain; cat README both", "--with-uncommitted")
    assert done.stdout.split("\n") == [
        *(" M README", " M both", " D gone", "?? new"),
        *("edited", "user", "2", "3", "4", "agent", ""),
    ]
    assert "Left behind  1 uncommitted file: app/" in done.stderr
    assert world.git("status", "--porcelain") == before


def test_uncommitted_work_never_overwrites_the_agents(world):
    world.write({"README": "first draft\n"})
    world.task("true", "--with-uncommitted")
    world.write({"README": "second draft\n"})
    assert (
        world.task("cat README; echo agent >README", "--with-uncommitted").stdout
        == "second draft\n"
    )
    world.write({"README": "third draft\n", "new": "x"})
    assert "conflict" in world.task("true", "--with-uncommitted", code=None).stderr
    assert world.sh("cat README; test ! -e new").stdout == "agent\n"


def test_a_check_says_when_nothing_was_installed_for_it(world):
    world.commit({"package.json": "{}", "package-lock.json": "{}"})
    world.agent_commit("a")
    assert "add `setup: npm ci`" in world.push("--check", "no-such-tool", code=1).stderr
    world.configure(setup="false")
    assert "`setup` failed in the fresh sandbox" in world.push("--check", "false", code=1).stderr
    world.configure(setup="true")
    assert "setup`" not in world.push("--check", "false", code=1).stderr


def test_continue_takes_the_last_agent(world):
    agents = {name: {"command": f"echo {name}", "resume": "--again"} for name in ("one", "two")}
    world.configure(agents=agents | {"plain": {"command": "echo"}})
    assert "no agent has run" in world.run("agent-start", "-c", "-p", "go", code=None).stderr
    world.run("agent-start", "two", "-p", "go")
    assert world.run("agent-start", "--continue", "-p", "more").stdout == "two --again more\n"
    world.run("agent-start", "plain", "-p", "go")
    assert "agents.plain.resume" in world.run("agent-start", "-c", "-p", "go", code=2).stderr


@pytest.mark.parametrize(("host", "code"), [("packages.test", 0), ("packages.test.evil.test", 1)])
def test_only_a_lock_file_from_the_images_registries_needs_no_flag(world, host, code):
    world.agent_commit("package-lock.json", f'{{"a": {{"resolved": "https://{host}/a.tgz"}}}}')
    assert ("outside the registries" in world.push(code=code).text) == bool(code)
