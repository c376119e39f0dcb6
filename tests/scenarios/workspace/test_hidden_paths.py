"""Committed secrets stay out."""

import pytest

SECRET = "hunter2-9f8e7d"


def can_read(world, text=SECRET, folders="/workspace ~ /run/sandgate /tmp"):
    """Whether the text is in a file of those folders of the sandbox, or in a git object there."""
    search = (
        f"grep -rlF {text} {folders} || :;"
        f" git cat-file --batch-all-objects --batch | grep -aF {text} || :"
    )
    return bool(world.agent(search))


def test_a_secret_deleted_long_ago_stays_out_unless_hiding_is_off(world):
    world.commit({"keys/id_rsa": SECRET})
    world.run("sh", "-ec", "git rm -rq keys; git commit -qm gone")
    assert not can_read(world)
    world.sg("rm")
    world.configure(hide=[])
    assert can_read(world)


def test_a_commit_that_writes_a_hidden_path_is_refused(world):
    world.configure(hide=["secrets/**"])
    before = world.commit({"secrets/key": SECRET})
    for path in ("secrets/key", "secrets/new", "secrets"):
        world.agent("git reset -q --hard origin/main")
        world.agent_commit(path)
        assert "hidden path" in world.push("--accept-flagged", code=1).stderr
    assert world.head() == before


def test_a_hidden_path_that_appears_later_stays_out(world):
    pushed = world.agent_commit("a")
    world.push()
    world.agent_commit("b")
    world.commit({".env": SECRET, "u": "u"})
    assert "snapshots" in world.pull().stderr
    assert world.agent("cat u") == "u" and not can_read(world)
    world.push()
    assert world.git("show", "HEAD:.env") == SECRET
    assert world.subjects().count("agent a") == 1 and pushed in world.git("rev-list", "HEAD")


def test_a_rule_added_later_rebuilds_and_says_what_was_seen(world):
    world.commit({"config/prod.yml": SECRET})
    world.git("tag", "v1")
    world.agent_commit("a")
    world.agent("echo loose >loose")
    assert can_read(world)
    world.write({".sandgate.yaml": "hide: [config/prod.yml]\n"})
    assert "sandgate stop" in world.sh("true", code=1).stderr
    world.sg("stop")
    assert "chance to read" in world.sg("up").stderr
    assert not can_read(world)
    assert world.agent("git log -1 --format=%s; git status --short") == "agent a\n?? loose"
    world.push()
    assert world.subjects() == ["agent a", "user config/prod.yml", "first"]
    assert world.git("show", "HEAD:config/prod.yml") == SECRET


def test_a_copy_of_a_hidden_file_is_hidden_too(world):
    world.commit(
        {".env": SECRET, "copy.txt": SECRET, ".env.example": SECRET, ".netrc": "", "empty": ""}
    )
    assert "copy.txt" in world.sg("init").stderr
    assert world.sh("git ls-files").stdout.split() == [
        ".env.example",
        ".gitignore",
        "README",
        "empty",
    ]


KEY = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n"


def test_a_file_is_hidden_for_what_it_holds_whenever_it_comes(world):
    harmless = {"ca.pem": "-----BEGIN CERTIFICATE-----\n", ".npmrc": "//a/:_authToken=${TOKEN}\n"}
    world.commit({"tls.pem": KEY, **harmless})
    assert "tls.pem" in world.sg("init").stderr
    world.commit({".env.prod": f"DB_PASSWORD={SECRET}\n"})
    assert ".env.prod" in world.pull().stderr
    world.write({".aws/credentials": f"aws_secret_access_key = {SECRET}\n"})
    world.task("cat ca.pem .npmrc", "--with-uncommitted")
    assert not can_read(world)
    world.agent_commit("a")
    world.push()
    assert (world.repo / "tls.pem").read_text() == KEY and (world.repo / "a").exists()


@pytest.mark.parametrize(("answer", "seen"), [("y", "a.pem b.pem"), ("n", "")])
def test_the_user_is_asked_once_whether_such_files_are_fixtures(world, terminal, answer, seen):
    world.commit({"a.pem": KEY.replace(SECRET, "public"), "b.pem": KEY})
    screen = terminal(world)
    screen.type("sandgate init; echo ended $?")
    screen.wait("seem to hold secrets: a.pem")
    screen.type(answer)
    screen.wait("ended 0")
    world.commit({"later.pem": KEY.replace(SECRET, "later")})
    for name in ("default", "second"):
        assert world.sh("shopt -s nullglob; echo *.pem", "-w", name).stdout.strip() == seen


def test_a_rebuild_for_a_new_rule_keeps_ignored_files(world):
    world.commit({"conf.yml": SECRET})
    world.sh("mkdir ignored; echo rows >ignored/dev.db; echo loose >loose")
    world.configure(hide=["conf.yml"])
    assert world.sh("cat ignored/dev.db loose; test ! -e conf.yml").stdout == "rows\nloose\n"
    assert not can_read(world)


def test_edits_to_a_newly_hidden_path_are_kept_and_count_as_work(world):
    world.commit({"conf.yml": SECRET})
    world.agent_commit("conf.yml", "edited")
    world.sg("stop")
    world.configure(hide=["conf.yml"])
    assert "lose their changes to conf.yml" in world.pull().stderr
    world.push()
    assert "agent conf.yml" in world.sg("rm", code=1).stderr


def test_one_suggested_line_brings_a_fixture_and_the_history_back(world):
    test = "import unittest\nclass T(unittest.TestCase):\n def test(self): open('tests/apps/.env').close()"
    world.commit({"tests/apps/.env": "FOO=bar\n", "tests/test_cli.py": test})
    world.git("tag", "1.0")
    world.commit({"app.py": ""})
    run_tests = "python3 -B -m unittest discover tests"
    line = world.sg("init").stderr.partition("hide: ")[2].splitlines()[0]
    assert line in world.sg("status").stdout and line in world.agent(
        "cat /run/sandgate/instructions.md"
    )
    world.agent(run_tests, code=1)
    pushed = world.agent_commit("pushed")
    said = world.push().stderr
    assert f"{world.head()[:7]}, which is {pushed[:7]} in the sandbox" in said
    world.agent_commit("unpushed")
    world.agent("echo draft >draft; git branch side")

    world.write({".sandgate.yaml": f"hide: {line}\n"})
    assert "not trusted" in world.sh("test ! -e tests/apps/.env").stderr
    world.sg("trust", "--yes")
    world.sg("recreate")
    world.agent(f"{run_tests}; test -e draft; git describe --tags; git rev-parse side")
    assert world.agent("git rev-parse HEAD~") == world.head()
    assert world.status()["dirty"] == ["draft"] and not world.status()["snapshots"]
    world.push()
    assert world.subjects()[:3] == ["agent unpushed", "agent pushed", "user app.py"]
    world.sg("rm", "--discard-work", "--json")


def test_an_exception_lets_nothing_else_in(world):
    world.commit({"old/.env": SECRET})
    world.git("rm", "-q", "old/.env")
    world.commit({"tests/.env": "fixture-1a2b"})
    world.sg("init")
    world.configure(hide=["!tests/.env"])
    world.sg("recreate")
    world.pull()
    assert can_read(world, "fixture-1a2b") and not can_read(world)
    assert world.status()["hidden"] == ["old/.env"]
    world.sg("stop")
    world.configure(hide=[".env"])
    assert not can_read(world, "fixture-1a2b")
