"""What a fork has, and what stays its source's."""

from support.world import committing


def test_a_fork_pushes_only_what_its_source_has_not(world):
    world.sh(committing("a"))
    world.push("--squash", "-m", "squashed")
    world.sh(f"{committing('b')}; git branch side; echo x >README; git stash -q")
    world.sg("deny", "example.test")
    forked = world.sg("fork", "other")
    assert "lacks stashes" in forked.stderr
    assert world.sh("git branch", "-w", "other").stdout == "* other\n  side\n"
    world.sh("git branch fix/one")
    world.sg("fork", "fix")
    assert "example.test" in world.sg("net", "rules", "-w", "other").stdout
    assert "no push to undo" in world.sg("undo", "-w", "other", "--yes", code=1).stderr
    world.sh(committing("c"), "-w", "other")
    assert [commit["subject"] for commit in world.status()["commits"]] == ["agent b"]
    world.sg("rm", "--discard-work")
    world.push("-w", "other")
    assert world.subjects() == ["agent c", "agent b", "squashed", "first"]


def test_a_fork_gets_the_users_edits_and_no_hidden_file(world):
    world.commit({".env": "SECRET=1"})
    world.sh(f"{committing('a')}; echo loose >loose")
    world.write({"README": "mine\n", ".env": "SECRET=1"}, world.clone)
    world.sg("fork", "other")
    script = (
        "cat README loose; git cat-file --batch --batch-all-objects | grep -ac SECRET=1 || true"
    )
    assert world.sh(script, "-w", "other").stdout == "mine\nloose\n0\n"
    world.push("-w", "other")
    assert (world.repo / ".env").read_text() == "SECRET=1" and (world.repo / "a").exists()


def test_a_fork_that_cannot_be_whole_is_not_made(world):
    world.sh(f"{committing('a')}; git bisect start")
    assert "during a bisect" in world.sg("fork", "other", code=1).stderr
    assert "already exists" in world.sg("fork", "default", code=1).stderr
    assert "cannot name" in world.sg("fork", "../up", code=2).stderr
    assert [found["name"] for found in world.sg("ls", "--json").json] == ["default"]


def test_an_agent_from_the_settings_leaves_its_conversation_behind(world):
    world.task(committing("a"))
    done = world.sg("fork", "other", "--json")
    assert done.json["conversation"] is None and "lacks shell's conversation" in done.stderr
    assert world.status("-w", "other")["ahead"] == 1
