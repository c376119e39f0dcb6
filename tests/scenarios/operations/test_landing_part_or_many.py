"""`push PATH`, `push --all`, `pull --all`, `pull --resolve`, and the marks that foresee conflicts."""

import pytest
from support.racing import CHECK, FIX, PROJECT, enter
from support.steering import Listener
from support.tiers import in_ci
from support.world import committing

from sandgate.git import merges

BOTH = "mkdir -p src; echo {0} >src/a; echo {0} >b; git add .; git commit -qm 'both {0}'"
RESOLVE = "git merge origin/main || :; echo resolved >README; git commit -qam resolved"


def changing(text, name="README"):
    return f"echo {text} >{name}; git add {name}; git commit -qm {text}"


def in_original(world, name):
    file = world.repo / name
    return file.read_text().strip() if file.exists() else None


def waiting(world):
    return [file["path"] for file in world.sg("diff", "--json").json["files"]]


@pytest.mark.parametrize("stopped", [False, True])
def test_only_the_named_paths_land_and_the_rest_lands_later(world, stopped):
    world.agent(f"{BOTH.format(1)}; {changing('only', 'src/c')}; echo loose >>b")
    if stopped:
        world.sg("stop")
    head = world.status()["head"]
    assert world.push("src", "--dry-run", "--json").json["waiting"] == ["b"]
    assert world.status()["head"] == head
    world.push("src/")
    assert world.git("ls-files").split() == [".gitignore", "README", "src/a", "src/c"]
    assert world.subjects() == ["only", "both 1", "first"]
    assert (waiting(world), world.status()["ahead"]) == (["b", "b"], 1)
    world.agent(BOTH.format(2))
    assert world.push("--json").json["how"] == "fast-forward"
    assert (in_original(world, "src/a"), in_original(world, "b")) == ("2", "2")
    world.sg("rm")


def test_a_pushed_path_that_the_user_drops_stays_out_and_undo_lets_it_wait_again(world):
    world.agent(BOTH.format(1))
    world.commit({"users": "x"})
    world.pull()
    before = world.head()
    world.push("b", "--squash", "-m", "just b")
    world.sg("undo", "--yes")
    assert waiting(world) == ["b", "src/a"]
    world.push("b")
    world.git("reset", "-q", "--hard", before)
    world.push()
    assert (in_original(world, "src/a"), in_original(world, "b")) == ("1", None)


def test_a_picked_commit_that_the_user_drops_comes_back_with_no_path(world):
    world.agent(BOTH.format(1))
    world.push("--pick", world.agent_commit("x"))
    world.git("reset", "-q", "--hard", "HEAD~")
    world.push("b")
    assert world.git("ls-files").split() == [".gitignore", "README", "b"]
    world.push()
    assert (in_original(world, "src/a"), in_original(world, "x")) == ("1", None)


def test_what_a_merge_leaves_out_is_a_change_that_waits_too(world):
    world.agent(changing("theirs"))
    world.commit({"README": "mine\n", "users": "kept"})
    world.pull(code=1)
    world.agent("git merge -q -s ours origin/main")
    world.push("README")
    assert (in_original(world, "README"), in_original(world, "users")) == ("theirs", "kept")


def test_paths_go_to_branches_of_their_own_but_a_commit_on_one_is_not_divided(world):
    world.agent(f"{BOTH.format(1)}; {committing('c')}")
    world.push("b", "--branch", "first")
    world.push("src", "--branch", "second")
    world.agent(BOTH.format(2))
    world.push("b", "--branch", "first")
    files = [world.git("diff", "--name-only", f"main..{name}") for name in ("first", "second")]
    assert files == ["b", "src/a"] and world.git("show", "first:b") == "2"
    world.agent(BOTH.format(3))
    world.push("--branch", "whole")
    assert "is on whole in one piece" in world.push("b", code=1).stderr


def test_the_rest_still_waits_though_a_branch_has_it_and_the_pushed_path_is_amended(world):
    world.agent(f"{committing('a')}; {committing('b')}")
    world.push("--branch", "whole")
    world.push("b")
    world.git("commit", "-q", "--amend", "-m", "reworded")
    assert waiting(world) == ["a"]


def test_a_path_of_an_amended_commit_takes_nothing_else_back(world):
    world.agent(BOTH.format(1))
    world.push()
    world.agent("echo 2 >src/a; echo 2 >b; git commit -qa --amend --no-edit")
    world.push("b")
    assert (in_original(world, "src/a"), in_original(world, "b")) == ("1", "2")
    world.push()
    assert in_original(world, "src/a") == "2"


def test_what_the_agent_commits_during_the_question_stays_and_waits(world, terminal):
    world.agent(BOTH.format(1))
    screen = terminal(world)
    screen.type("agent-push b")
    assert "Still waiting after this: src/a" in screen.wait("Push?")
    world.agent(BOTH.format(2))
    screen.type("y")
    screen.wait("Pushed")
    assert (in_original(world, "src/a"), in_original(world, "b")) == (None, "1")
    assert world.agent("git status --short; cat b") == "2" and waiting(world) == ["b", "src/a"]


def test_a_path_is_read_from_the_current_folder_or_the_root(world):
    world.commit({"src/kept": "x"})
    world.agent(f"{BOTH.format(1)}; {changing('inner', 'src/b')}")
    below, before = world.repo / "src", world.head()
    assert "can mean src/b or b" in world.push("b", cwd=below, code=2).stderr
    assert "changes 'sr'" in world.push("b", "sr", code=2).stderr
    assert "no path in the project" in world.push("../b", code=2).stderr
    assert "do not go together" in world.push("b", "--all", code=2).stderr
    assert world.head() == before
    world.push("a", "../b", cwd=below)
    assert waiting(world) == ["src/b"]


def test_all_lands_each_on_the_last_and_passes_over_what_cannot_land(world):
    for name, script in {
        "one": changing("uno"),
        "clash": changing("clash"),
        "breaks": changing("x", "bad"),
        "two": committing("two"),
        "idle": "true",
    }.items():
        world.task(script, "-w", name)
    world.task(f"{committing('busy')}; sleep 100", "-w", "busy", "--detach")
    assert "--yes" in world.run("agent-push", "--all", code=1).stderr
    check, before = "grep -q uno README && test ! -e bad", world.head()
    dry = world.push("--all", "--dry-run", "--json", code=1).json["workspaces"]
    assert [each["conflicts"] for each in dry] == [[], ["README"], [], [], []]
    assert world.head() == before
    done = world.push("--all", "--check", check, "--json", code=1)
    found = {each["workspace"]: each for each in done.json["workspaces"]}
    assert [name for name in found if found[name]["landed"]] == ["one", "two"]
    assert [name for name in found if found[name]["passed_over"]] == ["clash", "breaks"]
    assert "still running" in found["busy"]["left_out"] and "idle" not in found
    assert "agent-pull -w clash --resolve" in done.stderr
    assert world.git("ls-files").split() == [".gitignore", "README", "two"]


def test_all_lands_a_races_winner_alone(world):
    world.commit(PROJECT)
    agents = enter(world, loser=committing("junk"), winner=FIX)
    world.sg("race", "--agents", agents, "-p", "x", "--check", CHECK)
    assert "has not won" in world.push("--all").stderr
    assert (in_original(world, "answer"), in_original(world, "junk")) == ("4", None)


def test_resolve_hands_a_conflict_over_and_checks_the_result(world):
    agent = Listener(world, {"git merge origin/main": f"[ -e give-up ] || {{ {RESOLVE}; }}"})
    agent.start(changing("theirs"), "-w", "able")
    agent.start(f"{changing('theirs')}; touch give-up", "-w", "unable")
    agent.start(committing("apart"), "-w", "apart")
    world.commit({"README": "mine\n"})
    assert "--resolve" in world.pull("-w", "able", code=1).stderr and len(agent.turns) == 3
    done = world.pull("--all", "--resolve", "--json", code=1)
    able, apart, unable = done.json["workspaces"]
    assert (able["how"], apart["how"]) == ("resolved", "merge") and len(agent.turns) == 5
    assert "has not resolved" in unable["passed_over"]
    world.push("-w", "able")
    assert in_original(world, "README") == "resolved"


def test_the_marks_follow_a_base_that_is_rewritten(world):
    world.commit({"list": "".join(f"{n}\n" for n in range(20)), "f": "old\n"})
    world.sh("sed -i 1s/0/top/ list; git commit -qam top", "-w", "before")
    world.write({"f": "amended\n"})
    world.git("commit", "-qa", "--amend", "--no-edit")
    world.sh("echo end >>list; git commit -qam end", "-w", "after")
    assert marks(world) == {}
    world.git("reset", "-q", "--hard", "HEAD~")
    assert marks(world)["after"][0] == world.status("-w", "after")["conflicts"] == ["list"]


def marks(world):
    listed = world.sg("ls", "--json").json
    return {
        each["name"]: (each["conflicts"], each["conflicts_with"])
        for each in listed
        if each["conflicts"] or each["conflicts_with"]
    }


@pytest.mark.parametrize("variant", in_ci(["plain", "snapshots", "one merge at a time"], "plain"))
def test_ls_foresees_conflicts_and_only_real_ones(world, monkeypatch, variant):
    if variant == "one merge at a time":
        monkeypatch.setattr(merges, "has_version", lambda *_: False)
    world.commit({"list": "".join(f"{n}\n" for n in range(20)), "old/kept": "kept\n"})
    world.commit({".env" if variant == "snapshots" else "other": "x"})
    for name, script in {
        "top": "sed -i 1s/0/top/ list; git commit -qam top",
        "top2": "sed -i 1s/0/other/ list; git commit -qam other",
        "end": f"echo end >>list; git commit -qam end; {committing('old/new')}",
    }.items():
        world.sh(script, "-w", name)
    assert marks(world) == {"top": ([], {"top2": ["list"]}), "top2": ([], {"top": ["list"]})}
    assert "top2" in world.sg("ls").stdout.splitlines()[2]
    assert "merge-tree" not in world.sg("ls", "--verbose").stderr
    world.push("-w", "top")
    assert marks(world) == {"top2": (["list"], {})}
    world.git("mv", "old", "new")
    world.git("commit", "-qm", "moved")
    assert marks(world)["end"] == (["new/new"], {})
    world.sg("reset", "-w", "top2")
    world.sg("reset", "-w", "end")
    assert "CONFLICTS" not in world.sg("ls").stdout
