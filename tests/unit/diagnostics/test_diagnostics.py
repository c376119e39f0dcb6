"""doctor, inspect, and how verify judges what its probes saw."""

import pytest

from sandgate.checks import judge
from sandgate.config.addresses import Forward
from sandgate.diagnostics.verify import isolation


def test_doctor_asks_the_back_end_and_fails_without_an_engine(world, make_world):
    found = {check["id"]: check["status"] for check in world.sg("doctor", "--json").json["checks"]}
    assert (found["git"], found["engine"], found["confinement"]) == ("pass", "pass", "warn")
    assert "engine: start " in make_world("shared").sg("doctor", code=1).stdout


def test_inspect_shows_what_the_back_end_says_and_no_value(world):
    world.configure(env={"PASSWORD": "hunter2"}, limits={"time": "2h"}, network={"forward": [1434]})
    world.sg("init")
    shown = world.sg("inspect").stdout
    assert "PASSWORD" in shown and "hunter2" not in shown
    assert (
        "Root            writable" in shown
        and "time 2h" in shown
        and "1434:localhost:1434" in shown
    )


@pytest.mark.parametrize(
    ("control", "breach", "status"), [(True, "", "pass"), (False, "", "fail"), (True, "x", "fail")]
)
def test_nothing_passes_without_its_control(control, breach, status):
    assert judge("a", control=control, breach=breach, holds="", remedy="").status == status


def test_a_forward_to_a_databases_own_port_fails():
    assert isolation.forwarded_databases([Forward.parse("5432:6000")]).status == "pass"
    assert isolation.forwarded_databases([Forward.parse("6000:5432")]).status == "fail"
