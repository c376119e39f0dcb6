"""The agent's files are in a volume, and the clone follows them."""


def test_the_agent_writes_no_host_file(world):
    world.agent(
        "mkdir ignored; touch ignored/x; git init -q nested; git -C nested commit -qm x --allow-empty"
    )
    assert world.status()["dirty"] == ["nested"]
    assert not (world.clone / "ignored").exists() and not (world.clone / "nested/.git").exists()
    assert {mount["type"] for mount in world.sg("inspect", "--json").json["mounts"]} == {
        "volume",
        "tmpfs",
    }
    assert "nested repositories: nested" in world.sg("rm", code=1).stderr


def test_a_pruned_volume_is_rebuilt_from_the_clone(world):
    commit = world.agent_commit("a")
    world.agent("git branch side; echo loose >loose; rm README")
    world.sg("stop")
    for volume in world.labelled("volumes"):
        world.engine.remove_volume(volume["Name"])
    assert world.agent("git rev-parse side; git status --short").split("\n") == [
        commit,
        " D README",
        "?? loose",
    ]
