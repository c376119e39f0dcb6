"""doctor, inspect, and how verify judges what its probes saw."""

import socket

import pytest
from support.servers import listening

from sandgate.base.checks import judge
from sandgate.config.addresses import Forward
from sandgate.operations.diagnostics.verify import isolation
from sandgate.operations.diagnostics.verify.listener import ANSWER, Listener


def test_doctor_asks_the_back_end_and_fails_without_an_engine(world, make_world):
    found = {check["id"]: check["status"] for check in world.sg("doctor", "--json").json["checks"]}
    assert (found["git"], found["engine"], found["confinement"]) == ("pass", "pass", "warn")
    assert "engine: start " in make_world(has_engine=False).sg("doctor", code=1).stdout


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


def test_a_listener_answers_until_it_is_closed_and_then_lets_go_of_its_port():
    listener = Listener(socket.SOCK_STREAM)
    with socket.create_connection(("127.0.0.1", listener.port)) as client:
        client.sendall(b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi")
        assert ANSWER in client.makefile().read()
    assert listener.received[0].endswith(b"hi")
    listener.close()
    assert not listening(listener.port)
