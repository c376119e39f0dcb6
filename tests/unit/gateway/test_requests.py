"""What is refused or asked for reaches the user, who alone can answer."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st
from support.gateway import answer_to, to_broker, to_proxy
from support.world import eventually

from sandgate.gateway.policy import requests
from sandgate.gateway.policy.requests import MAX_REQUESTS, AccessRequest, Requests


def listed(world):
    found = world.sg("requests", "--json").json["requests"]
    return [(each["host"], each["port"], each["count"], each["reason"]) for each in found]


def test_each_host_is_one_entry_until_it_is_answered(world):
    world.sg("up")
    for url in ("http://a.invalid/1", "http://a.invalid/2", "http://b.invalid:81"):
        assert answer_to(to_proxy(world), "GET", url)[0] == 403
    asked = answer_to(to_broker(world), "POST", "/_access?host=c.invalid&reason=the%1B[2J+docs")[1]
    assert "The user will see" in asked
    assert "no wildcard" in answer_to(to_broker(world), "POST", "/_access?host=*.invalid")[1]
    expected = [
        ("c.invalid", 443, 1, "the\x1b[2J docs"),
        ("a.invalid", 80, 2, None),
        ("b.invalid", 81, 1, None),
    ]
    eventually(lambda: listed(world) == expected)
    assert "\x1b" not in world.sg("requests").stdout

    world.sg("deny", "a.invalid")
    assert "The user has denied it" in answer_to(to_proxy(world), "GET", "http://a.invalid")[1]
    world.sg("stop")
    world.sg("allow", "c.invalid", "--global")
    assert listed(world) == expected[2:]
    world.configure(network={"allow": ["b.invalid:81"]})
    assert listed(world) == []


def test_a_connection_is_held_only_while_the_user_watches(world, web):
    yes, no, late = (web("127.0.0.1") for _ in range(3))
    world.sg("up")
    with ThreadPoolExecutor() as pool:
        with requests.watching(world.home, None):
            held = [
                pool.submit(answer_to, to_proxy(world), "GET", site.url) for site in (yes, no, late)
            ]
            asking = pool.submit(answer_to, to_broker(world), "POST", f"/_access?host={yes.rule}")
            eventually(lambda: sum(count for _, _, count, _ in listed(world)) == 4)
            assert not any(each.done() for each in held)
            world.sg("allow", yes.rule)
            world.sg("deny", no.rule)
            assert [each.result()[0] for each in held[:2]] == [200, 403]
            assert "is allowed" in asking.result()[1] and not held[2].done()
        assert held[2].result()[0] == 403
    assert listed(world) == [("127.0.0.1", late.port, 1, None)]


names = st.from_regex(r"[a-z]{1,3}\.[a-c]{1,3}\.test", fullmatch=True)


@given(st.lists(st.tuples(names, st.sampled_from([None, "why"])), max_size=120))
def test_a_flood_buries_neither_what_came_before_nor_what_comes_after(flood):
    record, real = Requests(), [("before.example", None), ("asked.example", "why")]
    for host, reason in (*real, *flood, ("after.example", None)):
        record.add(AccessRequest(host, 443, 0, reason))
    hosts = [each.host for each in record.requests]
    assert len(hosts) == len(set(hosts)) <= 2 * MAX_REQUESTS
    assert {"before.example", "asked.example", "after.example"} <= set(hosts)
