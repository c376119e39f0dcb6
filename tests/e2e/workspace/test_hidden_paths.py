"""A committed secret is nowhere in a real container."""

from scenarios.workspace.test_hidden_paths import SECRET, can_read


def test_three_rounds_with_a_committed_env(world):
    world.commit({"old-name": SECRET}, f"the password is {SECRET}")
    world.git("mv", "old-name", ".env")
    world.commit({"app/.env.local": f"{SECRET}-local", "app/code": "visible-4d3c"})
    assert "snapshots" in world.sg("init").stderr
    for round_ in "123":
        world.commit({".env": f"{SECRET}-{round_}", f"u{round_}": "u"})
        world.agent_commit(f"app/before{round_}")
        world.pull()
        world.agent_commit(f"after{round_}")
        world.push()
        assert (world.repo / ".env").read_text() == f"{SECRET}-{round_}"
        assert world.git("show", "HEAD:app/.env.local") == f"{SECRET}-local"
        assert world.git("status", "--porcelain") == ""
    everywhere = "/workspace /sandgate /home /tmp /run"
    assert can_read(world, "visible-4d3c", everywhere) and not can_read(world, SECRET, everywhere)
    subjects = world.subjects()
    assert subjects.count("agent after1") == 1 and not any("Snapshot" in s for s in subjects)
    world.git("fsck")
    world.sg("rm")
