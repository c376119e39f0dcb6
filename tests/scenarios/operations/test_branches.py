"""A workspace follows its user from branch to branch."""

import pytest
from support.world import committing


def test_the_first_start_can_name_the_base(world):
    world.git("branch", "feature")
    assert "no branch 'nope'" in world.task("true", "--branch", "nope", code=None).stderr
    world.task(committing("a"), "--branch", "feature")
    world.push()
    assert world.subjects(revision="feature") == ["agent a", "first"] != world.subjects()


def test_without_a_terminal_the_base_stays_and_each_command_says_so(world):
    world.sg("init")
    world.git("switch", "-qc", "feature")
    assert "--branch feature" in world.task(committing("a"), code=1).stderr
    assert world.status()["ahead"] == 0
    world.task(committing("a"), "--branch", "main")
    assert "--branch feature" in world.pull().stderr
    assert "main, but you have feature checked out" in world.sg("status").stdout
    assert "has feature checked out, which stays as it is" in world.push().stderr
    assert world.subjects(revision="main") == ["agent a", "first"]


def test_a_named_workspace_keeps_its_own_base(world):
    world.sg("init", "-w", "own")
    world.git("switch", "-qc", "feature")
    world.task(committing("a"), "-w", "own")
    assert world.status("-w", "own")["base"] == "main"


def test_pushed_work_stays_on_its_branch_and_unpushed_work_comes_along(world):
    world.git("switch", "-qc", "one")
    world.commit({"mine": "x"}, "user one")
    world.agent_commit("pushed")
    world.push()
    world.agent_commit("unpushed")
    world.git("switch", "-qc", "two", "main")
    world.commit({"other": "x"}, "user two")
    world.pull("--branch", "two")
    assert world.agent("git branch --show-current; ls").split() == [
        "two",
        "README",
        "other",
        "unpushed",
    ]
    world.push()
    assert world.subjects() == ["agent unpushed", "user two", "first"]

    world.pull("--branch", "one")
    assert world.agent("ls").split() == ["README", "mine", "pushed"]
    assert world.status()["ahead"] == 0 and "Nothing to push" in world.push().stderr
    world.sg("rm")


def test_the_agent_can_merge_the_old_base_after_a_change(world):
    world.git("branch", "feature")
    world.agent_commit("fix")
    world.push()
    world.commit({"u": "u"})
    world.pull()
    world.git("switch", "-q", "feature")
    world.pull("--branch", "feature")
    world.agent_commit("a")
    world.agent("test ! -e fix; git merge -q --no-edit origin/main")
    world.push()
    assert {"agent a", "agent fix", "user u"} < set(world.subjects())
    assert world.head() == world.ide("rev-parse", "HEAD")


def test_undo_refuses_a_push_whose_work_the_sandbox_has_left(world):
    world.git("switch", "-qc", "feature")
    head = world.agent_commit("a")
    world.push()
    world.pull("--branch", "main")
    assert "`agent-pull --branch feature` first" in world.sg("undo", "--yes", code=1).stderr
    world.pull("--branch", "feature")
    world.sg("undo", "--yes")
    assert world.subjects() == ["first"]
    world.push()
    assert world.head() == head


def test_a_second_push_to_a_branch_copies_none_of_the_bases_commits(world):
    world.agent_commit("a")
    world.commit({"u1": "u"})
    world.push("--rebase", "--branch", "review")
    world.commit({"u2": "u"})
    world.pull()
    world.agent_commit("b")
    world.push("--branch", "review")
    own = world.git("log", "--no-merges", "--format=%s", "main..review").splitlines()
    assert own == ["agent b", "agent a"]


def test_a_ref_from_the_time_of_snapshots_lands_only_its_own_work(world):
    world.commit({".env": "fixture"})
    world.agent_commit("a")
    world.push()
    kept = world.agent_commit("b")
    world.sg("reset", "--yes")
    world.configure(hide=["!.env"])
    world.sg("recreate")
    world.ide("switch", "-qc", "again", kept)
    world.push()
    assert world.subjects() == ["agent b", "agent a", "user .env", "first"]


def test_status_shows_a_conflict_until_it_is_resolved(world):
    world.agent_commit("README", "agent")
    world.commit({"other": "user"})
    assert world.status()["conflicts"] == []
    world.commit({"README": "user"})
    assert world.status()["conflicts"] == ["README"]
    world.pull(code=None)
    assert "with main, in README" in world.sg("status").stdout
    world.agent("git merge -q -X ours --no-edit origin/main")
    assert world.status()["conflicts"] == []


@pytest.mark.parametrize("pulled_between", [False, True])
def test_rebase_lands_a_straight_line_once(world, pulled_between):
    world.agent_commit("a")
    world.commit({"u": "u"})
    if pulled_between:
        world.pull()
    world.agent_commit("b")
    world.push("--rebase")
    assert world.subjects() == ["agent b", "agent a", "user u", "first"]
    assert "Nothing to push" in world.push("--rebase").stderr
    world.agent_commit("c")
    world.push("--rebase")
    world.pull()
    assert world.subjects() == ["agent c", "agent b", "agent a", "user u", "first"]
    assert world.ide("rev-parse", "HEAD") == world.head()


def test_a_merge_names_its_workspace_and_task(world):
    world.task(f"# Repair the login\n{committing('a')}", "-w", "login")
    world.commit({"u": "u"})
    world.push("-w", "login")
    assert world.git("log", "-1", "--format=%B").splitlines() == [
        "Merge workspace 'login' into main",
        "",
        "Latest task: # Repair the login",
        "",
        "* agent a",
    ]


def test_rm_landed_keeps_whatever_has_something_to_lose(world):
    world.task(committing("a"), "-w", "landed")
    world.push("-w", "landed")
    world.task(committing("b"), "-w", "unpushed")
    world.task("touch c", "-w", "dirty")
    world.task("sleep 600", "-w", "busy", "--detach")
    cleared = world.sg("rm", "--landed", "--json").json
    assert (cleared["removed"], set(cleared["kept"])) == (["landed"], {"unpushed", "dirty", "busy"})
    assert {found["name"] for found in world.sg("ls", "--json").json} == set(cleared["kept"])


@pytest.mark.parametrize(
    "argv", ["status -w a -w b", "-w a status -w b", "-w a -w b status", "rm -wa --workspace=b"]
)
def test_two_workspaces_are_refused(world, argv):
    assert "takes one workspace, and -w names a, b" in world.sg(*argv.split(), code=2).stderr


def test_one_workspace_may_be_named_twice_and_a_commands_own_w_is_left(world):
    assert world.sg("-w", "a", "exec", "-w", "a", "echo", "-w", "b").stdout == "-w b\n"


@pytest.mark.parametrize("pulls", [True, False])
def test_what_a_reviewer_cut_from_a_squashed_branch_stays_out(world, pulls):
    world.agent("echo a >kept; echo b >cut; git add .; git commit -qm both")
    world.push("--branch", "review")
    world.git("switch", "-q", "review")
    world.git("rm", "-q", "cut")
    world.git("commit", "-qm", "cut")
    world.git("switch", "-q", "main")
    world.git("merge", "-q", "--squash", "review")
    world.git("commit", "-qm", "squashed")
    world.git("branch", "-qD", "review")
    if pulls:
        world.pull()
    world.agent_commit("next")
    world.push()
    assert world.git("ls-files").split() == [".gitignore", "README", "kept", "next"]
