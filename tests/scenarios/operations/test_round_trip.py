"""Commits going both ways."""

import pytest
from support.world import eventually


def test_push_needs_consent_and_a_dry_run_changes_nothing(world):
    before, objects = world.head(), world.git("count-objects")
    commit = world.agent_commit("a")
    assert "--yes" in world.run("agent-push", code=1).stderr
    record = world.push("--dry-run", "--json").json
    assert (record["landed"], [c["id"] for c in record["commits"]]) == (False, [commit])
    assert (world.head(), world.git("count-objects")) == (before, objects)


def test_the_clone_follows_without_any_command(world):
    commit = world.agent_commit("a")
    world.agent("echo loose >loose; mkdir ignored; echo x >ignored/x")
    eventually(lambda: world.head(world.clone) == commit)
    eventually(lambda: world.ide("status", "--porcelain") == "?? loose")
    assert not (world.clone / "ignored").exists()


def test_pull_refuses_to_overwrite_and_hands_over_a_conflict(world):
    world.agent("echo agent >README")
    ours = world.commit({"README": "user\n"})
    assert "uncommitted changes to README" in world.pull(code=1).stderr
    world.agent("git commit -qam agent")
    assert "git merge origin/main" in world.pull(code=1).stderr
    assert world.agent("cat README; git rev-parse origin/main").split() == ["agent", ours]
    assert "conflict in README" in world.push(code=1).stderr
    assert (world.head(), world.git("status", "--porcelain")) == (ours, "")
    world.agent("git merge origin/main", code=1)
    assert "during a merge" in world.push(code=1).stderr
    assert "during a merge" in world.pull(code=1).stderr
    world.agent("echo both >README; git commit -qam resolved")
    world.push()
    assert (world.repo / "README").read_text() == "both\n"


def test_push_merges_a_moved_base_and_spares_dirty_files(world):
    theirs, ours = world.agent_commit("a"), world.commit({"u": "user\n"})
    world.write({"README": "editing\n", "a": "mine\n"})
    assert "uncommitted changes to a" in world.push(code=1).stderr
    (world.repo / "a").unlink()
    world.push()
    assert world.git("rev-parse", "HEAD^1", "HEAD^2").split() == [ours, theirs]
    assert world.git("status", "--porcelain") == "M README"


REWRITES = {
    "squash": "git reset -q --soft HEAD~2; git commit -qm squashed",
    "amend": "echo better >b; git commit -qa --amend -m amended",
    "rebase": "git switch -qc new HEAD~2; echo u >u; git add u; git commit -qm under;"
    " git switch -q main; git rebase -q new",
}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("hidden", [False, True], ids=["history", "snapshots"])
def test_rewritten_work_does_not_come_back(world, rewrite, hidden):
    if hidden:
        world.commit({".env": "secret\n"})
    world.agent_commit("a")
    old = world.agent_commit("b")
    world.push()
    world.run("sh", "-ec", REWRITES[rewrite])
    rewritten = world.subjects()
    world.agent_commit("c")
    assert world.pull("--json").json["how"] == "replay"
    assert old not in world.agent("git rev-list HEAD")
    assert world.agent("cat b") == (world.repo / "b").read_text().strip()
    world.push()
    assert world.subjects() == ["agent c", *rewritten]


def test_squash_twice_without_a_pull(world):
    for round_ in "12":
        world.agent_commit("a", f"version {round_}")
        world.agent_commit(f"b{round_}")
        world.push("--squash", "-m", f"round {round_}")
    assert world.subjects() == ["round 2", "round 1", "first"]
    assert world.status()["ahead"] == 0
    world.pull()
    assert world.agent("git rev-parse HEAD") == world.head()
    world.sg("rm")


def test_no_commit_counts_only_once_the_user_commits(world):
    before = world.head()
    world.agent_commit("a")
    world.push("--no-commit")
    assert (world.head(), world.git("status", "--porcelain")) == (before, "A  a")
    world.git("reset", "-q", "--hard")
    assert "agent a" in world.sg("rm", code=1).stderr
    world.push("--no-commit")
    world.git("commit", "-qm", "mine")
    world.agent_commit("a", "changed")
    world.push()
    assert world.subjects() == ["agent a", "mine", "first"]


def test_a_branch_push_then_a_squash_merge(world):
    before, commit = world.head(), world.agent_commit("a")
    world.push("--branch", "feature/x")
    assert (world.head(), world.git("rev-parse", "feature/x")) == (before, commit)
    world.run("sh", "-ec", "git merge -q --squash feature/x; git commit -qm merged")
    world.agent_commit("b")
    world.pull()
    assert world.agent("git log --format=%s").split("\n") == ["agent b", "merged", "first"]
    world.push("--branch", "a..b", code=2)


def test_pick_lands_one_commit_and_never_twice(world):
    world.agent_commit("a")
    picked = world.agent_commit("b")
    world.agent_commit("b", "later")
    world.push("--pick", picked[:8])
    assert world.subjects() == ["agent b", "first"] and not (world.repo / "a").exists()
    world.push()
    assert world.subjects() == ["agent b", "agent a", "agent b", "first"]
    assert (world.repo / "b").read_text() == "later\n"
    world.push("--pick", "nothing", code=2)


def test_check_runs_on_the_exact_result_in_a_fresh_sandbox(world):
    world.agent_commit("a")
    world.agent("touch loose ~/planted")
    before = world.commit({"u": "user\n"})
    assert "check exited with 1" in world.push("--check", "test -e loose", code=1).stderr
    assert world.head() == before
    world.push("--check", "test -e a -a -e u -a ! -e ~/planted")
    assert world.head() != before
    assert len(world.sg("ls", "--json").json) == len(list(world.clone.parent.iterdir())) == 1


@pytest.mark.parametrize("running", [True, False])
def test_uncommitted_work_is_pointed_out_and_can_be_committed(world, running):
    world.agent("echo loose >loose")
    if not running:
        world.sg("stop")
    assert "--commit-all" in world.push().stderr
    assert "+loose" in world.sg("diff").stdout
    world.push("--commit-all", "-m", "the rest")
    assert world.subjects()[0] == "the rest" and (world.repo / "loose").exists()
    assert world.agent("git status --porcelain; git rev-parse HEAD") == world.head()


def test_what_lands_is_what_was_shown(world, terminal):
    shown = world.agent_commit("a")
    screen = terminal(world)
    screen.type("agent-push")
    screen.wait("Push? [y/N]")
    later = world.agent_commit("b")
    eventually(lambda: world.head(world.clone) == later)
    screen.type("y")
    screen.wait("Pushed")
    assert world.head() == shown


def test_another_checked_out_branch_is_left_alone(world):
    commit = world.agent_commit("a")
    world.agent("git switch -qc its-own-name")
    world.git("switch", "-qc", "other")
    assert "has other checked out" in world.push().stderr
    assert world.git("rev-parse", "main") == commit != world.head()


@pytest.mark.parametrize("how", [(), ("--squash",), ("--no-commit",), ("--branch", "b")])
def test_undo_reverses_each_kind_of_push(world, how):
    world.agent_commit("a")
    before = world.commit({"u": "user\n"})
    world.push(*how)
    world.pull()
    world.sg("undo", code=1)
    world.sg("undo", "--yes")
    assert (world.head(), world.git("status", "--porcelain"), world.git("branch")) == (
        before,
        "",
        "* main",
    )
    world.pull()
    world.push()
    assert (world.repo / "a").exists()


def test_undo_refuses_to_lose_later_work(world):
    world.agent_commit("a")
    world.push()
    world.write({"a": "edited\n"})
    assert "uncommitted changes to a" in world.sg("undo", "--yes", code=1).stderr
    later = world.commit({"a": "edited\n"})
    assert "1 later commit" in world.sg("undo", "--yes", code=1).stderr
    assert world.head() == later


@pytest.mark.parametrize("running", [True, False])
def test_reset_keeps_what_it_drops(world, running):
    commit = world.agent_commit("a")
    world.agent("echo loose >loose; echo staged >s; git add s")
    if not running:
        world.sg("stop")
    kept = world.sg("reset", "--json").json["kept"]
    assert world.agent("git status --porcelain; git rev-parse HEAD") == world.head()
    assert (world.ide("rev-parse", f"{kept}^"), world.ide("show", f"{kept}:loose")) == (
        commit,
        "loose",
    )
    assert "agent a" in world.sg("rm", code=1).stderr


def test_rm_lists_every_kind_of_work_before_it_refuses(world):
    world.agent(
        "git switch -qc side; git commit -qm on-side --allow-empty; git switch -q main;"
        "for n in old new; do echo $n >README; git stash -qm $n-stash; done;"
        "git worktree add -q --detach ~/w; git -C ~/w commit -qm in-worktree --allow-empty;"
        "echo x >loose"
    )
    world.sg("stop")
    listed, clone = world.sg("rm", code=1).stderr, world.clone
    for loss in ("on-side", "old-stash", "new-stash", "in-worktree", "loose", "--discard-work"):
        assert loss in listed
    world.sg("rm", "--discard-work")
    assert not clone.exists() and world.labelled("volumes") == []


def test_rm_does_not_count_an_amended_commit(world):
    first = world.agent_commit("a")
    eventually(lambda: world.head(world.clone) == first)
    world.agent("echo more >>a; git commit -qa --amend -m better")
    world.push()
    world.sg("rm")


@pytest.mark.parametrize("running", [True, False])
def test_commits_made_in_the_ide_reach_the_agent(world, running):
    world.agent("echo staged >s; git add s")
    eventually((world.clone / "s").exists)
    if not running:
        world.sg("stop")
    commit = world.commit({"README": "from the ide\n"}, cwd=world.clone)
    eventually(lambda: world.agent("git rev-parse HEAD") == commit)
    assert world.agent("cat README; git status --short") == "from the ide\nA  s"


def test_when_both_move_the_users_commit_is_kept(world):
    world.sg("up")
    with world.workspace().lock():
        mine, theirs = world.commit({"u": "ide\n"}, cwd=world.clone), world.agent_commit("a")
    status = world.status()
    assert status["head"] == theirs
    assert world.ide("rev-parse", status["warnings"][0].split()[-1]) == mine


def test_pull_branch_moves_the_work_to_another_base(world):
    world.git("branch", "release")
    world.commit({"only-main": "x"})
    world.agent_commit("a")
    world.pull("--branch", "release")
    world.push()
    assert world.subjects(revision="release") == ["agent a", "first"]


def test_recreate_keeps_the_work_and_nothing_else(world):
    commit = world.agent_commit("a")
    world.agent(
        "echo s >README; git stash -q; echo loose >loose; touch ~/planted; mkdir ignored; touch ignored/x; git config a.b c"
    )
    world.sg("recreate")
    assert world.agent("git rev-parse HEAD; git status --short").split("\n") == [commit, "?? loose"]
    world.agent("test -e ~/planted || test -e ignored/x || git config a.b", code=1)
    assert "WIP on main" in world.sg("rm", code=1).stderr


def test_a_deleted_branch_does_not_count_as_landed(world):
    first = world.agent("echo 1 >a; echo 1 >b; git add .; git commit -qm one; git rev-parse HEAD")
    world.agent_commit("b", "2")
    world.push("--branch", "review")
    world.push("--pick", first)
    world.git("branch", "-D", "review")
    assert "agent b" in world.sg("rm", code=1).stderr
    world.push()
    assert (world.repo / "b").read_text() == "2\n"


def test_a_squash_merge_onto_a_moved_base_is_recognised(world):
    world.commit({"f": "".join(f"{n}\n" for n in range(20))})
    world.agent("sed -i 1s/0/agent/ f; git commit -qam agent")
    world.push("--branch", "review")
    world.run(
        "sh",
        "-ec",
        "echo user >>f; git commit -qam user; git merge -q --squash review; git commit -qm merged",
    )
    world.pull()
    assert world.agent("git rev-parse HEAD") == world.head()


@pytest.mark.parametrize("pull_first", [False, True])
def test_the_agents_amend_of_a_pushed_commit_keeps_its_removals(world, pull_first):
    world.agent("touch a debug; git add .; git commit -qm work")
    world.push()
    world.agent("git rm -q debug; git commit -q --amend --no-edit")
    world.agent_commit("b")
    if pull_first:
        world.pull()
    world.push()
    assert not (world.repo / "debug").exists() and world.subjects() == [
        "agent b",
        "work",
        "work",
        "first",
    ]
    assert "Nothing to push" in world.push().stderr


def test_nothing_to_push_names_work_on_other_branches(world):
    world.agent("git switch -qc side; git commit -qm x --allow-empty; git switch -q main")
    assert "side has 1 commit" in world.push().stderr


def test_commits_made_in_one_second_are_not_taken_for_amendments(world):
    date = {"GIT_AUTHOR_DATE": "@1700000000 +0000"}
    world.configure(env=date)
    world.env |= date
    world.agent(
        "touch a; git add a; git commit -qm work; git switch -qc b HEAD~; touch b; git add b; git commit -qm work"
    )
    world.commit({"u": "u"}, "work")
    world.push()
    world.agent("git switch -q main")
    world.pull()
    world.push()
    assert {"a", "b", "u"} <= set(world.git("ls-files").split())
