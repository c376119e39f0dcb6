"""`start --detach --no-wait`."""

from support.world import committing, eventually


def test_no_wait_returns_before_the_set_up_has_ended(world):
    world.configure(setup="until [ -e ~/go ]; do sleep 0.05; done; touch ~/ready")
    world.task(f"test -e ~/ready; {committing('a')}; echo finished", "--detach", "--no-wait")
    eventually(lambda: "Running the setup command" in world.sg("logs").stdout)
    assert world.sg("ls", "--json").json[0]["state"] == "running"
    assert "already running" in world.task("true", "--detach", code=None).stderr
    assert "is starting" in world.sg("rm", code=1).stderr
    world.agent("touch ~/go", code=None)
    assert world.sg("wait", "--json").json["commits"][0]["subject"] == "agent a"
    assert world.sg("logs").stdout.endswith("finished\n")


def test_a_start_in_the_background_can_be_stopped(world):
    world.configure(setup="sleep 600")
    world.task("true", "--detach", "--no-wait")
    eventually(lambda: "Running the setup command" in world.sg("logs").stdout)
    world.sg("stop")
    assert "stopped before the agent had started" in world.sg("wait", code=125).stderr
    assert world.labelled() == []
