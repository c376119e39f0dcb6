"""A push to several repositories lands in all of them or in none, and one undo reverses it."""

import shutil

import pytest
from support.github import GitHub
from support.several import BOTH, heads, join, member
from support.tiers import in_ci


@pytest.fixture
def world(world):
    join(world).task(BOTH)
    world.before = heads(world)
    return world


def has_landed(world):
    return [(world.repo / "client").exists(), (world.api / "server").exists()]


def is_clean(world):
    return not any(world.git("status", "--porcelain", cwd=each) for each in (world.repo, world.api))


def test_one_question_lands_both_and_one_undo_takes_both_back(world, terminal):
    screen = terminal(world)
    screen.type("agent-push")
    shown = screen.wait("Push to 2 repositories?")
    assert "agent client" in shown and "agent server" in shown
    assert heads(world) == world.before
    screen.type("y")
    assert "Pushed: main in project" in screen.wait("Pushed: main in api")
    assert has_landed(world) == [True, True]
    undone = world.sg("undo", "--yes", "--json").json
    assert (undone["head"], undone["with"][0]["head"]) == heads(world) == world.before
    assert is_clean(world) and "no push to undo" in world.sg("undo", "--yes", code=1).stderr


def test_undo_takes_only_the_latest_push(world):
    world.push()
    world.task("cd ../api; echo 2 >more; git add more; git commit -qm more")
    pushed = world.push("--json").json
    assert (pushed["landed"], pushed["how"], pushed["with"][0]["landed"]) == (True, "nothing", True)
    world.sg("undo", "--yes")
    assert has_landed(world) == [True, True] and not (world.api / "more").exists()
    world.commit({"later": "1"}, cwd=world.api)
    assert "in api, 'main' has moved" in world.sg("undo", "--yes", code=1).stderr
    assert has_landed(world) == [True, True]


def conflict(world):
    world.commit({"server": "mine\n"}, cwd=world.api)


def edit_in_the_way(world):
    world.write({"server": "mine\n"}, world.api)


def flagged_change(world):
    world.task("cd ../api; echo x >.envrc; git add .envrc; git commit -qm envrc")


def locked_branch(world):
    """Git refuses only at the last step, when the first repository has landed."""
    world.git("switch", "-qc", "elsewhere", cwd=world.api)
    (world.api / ".git/refs/heads/main.lock").touch()


@pytest.mark.parametrize(
    ("obstacle", "code"),
    [
        (conflict, "conflict"),
        (edit_in_the_way, "would_lose_work"),
        (flagged_change, "flagged"),
        (locked_branch, "failed"),
    ],
)
def test_if_one_cannot_land_none_does(world, obstacle, code):
    obstacle(world)
    before = heads(world)
    refused = world.push("--json", code=1).json
    assert refused["error"]["code"] == code and heads(world) == before
    assert not world.git("status", "--porcelain") and world.status()["ahead"] == 1
    if code == "flagged":
        assert [flag["path"] for flag in refused["flags"]] == ["../api/.envrc"]


def test_one_check_sees_what_would_land_in_both(world):
    world.commit({"users": "1"}, cwd=world.api)
    world.sh("touch ../api/uncommitted")
    failed = world.push("--check", "test -e ../api/uncommitted", "--json", code=1).json
    assert failed["error"]["code"] == "check_failed" and has_landed(world) == [False, False]
    world.push("client", "--check", "test -e client -a -e ../api/users -a ! -e ../api/server")
    assert has_landed(world) == [True, False]
    world.push("-w", member(world).slug, "--check", "test -e server -a -e ../project/client")
    assert has_landed(world) == [True, True]


def test_the_options_apply_to_each(world):
    world.sh("echo 1 >../api/loose")
    world.push("--dry-run", "--commit-all")
    assert heads(world) == world.before
    world.push("../api/server")
    assert has_landed(world) == [False, True]
    world.push("--commit-all", "--squash", "-m", "Both", "--branch", "feature")
    assert [world.subjects(each, "feature")[0] for each in (world.repo, world.api)] == ["Both"] * 2


def test_push_all_lands_a_workspace_with_its_members(world):
    assert world.push("--all", "--json", cwd=world.api).json["workspaces"][0]["left_out"]
    world.push("--all")
    assert has_landed(world) == [True, True]


def test_each_gets_a_pull_request_that_names_the_other(world, closing):
    github = closing(GitHub(world))
    github.add(world.api)
    github.failing = "PullRequestCreate"
    world.push("--pr", code=1)
    github.failing = None
    sent = world.push("--pr", "--json").json
    first, second = github.pull_requests
    assert [first["url"], second["url"]] == [
        each["pull_request"]["url"] for each in (sent, *sent["with"])
    ]
    assert first["url"] in second["body"] and second["url"] in github.comments[first["id"]][0]
    assert "is up to date" in world.push("--pr").stderr and len(github.comments) == 1


def push_until_git_call(world, number, *flags):
    """Kill the push just after that call of git, counted from its first copying of objects."""
    count, real = world.root / "count", shutil.which("git", path=world.env["PATH"])
    count.write_text("")
    script = f"""{real} "$@"; code=$?
    case "$*" in *index-pack*|*unpack-objects*) echo >>{count};; *) [ ! -s {count} ] || echo >>{count};; esac
    [ $(wc -l <{count}) != {number} ] || kill -9 0
    exit $code"""
    argv = ("agent-push", "--yes", *flags)
    child = world.spawn(*argv, env=world.program("git", script), start_new_session=True)
    child.communicate()
    return child.returncode != 0


def test_the_rest_of_a_killed_push_waits_for_an_edit_and_stays_out_once_it_is_reset(world):
    for number in range(1, 100):
        assert push_until_git_call(world, number)
        if world.head() != world.before[0]:
            break
    assert "was cut short" in world.sg("status").stderr
    edit_in_the_way(world)
    assert "sandgate undo" in world.push(code=1).stderr
    (world.api / "server").unlink()
    world.sg("reset", "--yes")
    assert not world.push("--json").json["landed"] and has_landed(world) == [True, False]


def test_a_path_counts_from_the_current_folder(world):
    world.task("mkdir api src; touch api/server src/a; git add .; git commit -qm own")
    (world.repo / "src").mkdir()
    world.push("../api/server", cwd=world.repo / "src")
    assert (world.repo / "api/server").exists() and not (world.api / "server").exists()
    world.push("../../api/server", cwd=world.repo / "src")
    assert (world.api / "server").exists()
    assert "no path in the project" in world.sg("diff", "../other/a", code=2).stderr


def test_a_member_without_work_needs_no_remote(world, closing):
    github = closing(GitHub(world))
    world.sg("reset", "--yes", "-w", member(world).slug)
    world.push("--pr")
    assert [each["headRefName"] for each in github.pull_requests] == ["agent/agent-client"]
    assert "client" not in world.home.audit.read_text()


@pytest.mark.parametrize("first", in_ci([1, 2, 3], 1))
def test_a_kill_at_any_point_loses_nothing_and_the_next_push_finishes(world, first):
    number, was_between = first, False
    while push_until_git_call(world, number, "--squash", "-m", "Both"):
        is_half = (world.head() != world.before[0]) != (world.head(world.api) != world.before[1])
        was_between |= is_half
        if is_half:  # What was agreed to lands, even without the options that asked for it.
            assert world.push("--json").json["landed"]
        else:
            world.push("--squash", "-m", "Both")
        assert [world.subjects(each)[:2] for each in (world.repo, world.api)] == [
            ["Both", "settings"],
            ["Both", "first"],
        ]
        assert has_landed(world) == [True, True] and is_clean(world)
        world.sg("undo", "--yes")
        assert heads(world) == world.before and is_clean(world)
        number += 3
    assert was_between
    events = [each["event"] for each in world.sg("audit", "--json").json["events"]]
    assert events.count("push") == events.count("undo") + 2
