"""The agent's files are in a volume, and the clone follows them."""

from sandgate.config.endpoint import Endpoint
from sandgate.workspace.sync import syncing
from sandgate.workspace.sync.agent_repo import AgentRepo


def test_diff_and_push_work_with_the_engine_off(world):
    world.sh("git commit -qm work --allow-empty; echo loose >loose")
    world.sg("stop")
    ws = world.workspace()
    ws.save(engine=Endpoint("unix:///nowhere", "the test"))
    assert "+loose" in world.sg("diff").stdout
    world.push()
    assert world.subjects()[0] == "work"


def test_a_start_waits_for_a_sync_only_if_the_clone_has_moved(world):
    sampled = "test -e ../.sandgate-git && echo sampled; git log -1 --format=%s"
    world.sh("true")
    world.sg("stop")
    assert not syncing.has_clone_changed(AgentRepo(world.workspace(), None))
    world.ide("commit", "-qm", "mine", "--allow-empty")
    assert syncing.has_clone_changed(AgentRepo(world.workspace(), None))
    assert world.sh(sampled).stdout == "sampled\nmine\n"


def test_a_commit_of_the_users_is_merged_with_the_agents_edit(world):
    lines = "".join(f"{number}\n" for number in range(20))
    world.commit({"f": lines})
    world.sg("up")
    with world.workspace().lock():
        world.commit({"f": f"user\n{lines}"}, cwd=world.clone)
        world.agent("echo agent >>f")
    assert world.status()["warnings"] == []
    assert world.agent("cat f") == f"user\n{lines}agent"


def test_the_users_ignored_files_are_neither_replaced_nor_handed_over(world):
    world.sg("up")
    world.write({"ignored/notes": "mine", ".env": "my key"}, world.clone)
    world.agent("echo x >ignored; : >.gitignore")
    assert "ignored" in world.sg("status").stderr
    world.sg("recreate")
    assert (world.clone / "ignored/notes").read_text() == "mine"
    world.agent("test ! -e .env")


def test_a_nested_repository_in_the_clone_is_not_entered(world):
    world.sg("init")
    nested, marker = world.clone / "nested", world.root / "fired"
    world.git("init", "-q", nested)
    world.commit({"f": "x"}, cwd=nested)
    world.git("config", "core.fsmonitor", f"touch {marker} #", cwd=nested)
    world.write({".gitattributes": "* filter=x\n", "f": "y"}, nested)
    world.git("config", "filter.x.clean", f"touch {marker}; cat", cwd=nested)
    for _ in range(2):
        world.status()
    assert not marker.exists()
    world.git("status", cwd=nested)  # The control.
    assert marker.exists()
