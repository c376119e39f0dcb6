"""What is asked on a terminal."""

from support.world import committing


def test_start_offers_to_trust_a_change_and_to_follow_the_branch(world, terminal):
    world.commit({".sandgate.yaml": "env: {WORD: one}\n"})
    world.sg("trust", "--yes")
    world.task(committing("a"))
    world.git("switch", "-qc", "feature")
    world.commit({".sandgate.yaml": "env: {WORD: two}\n"})
    for answer, expected in (("n", "[] on main"), ("y", "[two] on feature")):
        screen = terminal(world)
        screen.type("agent-start shell -p 'echo [$WORD] on $(git branch --show-current)'")
        assert "+ env.WORD: two" in screen.wait("Trust it?")
        screen.type(answer)
        screen.wait("Move it to feature, with its 1 unpushed commit? [y/N]")
        screen.type(answer)
        assert expected in screen.wait("exited with 0")


def test_d_shows_the_diff_and_asks_again(world, terminal):
    world.git("config", "core.pager", "cat")
    before, head = world.head(), world.agent_commit("a", "new words")
    screen = terminal(world)
    screen.type("agent-push")
    screen.wait("d shows the diff")
    screen.type("d")
    screen.wait("+new words\nPush?")
    assert world.head() == before
    screen.type("y")
    screen.wait("Pushed")
    assert world.head() == head
