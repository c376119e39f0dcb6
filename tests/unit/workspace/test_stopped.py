"""What works on the agent's work once its sandbox has stopped."""

import shutil

import pytest


@pytest.fixture
def world(make_world):
    world = make_world()
    world.sg("init")
    return world


def agent(world, script):
    return world.sh(script).stdout.strip()


def agent_commit(world, name, content="agent"):
    script = (
        f"echo {content} >{name}; git add -f {name}; git commit -qm '{name}'; git rev-parse HEAD"
    )
    return agent(world, script)


def test_a_merge_is_previewed_landed_and_undone(world):
    agent_commit(world, ".envrc")
    agent(world, "echo loose >loose")
    before = world.commit({"user": "user"})
    assert "+agent" in world.sg("diff").stdout and "loose | +1" in world.sg("diff", "--stat").stdout
    assert "--accept-flagged" in world.push(code=1).stderr and world.head() == before
    pushed = world.push("--accept-flagged", "--json").json
    assert (pushed["how"], pushed["uncommitted"]) == ("merge", ["loose"])
    world.sg("undo", "--yes")
    assert world.head() == before and not (world.repo / ".envrc").exists()
    assert "To push      1 commit" in world.sg("status").stdout


def test_a_squashed_push_does_not_come_back_with_a_pull(world):
    agent_commit(world, "a")
    picked = agent_commit(world, "b")
    world.push("--pick", picked, "--branch", "side")
    assert world.subjects(revision="side") == ["b", "first"]
    world.push("--squash", "-m", "both")
    assert world.pull("--json").json["how"] == "replay"
    assert world.subjects(world.clone) == ["both", "first"]


def test_a_conflict_changes_nothing(world):
    head = agent_commit(world, "README")
    world.commit({"README": "user"})
    assert "conflict in README" in world.pull(code=1).stderr
    assert world.head(world.clone) == head


def test_hidden_files_stay_out_and_stay_in_the_original(make_world):
    world = make_world()
    world.commit({".env": "SECRET"})
    assert "snapshots" in world.sg("init").stderr and not (world.clone / ".env").exists()
    agent_commit(world, "a")
    world.push("--commit-all")
    assert world.git("show", "HEAD:.env", "HEAD:a") == "SECRETagent"


def test_a_hide_rule_that_comes_later_rebuilds_the_clone_with_the_work(world):
    world.commit({"conf.yml": "SECRET"})
    world.pull()
    agent_commit(world, "a")
    world.configure(hide=["conf.yml"])
    assert "change any secret" in world.pull().stderr
    assert (
        "SECRET" not in agent(world, "git log -p --all") and not (world.clone / "conf.yml").exists()
    )
    world.push()
    assert world.git("show", "HEAD:conf.yml", "HEAD:a") == "SECRETagent"


def test_rm_names_the_work_and_takes_it_only_with_the_flag(world):
    agent_commit(world, "a")
    agent(world, "echo x >README; git stash -qm stashed; echo x >loose")
    clone, listed = world.clone, world.sg("rm", code=1).stderr
    assert all(loss in listed for loss in ("1 unpushed commit", "stashed", "file: loose"))
    assert len(world.sg("rm", "--discard-work", "--json").json["discarded"]) == 3
    assert not clone.exists()


def test_a_tampered_clone_is_refused_and_recreate_keeps_the_work(world):
    head = agent_commit(world, "a")
    world.ide("config", "core.fsmonitor", f"touch {world.root}/ran")
    assert "Do not open it" in world.sg("status", code=1).stderr
    world.sg("recreate")
    assert world.status()["head"] == head and not (world.root / "ran").exists()


def test_a_checkout_that_fails_is_put_back(world):
    agent_commit(world, "a")
    (world.repo / ".git/refs/heads/main.lock").write_text("x" * 200)
    world.push(code=1)
    assert world.git("status", "--short") == "" and not (world.repo / "a").exists()


def test_a_plain_clone_is_adopted_and_a_moved_original_is_followed(world):
    plain = world.root / "plain"
    world.git("clone", "-q", world.repo, plain)
    head = world.commit({"a": "a"}, cwd=plain)
    world.sg("init", "-w", "adopted", "--adopt", plain)
    world.repo = world.repo.rename(world.root / "git/renamed")
    assert world.status("-w", "adopted")["head"] == head
    copy = shutil.copytree(world.repo, world.root / "git/copy", copy_function=shutil.copyfile)
    shutil.rmtree(world.repo)
    assert "init --adopt" in world.sg("status", cwd=copy, code=1).stderr
