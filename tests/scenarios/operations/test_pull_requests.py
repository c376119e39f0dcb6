"""`push --pr`, with the real `gh` and a stand-in for GitHub."""

import pytest
from support.github import GitHub
from support.world import committing


@pytest.fixture
def github(world, closing):
    return closing(GitHub(world))


@pytest.mark.parametrize("history", ["whole", "snapshots"])
def test_a_week(world, closing, history):
    if history == "snapshots":
        world.commit({".env": "secret"}, "first again")
    before = world.subjects()
    github = closing(GitHub(world))

    # A task on main.
    assert "Base     main" in world.task(committing("monday")).stderr
    world.push()
    world.git("push", "-q")

    # A new branch, and a task there.
    world.git("switch", "-qc", "feature")
    world.commit({"mine": "mine"}, "user tuesday")
    assert "`agent-start --branch feature`" in world.task("true", code=1).stderr
    world.task(f"test -e mine; {committing('tuesday')}", "--branch", "feature")
    assert world.status()["ahead"] == 1

    # A pull request, and the changes that its review asks for.
    opened = world.push("--pr", "-m", "The feature", "--json").json["pull_request"]
    assert (opened["state"], opened["branch"], opened["into"]) == ("opened", "feature", "main")
    world.task(committing("wednesday"))
    updated = world.push("--pr", "--json").json["pull_request"]
    assert (updated["state"], updated["url"]) == ("updated", opened["url"])
    monday = ["agent monday", *before]
    assert github.subjects("feature") == [
        "agent wednesday",
        "agent tuesday",
        "user tuesday",
        *monday,
    ]
    assert world.subjects(revision="main") == monday and len(github.pull_requests) == 1

    # A squash-merge, with a colleague's commit after it, and the branch deleted.
    github.squash_merge(1)
    world.git("switch", "-q", "main")
    world.git("pull", "-q", "--prune")
    world.commit({"tuesday": "changed since"}, "colleague thursday")
    world.git("branch", "-D", "feature")
    assert "feature, has been deleted" in world.task("true", code=1).stderr

    # Back on main.
    world.task("test $(git branch --show-current) = main; grep since tuesday", "--yes")
    status = world.status()
    assert (status["base"], status["ahead"], status["behind"]) == ("main", 0, 0)
    assert world.ide("log", "--merges") == ""
    world.task(committing("friday"))
    world.push()
    assert world.subjects() == ["agent friday", "colleague thursday", "The feature (#1)", *monday]
    assert world.git("branch", "--format=%(refname:short)") == "main"
    assert world.sg("rm", "--landed", "--json").json == {"removed": ["default"], "kept": {}}


def test_from_main_each_piece_of_work_gets_a_branch_of_its_own(world, github):
    first = world.head()
    world.agent_commit("a")
    assert "opens a pull request into main" in world.push("--pr", "--dry-run").stderr
    assert github.git("branch") == "* main" and world.git("branch") == "* main"
    world.push("--pr")
    world.agent_commit("b")
    world.push("--pr")
    assert "is up to date" in world.push("--pr").stderr
    assert github.subjects("agent/agent-a") == ["agent b", "agent a", "first"]
    assert world.head() == github.git("rev-parse", "main") == first

    github.squash_merge(1)
    world.agent_commit("c")
    assert "run `git pull` on main first" in world.push("--pr", code=1).stderr
    world.git("pull", "-q")
    world.push("--pr")
    assert github.subjects("agent/agent-c") == ["agent c", "agent a (#1)", "first"]
    assert [found["title"] for found in github.pull_requests] == ["agent a", "agent c"]


@pytest.mark.parametrize("step", ["upload", "open"])
def test_a_second_run_finishes_one_that_failed_midway(world, github, step):
    head, hook = world.agent_commit("a"), github.bare / "hooks/pre-receive"
    if step == "upload":
        hook.symlink_to("/bin/false")
    else:
        github.failing = "PullRequestCreate"
    assert "`agent-push --pr` then finishes the job" in world.push("--pr", code=1).stderr
    assert world.git("rev-parse", "agent/agent-a") == head and not github.pull_requests
    hook.unlink(missing_ok=True)
    github.failing = None
    assert "needs your consent" in world.run("agent-push", "--pr", code=1).stderr
    assert "Opened the pull request http://" in world.push("--pr").stderr
    assert [found["headRefOid"] for found in github.pull_requests] == [head]


def test_a_reviewers_commit_is_not_overwritten(world, github):
    world.agent_commit("a")
    world.push("--pr", "--branch", "fix")
    theirs = github.git("commit-tree", "fix^{tree}", "-p", "fix", "-m", "reviewer")
    github.git("update-ref", "refs/heads/fix", theirs)
    world.agent_commit("b")
    assert "has commits that yours lacks" in world.push("--pr", code=1).stderr
    assert github.git("rev-parse", "fix") == theirs
    world.git("switch", "-q", "fix")
    world.git("pull", "-q", "--no-rebase", "--no-edit", "origin", "fix")
    world.push("--pr")
    assert {"agent a", "reviewer", "agent b"} < set(github.subjects("fix"))


def test_a_conflict_after_a_change_of_base_publishes_nothing_of_the_old_one(world, github):
    world.commit({"README": "main"})
    world.git("switch", "-qc", "private", "HEAD~")
    world.commit({"private": "x"})
    world.agent_commit("README")
    world.pull("--branch", "main", code=1)
    assert "conflict" in world.push("--pr", code=1).stderr and github.git("branch") == "* main"


def test_the_agents_words_stay_text_and_no_hook_runs(world, github):
    world.write({".git/hooks/pre-push": f"#!/bin/sh\ntouch {world.root}/ran\n"})
    (world.repo / ".git/hooks/pre-push").chmod(0o755)
    subject = "--draft @everyone ![](http://leak.invalid)"
    world.agent(f"touch a; git add a; git commit -qm '{subject}'")
    world.push("--pr")
    (opened,) = github.pull_requests
    assert (opened["title"], opened["body"]) == (subject, f"Commits:\n\n    {subject}\n")
    assert not opened["draft"] and not (world.root / "ran").exists()


def test_nothing_lands_if_github_cannot_be_asked(world, github):
    world.agent_commit("a")
    github.failing = "RepositoryInfo"
    assert "gh auth status" in world.push("--pr", code=1).stderr
    world.git("remote", "remove", "origin")
    assert "git remote add origin" in world.push("--pr", code=1).stderr
    assert world.git("branch") == "* main"
