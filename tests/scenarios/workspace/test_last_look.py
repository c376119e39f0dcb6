"""`ls` remembers its look at a stopped workspace, and never shows one that is out of date."""

from support.world import committing


def listed(world):
    (found,) = world.sg("ls", "--json").json
    return found["ahead"], found["behind"], found["dirty"]


def test_each_kind_of_change_shows(world):
    world.sg("init")
    for change, expected in (
        (lambda: None, (0, 0, [])),
        (lambda: world.write({"a": "a"}, world.clone), (0, 0, ["a"])),
        (lambda: world.commit({"a": "a"}, cwd=world.clone), (1, 0, [])),
        (lambda: world.commit({"b": "b"}), (1, 1, [])),
        (world.pull, (2, 0, [])),
        (world.push, (0, 0, [])),
    ):
        change()
        assert [listed(world) for _ in range(3)] == [expected] * 3
    assert world.sg("ls", "--verbose").stderr.count("] git ") == 1


def test_a_run_and_a_tampered_clone_show(world):
    world.sg("init")
    assert listed(world) == listed(world) == (0, 0, [])
    world.sh(f"{committing('a')}; touch loose")
    world.sg("stop")
    assert listed(world) == listed(world) == (1, 0, ["loose"])
    world.ide("config", "core.fsmonitor", "touch ran")
    assert world.sg("ls", "--json").json[0]["state"] == "broken"


def test_looks_at_once_each_reach_their_own_sandbox_by_a_long_path(world):
    world.env["SANDGATE_HOME"] = str(world.root / ("long" * 25))
    expected = {f"w{number}": "stopped" if number % 2 else "up" for number in range(6)}
    for name, state in expected.items():
        world.sg("up" if state == "up" else "init", "-w", name)
    try:
        for _ in range(3):
            assert {ws["name"]: ws["state"] for ws in world.sg("ls", "--json").json} == expected
    finally:
        world.sg("stop", "--all")
