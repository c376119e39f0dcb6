"""Commands that run in a sandbox."""

import signal

from support.world import eventually


def test_start_catches_up_and_says_what_stayed_behind(world):
    world.configure(
        agents={"mine": {"command": "sh -c"}},
        setup="echo once >>~/setup",
        network={"allow": ["example.com"]},
    )
    world.sg("init")
    world.commit({"new": "x"})
    world.write({"draft": "x"})
    done = world.run(
        "agent-start",
        "mine",
        "-p",
        "cat new; git commit -qm mine --allow-empty; touch loose; exit 3",
        code=3,
    )
    assert done.stdout == "x"
    for text in (
        "Caught up",
        str(world.clone),
        "example.com",
        "1 uncommitted file: draft",
        " mine\n",
        "1 file: loose",
    ):
        assert text in done.stderr
    world.commit({"newer": "x"})
    done = world.run("agent-start", "mine", "-p", "test ! -e newer && cat ~/setup")
    assert done.stdout == "once\n" and "agent-pull" in done.stderr


def test_cp_goes_both_ways_and_follows_no_link(world):
    world.write({"shot/a.png": "picture", "private": "host"}, world.root)
    world.sg("init")
    world.sg("cp", world.root / "shot", ":")
    world.agent(
        f"mkdir -p out/.git; cp shot/a.png out/; ln -s {world.root}/private out/link; ln -s /etc door"
    )
    assert "out/link" in world.sg("cp", ":out", world.root).stderr
    assert [path.name for path in (world.root / "out").iterdir()] == ["a.png"]
    assert "--overwrite" in world.sg("cp", ":out", world.root, code=1).stderr
    for pair in ((":door/passwd", world.root / "x"), (world.root / "private", ":door/x")):
        assert "through a link" in world.sg("cp", *pair, code=1).stderr
    world.sg("cp", "a", "b", code=2)


def test_a_third_signal_ends_a_command_whose_output_is_stuck(world):
    child = world.spawn("sandgate", "exec", "--", "sh", "-c", "trap '' TERM; yes")
    assert child.stdout.readline() == "y\n"
    eventually(lambda: child.terminate() or child.poll() == 128 + signal.SIGTERM)
    eventually(lambda: not world.labelled())
