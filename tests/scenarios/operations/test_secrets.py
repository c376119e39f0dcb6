"""Adding keys."""


def test_a_key_command_that_an_agent_could_write_is_refused(world):
    world.sg("init")
    for folder in (world.clone, world.repo, world.root):
        world.write({"key.sh": f"touch {folder}/ran; echo k"}, folder)
        world.sg(
            "secret",
            "add",
            "openai",
            "--from-command",
            f"sh {folder}/key.sh",
            code=int(folder != world.root),
        )
        assert (folder / "ran").exists() == (folder == world.root)
    world.sg("secret", "add", "openai", "--from-command", "sh key.sh", cwd=world.clone, code=1)
    assert not (world.clone / "ran").exists()
