"""Committed secrets stay out."""

import pytest

SECRET = "hunter2-9f8e7d"


def can_read(world, text=SECRET):
    """In any file, or any object, that the container has."""
    search = (
        f"grep -rlF {text} /workspace /sandgate /home /tmp /run || :;"
        f" git cat-file --batch-all-objects --batch | grep -aF {text} || :"
    )
    return bool(world.agent(search))


def test_three_rounds_with_a_committed_env(both):
    both.commit({"old-name": SECRET}, f"the password is {SECRET}")
    both.git("mv", "old-name", ".env")
    both.commit({"app/.env.local": f"{SECRET}-local", "app/code": "visible-4d3c"})
    assert "snapshots" in both.sg("init").stderr
    for round_ in "123":
        both.commit({".env": f"{SECRET}-{round_}", f"u{round_}": "u"})
        both.agent_commit(f"app/before{round_}")
        both.pull()
        both.agent_commit(f"after{round_}")
        both.push()
        assert (both.repo / ".env").read_text() == f"{SECRET}-{round_}"
        assert both.git("show", "HEAD:app/.env.local") == f"{SECRET}-local"
        assert both.git("status", "--porcelain") == ""
    assert can_read(both, "visible-4d3c") and not can_read(both)
    subjects = both.subjects()
    assert subjects.count("agent after1") == 1 and not any("Snapshot" in s for s in subjects)
    both.git("fsck")
    both.sg("rm")


def test_a_secret_deleted_long_ago_stays_out_unless_hiding_is_off(both):
    both.commit({"keys/id_rsa": SECRET})
    both.run("sh", "-ec", "git rm -rq keys; git commit -qm gone")
    assert not can_read(both)
    both.sg("rm")
    both.configure(hide=[])
    assert can_read(both)


def test_a_commit_that_writes_a_hidden_path_is_refused(both):
    both.configure(hide=["secrets/**"])
    before = both.commit({"secrets/key": SECRET})
    for path in ("secrets/key", "secrets/new", "secrets"):
        both.agent("git reset -q --hard origin/main")
        both.agent_commit(path)
        assert "hidden path" in both.push("--accept-flagged", code=1).stderr
    assert both.head() == before


def test_a_hidden_path_that_appears_later_stays_out(both):
    pushed = both.agent_commit("a")
    both.push()
    both.agent_commit("b")
    both.commit({".env": SECRET, "u": "u"})
    assert "snapshots" in both.pull().stderr
    assert both.agent("cat u") == "u" and not can_read(both)
    both.push()
    assert both.git("show", "HEAD:.env") == SECRET
    assert both.subjects().count("agent a") == 1 and pushed in both.git("rev-list", "HEAD")


def test_a_rule_added_later_rebuilds_and_says_what_was_seen(both):
    both.commit({"config/prod.yml": SECRET})
    both.git("tag", "v1")
    both.agent_commit("a")
    both.agent("echo loose >loose")
    assert can_read(both)
    both.write({".sandgate.yaml": "hide: [config/prod.yml]\n"})
    assert "sandgate stop" in both.sh("true", code=1).stderr
    both.sg("stop")
    assert "chance to read" in both.sg("up").stderr
    assert not can_read(both)
    assert both.agent("git log -1 --format=%s; git status --short") == "agent a\n?? loose"
    both.push()
    assert both.subjects() == ["agent a", "user config/prod.yml", "first"]
    assert both.git("show", "HEAD:config/prod.yml") == SECRET


def test_a_copy_of_a_hidden_file_is_hidden_too(both):
    both.commit(
        {".env": SECRET, "copy.txt": SECRET, ".env.example": SECRET, ".netrc": "", "empty": ""}
    )
    assert "copy.txt" in both.sg("init").stderr
    assert both.sh("git ls-files").stdout.split() == [
        ".env.example",
        ".gitignore",
        "README",
        "empty",
    ]


KEY = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n"


def test_a_file_is_hidden_for_what_it_holds_whenever_it_comes(both):
    harmless = {"ca.pem": "-----BEGIN CERTIFICATE-----\n", ".npmrc": "//a/:_authToken=${TOKEN}\n"}
    both.commit({"tls.pem": KEY, **harmless})
    assert "tls.pem" in both.sg("init").stderr
    both.commit({".env.prod": f"DB_PASSWORD={SECRET}\n"})
    assert ".env.prod" in both.pull().stderr
    both.write({".aws/credentials": f"aws_secret_access_key = {SECRET}\n"})
    both.task("cat ca.pem .npmrc", "--with-uncommitted")
    assert not can_read(both)
    both.agent_commit("a")
    both.push()
    assert (both.repo / "tls.pem").read_text() == KEY and (both.repo / "a").exists()


def test_the_user_is_asked_once_whether_such_a_file_is_a_fixture(world, terminal):
    world.commit({"fixture.pem": KEY.replace(SECRET, "public"), "real.pem": KEY})
    screen = terminal(world)
    screen.type("sandgate init; echo ended $?")
    for name, answer in (("fixture.pem", "y"), ("real.pem", "")):
        screen.wait(f"{name} seems to hold a secret")
        screen.type(answer) if answer else screen.keys("Enter")
    screen.wait("ended 0")
    for name in ("default", "second"):
        assert world.sh("echo *.pem", "-w", name).stdout == "fixture.pem\n"


def test_a_rebuild_for_a_new_rule_keeps_ignored_files(both):
    both.commit({"conf.yml": SECRET})
    both.sh("mkdir ignored; echo rows >ignored/dev.db; echo loose >loose")
    both.configure(hide=["conf.yml"])
    assert both.sh("cat ignored/dev.db loose; test ! -e conf.yml").stdout == "rows\nloose\n"
    assert not can_read(both)


def test_edits_to_a_newly_hidden_path_are_kept_and_count_as_work(both):
    both.commit({"conf.yml": SECRET})
    both.agent_commit("conf.yml", "edited")
    both.sg("stop")
    both.configure(hide=["conf.yml"])
    assert "lose their changes to conf.yml" in both.pull().stderr
    both.push()
    assert "agent conf.yml" in both.sg("rm", code=1).stderr


@pytest.mark.always
def test_one_suggested_line_brings_a_fixture_and_the_history_back(both):
    test = "import unittest\nclass T(unittest.TestCase):\n def test(self): open('tests/apps/.env').close()"
    both.commit({"tests/apps/.env": "FOO=bar\n", "tests/test_cli.py": test})
    both.git("tag", "1.0")
    both.commit({"app.py": ""})
    run_tests = "python3 -B -m unittest discover tests"
    line = both.sg("init").stderr.partition("hide: ")[2].splitlines()[0]
    assert line in both.sg("status").stdout and line in both.agent(
        "cat /run/sandgate/instructions.md"
    )
    both.agent(run_tests, code=1)
    pushed = both.agent_commit("pushed")
    said = both.push().stderr
    assert f"{both.head()[:7]}, which is {pushed[:7]} in the sandbox" in said
    both.agent_commit("unpushed")
    both.agent("echo draft >draft; git branch side")

    both.write({".sandgate.yaml": f"hide: {line}\n"})
    assert "not trusted" in both.sh("test ! -e tests/apps/.env").stderr
    both.sg("trust", "--yes")
    both.sg("recreate")
    both.agent(f"{run_tests}; test -e draft; git describe --tags; git rev-parse side")
    assert both.agent("git rev-parse HEAD~") == both.head()
    assert both.status()["dirty"] == ["draft"] and not both.status()["snapshots"]
    both.push()
    assert both.subjects()[:3] == ["agent unpushed", "agent pushed", "user app.py"]
    both.sg("rm", "--discard-work", "--json")


@pytest.mark.corner
def test_an_exception_lets_nothing_else_in(both):
    both.commit({"old/.env": SECRET})
    both.git("rm", "-q", "old/.env")
    both.commit({"tests/.env": "fixture-1a2b"})
    both.sg("init")
    both.configure(hide=["!tests/.env"])
    both.sg("recreate")
    both.pull()
    assert can_read(both, "fixture-1a2b") and not can_read(both)
    assert both.status()["hidden"] == ["old/.env"]
    both.sg("stop")
    both.configure(hide=[".env"])
    assert not can_read(both, "fixture-1a2b")
