"""Commits going both ways, on both forms of workspace."""

import pytest
from support.world import eventually


@pytest.mark.guest
def test_push_keeps_ids_and_a_repeat_does_nothing(both):
    for name in ("a", "b"):
        commit = both.agent_commit(name)
        preview = both.push().stderr
        assert both.head() == commit
        assert f"agent {name}" in preview and "1 file changed" in preview
        assert "Nothing to push" in both.push().stderr
    assert both.git("log", "-1", "--format=%an <%ae>") == "Test User <user@example.com>"
    assert both.git("status", "--porcelain") == ""


def test_push_needs_consent_and_a_dry_run_changes_nothing(both):
    before, objects = both.head(), both.git("count-objects")
    commit = both.agent_commit("a")
    assert "--yes" in both.run("agent-push", code=1).stderr
    record = both.push("--dry-run", "--json").json
    assert (record["landed"], [c["id"] for c in record["commits"]]) == (False, [commit])
    assert (both.head(), both.git("count-objects")) == (before, objects)


def test_the_clone_follows_without_any_command(both):
    commit = both.agent_commit("a")
    both.agent("echo loose >loose; mkdir ignored; echo x >ignored/x")
    eventually(lambda: both.head(both.clone) == commit)
    eventually(lambda: both.ide("status", "--porcelain") == "?? loose")
    assert (both.clone / "ignored").exists() == (both.workspace().form == "shared")


@pytest.mark.parametrize("running", [pytest.param(True, marks=pytest.mark.guest), False])
def test_pull_when_diverged_and_dirty(both, running):
    theirs = both.agent_commit("a")
    both.agent("echo dirty >>a; echo staged >s; git add s")
    if not running:
        both.sg("stop")
    ours = both.commit({"u": "user\n"})
    assert both.pull("--json").json["how"] == "merge"
    assert both.agent("git rev-parse HEAD^1 HEAD^2").split() == [theirs, ours]
    assert both.agent("cat u a; git status --short").split("\n") == [
        "user",
        "a",
        "dirty",
        " M a",
        "A  s",
    ]


def test_pull_refuses_to_overwrite_and_hands_over_a_conflict(both):
    both.agent("echo agent >README")
    ours = both.commit({"README": "user\n"})
    assert "uncommitted changes to README" in both.pull(code=1).stderr
    both.agent("git commit -qam agent")
    assert "git merge origin/main" in both.pull(code=1).stderr
    assert both.agent("cat README; git rev-parse origin/main").split() == ["agent", ours]
    assert "conflict in README" in both.push(code=1).stderr
    assert (both.head(), both.git("status", "--porcelain")) == (ours, "")
    both.agent("git merge origin/main", code=1)
    assert "during a merge" in both.push(code=1).stderr
    assert "during a merge" in both.pull(code=1).stderr
    both.agent("echo both >README; git commit -qam resolved")
    both.push()
    assert (both.repo / "README").read_text() == "both\n"


def test_push_merges_a_moved_base_and_spares_dirty_files(both):
    theirs, ours = both.agent_commit("a"), both.commit({"u": "user\n"})
    both.write({"README": "editing\n", "a": "mine\n"})
    assert "uncommitted changes to a" in both.push(code=1).stderr
    (both.repo / "a").unlink()
    both.push()
    assert both.git("rev-parse", "HEAD^1", "HEAD^2").split() == [ours, theirs]
    assert both.git("status", "--porcelain") == "M README"


REWRITES = {
    "squash": "git reset -q --soft HEAD~2; git commit -qm squashed",
    "amend": "echo better >b; git commit -qa --amend -m amended",
    "rebase": "git switch -qc new HEAD~2; echo u >u; git add u; git commit -qm under;"
    " git switch -q main; git rebase -q new",
}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("hidden", [False, True], ids=["history", "snapshots"])
def test_rewritten_work_does_not_come_back(both, rewrite, hidden):
    if hidden:
        both.commit({".env": "secret\n"})
    both.agent_commit("a")
    old = both.agent_commit("b")
    both.push()
    both.run("sh", "-ec", REWRITES[rewrite])
    rewritten = both.subjects()
    both.agent_commit("c")
    assert both.pull("--json").json["how"] == "replay"
    assert old not in both.agent("git rev-list HEAD")
    assert both.agent("cat b") == (both.repo / "b").read_text().strip()
    both.push()
    assert both.subjects() == ["agent c", *rewritten]


def test_squash_twice_without_a_pull(both):
    for round_ in "12":
        both.agent_commit("a", f"version {round_}")
        both.agent_commit(f"b{round_}")
        both.push("--squash", "-m", f"round {round_}")
    assert both.subjects() == ["round 2", "round 1", "first"]
    assert both.status()["ahead"] == 0
    both.pull()
    assert both.agent("git rev-parse HEAD") == both.head()
    both.sg("rm")


def test_no_commit_counts_only_once_the_user_commits(both):
    before = both.head()
    both.agent_commit("a")
    both.push("--no-commit")
    assert (both.head(), both.git("status", "--porcelain")) == (before, "A  a")
    both.git("reset", "-q", "--hard")
    assert "agent a" in both.sg("rm", code=1).stderr
    both.push("--no-commit")
    both.git("commit", "-qm", "mine")
    both.agent_commit("a", "changed")
    both.push()
    assert both.subjects() == ["agent a", "mine", "first"]


def test_a_branch_push_then_a_squash_merge(both):
    before, commit = both.head(), both.agent_commit("a")
    both.push("--branch", "feature/x")
    assert (both.head(), both.git("rev-parse", "feature/x")) == (before, commit)
    both.run("sh", "-ec", "git merge -q --squash feature/x; git commit -qm merged")
    both.agent_commit("b")
    both.pull()
    assert both.agent("git log --format=%s").split("\n") == ["agent b", "merged", "first"]
    both.push("--branch", "a..b", code=2)


def test_pick_lands_one_commit_and_never_twice(both):
    both.agent_commit("a")
    picked = both.agent_commit("b")
    both.agent_commit("b", "later")
    both.push("--pick", picked[:8])
    assert both.subjects() == ["agent b", "first"] and not (both.repo / "a").exists()
    both.push()
    assert both.subjects() == ["agent b", "agent a", "agent b", "first"]
    assert (both.repo / "b").read_text() == "later\n"
    both.push("--pick", "nothing", code=2)


def test_check_runs_on_the_exact_result_in_a_fresh_sandbox(both):
    both.agent_commit("a")
    both.agent("touch loose ~/planted")
    before = both.commit({"u": "user\n"})
    assert "check exited with 1" in both.push("--check", "test -e loose", code=1).stderr
    assert both.head() == before
    both.push("--check", "test -e a -a -e u -a ! -e ~/planted")
    assert both.head() != before
    assert len(both.sg("ls", "--json").json) == len(list(both.clone.parent.iterdir())) == 1


@pytest.mark.parametrize("running", [True, False])
def test_uncommitted_work_is_pointed_out_and_can_be_committed(both, running):
    both.agent("echo loose >loose")
    if not running:
        both.sg("stop")
    assert "--commit-all" in both.push().stderr
    assert "+loose" in both.sg("diff").stdout
    both.push("--commit-all", "-m", "the rest")
    assert both.subjects()[0] == "the rest" and (both.repo / "loose").exists()
    assert both.agent("git status --porcelain; git rev-parse HEAD") == both.head()


def test_what_lands_is_what_was_shown(both, terminal):
    shown = both.agent_commit("a")
    screen = terminal(both)
    screen.type("agent-push")
    screen.wait("Push? [y/N]")
    later = both.agent_commit("b")
    eventually(lambda: both.head(both.clone) == later)
    screen.type("y")
    screen.wait("Pushed")
    assert both.head() == shown


def test_another_checked_out_branch_is_left_alone(both):
    commit = both.agent_commit("a")
    both.agent("git switch -qc its-own-name")
    both.git("switch", "-qc", "other")
    assert "has other checked out" in both.push().stderr
    assert both.git("rev-parse", "main") == commit != both.head()


@pytest.mark.parametrize("how", [(), ("--squash",), ("--no-commit",), ("--branch", "b")])
def test_undo_reverses_each_kind_of_push(both, how):
    both.agent_commit("a")
    before = both.commit({"u": "user\n"})
    both.push(*how)
    both.pull()
    both.sg("undo", code=1)
    both.sg("undo", "--yes")
    assert (both.head(), both.git("status", "--porcelain"), both.git("branch")) == (
        before,
        "",
        "* main",
    )
    both.pull()
    both.push()
    assert (both.repo / "a").exists()


def test_undo_refuses_to_lose_later_work(both):
    both.agent_commit("a")
    both.push()
    both.write({"a": "edited\n"})
    assert "uncommitted changes to a" in both.sg("undo", "--yes", code=1).stderr
    later = both.commit({"a": "edited\n"})
    assert "1 later commit" in both.sg("undo", "--yes", code=1).stderr
    assert both.head() == later


@pytest.mark.parametrize("running", [True, False])
def test_reset_keeps_what_it_drops(both, running):
    commit = both.agent_commit("a")
    both.agent("echo loose >loose; echo staged >s; git add s")
    if not running:
        both.sg("stop")
    kept = both.sg("reset", "--json").json["kept"]
    assert both.agent("git status --porcelain; git rev-parse HEAD") == both.head()
    assert (both.ide("rev-parse", f"{kept}^"), both.ide("show", f"{kept}:loose")) == (
        commit,
        "loose",
    )
    assert "agent a" in both.sg("rm", code=1).stderr


def test_rm_lists_every_kind_of_work_before_it_refuses(both):
    both.agent(
        "git switch -qc side; git commit -qm on-side --allow-empty; git switch -q main;"
        "for n in old new; do echo $n >README; git stash -qm $n-stash; done;"
        "git worktree add -q --detach /tmp/w; git -C /tmp/w commit -qm in-worktree --allow-empty;"
        "echo x >loose"
    )
    both.sg("stop")
    listed, clone = both.sg("rm", code=1).stderr, both.clone
    for loss in ("on-side", "old-stash", "new-stash", "in-worktree", "loose", "--discard-work"):
        assert loss in listed
    both.sg("rm", "--discard-work")
    assert not clone.exists() and both.labelled("volumes") == []


def test_rm_does_not_count_an_amended_commit(both):
    first = both.agent_commit("a")
    eventually(lambda: both.head(both.clone) == first)
    both.agent("echo more >>a; git commit -qa --amend -m better")
    both.push()
    both.sg("rm")


@pytest.mark.parametrize("running", [True, False])
def test_commits_made_in_the_ide_reach_the_agent(both, running):
    both.agent("echo staged >s; git add s")
    eventually((both.clone / "s").exists)
    if not running:
        both.sg("stop")
    commit = both.commit({"README": "from the ide\n"}, cwd=both.clone)
    eventually(lambda: both.agent("git rev-parse HEAD") == commit)
    assert both.agent("cat README; git status --short") == "from the ide\nA  s"


def test_when_both_move_the_users_commit_is_kept(both):
    both.sg("up")
    with both.workspace().lock():
        mine, theirs = both.commit({"u": "ide\n"}, cwd=both.clone), both.agent_commit("a")
    status = both.status()
    assert status["head"] == theirs
    assert both.ide("rev-parse", status["warnings"][0].split()[-1]) == mine


def test_pull_branch_moves_the_work_to_another_base(both):
    both.git("branch", "release")
    both.commit({"only-main": "x"})
    both.agent_commit("a")
    both.pull("--branch", "release")
    both.push()
    assert both.subjects(revision="release") == ["agent a", "first"]


def test_recreate_moves_between_forms_with_the_work(both):
    commit = both.agent_commit("a")
    both.agent(
        "echo s >README; git stash -q; echo loose >loose; touch ~/planted; mkdir ignored; touch ignored/x; git config a.b c"
    )
    other = {"shared": "mirrored", "mirrored": "shared"}[both.workspace().form]
    both.configure(workspace=other)
    assert both.sg("recreate", "--json").json["form"] == other
    assert both.agent("git rev-parse HEAD; git status --short").split("\n") == [commit, "?? loose"]
    both.agent("test -e ~/planted || test -e ignored/x || git config a.b", code=1)
    assert "WIP on main" in both.sg("rm", code=1).stderr


def test_a_deleted_branch_does_not_count_as_landed(both):
    first = both.agent("echo 1 >a; echo 1 >b; git add .; git commit -qm one; git rev-parse HEAD")
    both.agent_commit("b", "2")
    both.push("--branch", "review")
    both.push("--pick", first)
    both.git("branch", "-D", "review")
    assert "agent b" in both.sg("rm", code=1).stderr
    both.push()
    assert (both.repo / "b").read_text() == "2\n"


def test_a_squash_merge_onto_a_moved_base_is_recognised(both):
    both.commit({"f": "".join(f"{n}\n" for n in range(20))})
    both.agent("sed -i 1s/0/agent/ f; git commit -qam agent")
    both.push("--branch", "review")
    both.run(
        "sh",
        "-ec",
        "echo user >>f; git commit -qam user; git merge -q --squash review; git commit -qm merged",
    )
    both.pull()
    assert both.agent("git rev-parse HEAD") == both.head()


@pytest.mark.parametrize("pull_first", [False, True])
def test_the_agents_amend_of_a_pushed_commit_keeps_its_removals(both, pull_first):
    both.agent("touch a debug; git add .; git commit -qm work")
    both.push()
    both.agent("git rm -q debug; git commit -q --amend --no-edit")
    both.agent_commit("b")
    if pull_first:
        both.pull()
    both.push()
    assert not (both.repo / "debug").exists() and both.subjects() == [
        "agent b",
        "work",
        "work",
        "first",
    ]
    assert "Nothing to push" in both.push().stderr


def test_nothing_to_push_names_work_on_other_branches(both):
    both.agent("git switch -qc side; git commit -qm x --allow-empty; git switch -q main")
    assert "side has 1 commit" in both.push().stderr


def test_commits_made_in_one_second_are_not_taken_for_amendments(both):
    date = {"GIT_AUTHOR_DATE": "@1700000000 +0000"}
    both.configure(env=date)
    both.env |= date
    both.agent(
        "touch a; git add a; git commit -qm work; git switch -qc b HEAD~; touch b; git add b; git commit -qm work"
    )
    both.commit({"u": "u"}, "work")
    both.push()
    both.agent("git switch -q main")
    both.pull()
    both.push()
    assert {"a", "b", "u"} <= set(both.git("ls-files").split())
