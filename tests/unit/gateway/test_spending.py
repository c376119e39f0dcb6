"""The broker counts tokens, and stops at the workspace's limits."""

import http.client
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gateway import answer_to, to_broker
from support.racing import enter
from support.servers import Site
from support.world import committing, eventually

from sandgate.base import storage
from sandgate.config.addresses import BROKER_PORT
from sandgate.gateway.usage import Ledger, Usage

CLAUDE = "claude-sonnet-4-6"
START = {"input_tokens": 600, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 100}
CHAT = {
    "prompt_tokens": 1000,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 300},
}
EVENTS = [
    {"message": {"usage": START | {"output_tokens": 1}}},
    {"delta": {"text": '"usage": {"output_tokens": 9999}'}},
    {"usage": {"output_tokens": 50}},
]


def as_stream(events):
    return "".join(f"event: x\ndata: {json.dumps(each)}\n\n" for each in events).encode()


class Provider(Site):
    """Sends its first event, and the rest once the test lets it."""

    def do_POST(self):
        asked = json.loads(self.body())
        self.server.seen.append((asked, self.headers))
        events = EVENTS
        if self.path.endswith("/chat/completions"):
            reports = asked.get("stream_options", {}).get("include_usage")
            events = [
                {"choices": [{"delta": {"content": "hi"}}]},
                *[{"choices": [], "usage": CHAT}] * bool(reports),
            ]
        first, rest = as_stream(events[:1]), as_stream(events[1:])
        self.reply(first, length=len(first + rest), Content_Type="text/event-stream")
        self.server.go.wait(60)
        self.wfile.write(rest)


@pytest.fixture
def api(world, web):
    server = web("127.0.0.1", handler=Provider)
    server.go = threading.Event()
    server.go.set()
    key = {"from_command": "echo made-up", "upstream": server.url}
    world.configure(secrets=dict.fromkeys(("anthropic", "openai"), key))
    return server


def call(world, path="/anthropic/v1/messages", model=CLAUDE, **more):
    body = json.dumps({"model": model, "stream": True, **more})
    return answer_to(to_broker(world), "POST", path, body, Accept_Encoding="gzip")


def test_tokens_and_dollars_are_shown_and_last_across_restarts(world, api):
    world.configure(limits={"spend": "$0.005"})
    world.agent_commit("a")
    assert call(world) == (200, as_stream(EVENTS).decode())
    assert api.seen[0][1].get_all("Accept-Encoding") == ["identity"]
    one = {
        "input_tokens": 1000,
        "output_tokens": 50,
        "cached_tokens": 300,
        "usd": pytest.approx(0.003015),
    }
    world.sg("recreate")
    assert world.sg("usage", "--json").json == one | {
        "by_model": {CLAUDE: one},
        "uncounted_calls": 0,
        "estimated_calls": 0,
        "assumed_prices": [],
    }
    assert world.sg("ls", "--json").json[0]["usage"] == one and "$0.0030" in world.sg("ls").stdout
    assert "1,000 tokens in (300 cached), 50 out; $0.0030" in world.push("--dry-run").stderr

    world.sg("up")
    assert call(world)[0] == 200
    status, text = call(world)
    assert status == 403 and "limits.spend" in json.loads(text)["error"]["message"]
    assert len(api.seen) == 2
    world.configure(limits={"spend": "1usd"})
    eventually(lambda: call(world)[0] == 200)


def test_what_cannot_be_counted_is_refused_under_a_limit_and_otherwise_owned_up_to(world, api):
    def statuses():
        world.sh("true")
        unknown, batch = (
            call(world, model="made-up-model"),
            call(world, "/anthropic/v1/messages/batches"),
        )
        later = call(world, "/openai/v1/responses", "gpt-5", background=True)
        return [
            status
            for status, _ in (
                unknown,
                batch,
                later,
                call(world, "/anthropic/v1/messages/count_tokens"),
            )
        ]

    whole = world.settings["secrets"]["anthropic"] | {"api": "full"}
    world.configure(secrets=dict.fromkeys(("anthropic", "openai"), whole))
    world.sg("up")
    assert statuses() == [200] * 4 and world.sg("usage", "--json").json["usd"] is None
    assert "leaves out 2 calls that could not be counted" in world.sg("usage").stderr
    world.configure(limits={"tokens": "2m"})
    assert statuses() == [200, 403, 403, 200]
    world.configure(limits={"spend": "5usd"})
    assert statuses() == [200, 403, 403, 200]


def test_a_new_model_is_counted_at_the_dearest_price_until_the_user_gives_theirs(world, api):
    world.configure(limits={"spend": "0.03usd"})
    world.sg("up")
    assert call(world, model="claude-future-9")[0] == 200
    assert "A high price is assumed for claude-future-9" in world.sg("usage").stderr
    assert "is counted at a high one" in world.workspace().paths.events.read_text()
    dearest = (600 * 15 + 300 * 1.5 + 100 * 18.75 + 50 * 75) / 1e6
    assert world.sg("usage", "--json").json["usd"] == pytest.approx(dearest)
    world.configure(prices={"claude-future-9": {"input": "3usd", "output": "$20"}})
    world.sh("true")
    assert call(world, model="claude-future-9")[0] == 200
    assert world.sg("usage", "--json").json["usd"] == pytest.approx(dearest + 0.004)
    assert [call(world, model="claude-future-10")[0] for _ in range(2)] == [200, 403]


def test_a_headless_start_fails_under_a_limit_that_cannot_hold_for_its_agent(world, api):
    shell = {"command": "sh -c", "login": "true"}
    world.configure(limits={"spend": "5usd"}, agents={"shell": shell})
    done = world.task("echo ran", code=1)
    assert "limits.spend cannot hold for shell" in done.stderr and not done.stdout
    world.configure(agents={"shell": shell | {"keys": ["anthropic"]}})
    assert world.task("echo ran").stdout == "ran\n"


def test_a_call_of_unknown_price_does_not_hide_later_ones_from_the_limit(world, api):
    world.sg("init")
    storage.write(world.workspace().paths.usage, Ledger({CLAUDE: Usage(1, 1, 0, None)}))
    world.configure(limits={"spend": "0.001usd"})
    world.sg("up")
    assert call(world, "/anthropic/v1/messages?fields=text")[0] == 403
    assert (
        call(world, "/openai/v1/responses", "gpt-5", tools=[{"type": "image_generation"}])[0] == 403
    )
    assert [call(world, "/anthropic/v1/messages?beta=true")[0] for _ in range(2)] == [200, 403]


def test_a_call_whose_body_comes_after_a_revocation_is_not_sent(world, api):
    world.sg("up")
    body, connection = json.dumps({"model": CLAUDE}).encode(), to_broker(world)
    connection.putrequest("POST", "/anthropic/v1/messages")
    connection.putheader("Content-Length", len(body))
    connection.putheader("Expect", "100-continue")
    connection.endheaders()
    assert b" 100 " in connection.sock.recv(100)
    world.sg("secret", "revoke", "anthropic")
    with pytest.raises(OSError):
        connection.send(body)
        connection.getresponse()
    assert api.seen == []


def test_a_chat_that_does_not_ask_for_its_usage_is_counted_and_not_shown_it(world, api):
    world.sg("up")
    path = "/openai/v1/chat/completions"
    assert "usage" not in call(world, path, "gpt-5")[1]
    assert "usage" in call(world, path, "gpt-5", stream_options={"include_usage": True})[1]
    eventually(lambda: world.sg("usage", "--json").json["input_tokens"] == 2000)


def test_a_stream_is_not_delayed_and_one_that_is_broken_off_still_counts(world, api):
    world.sg("up")
    api.go.clear()
    connection = to_broker(world)
    connection.request(
        "POST", "/openai/v1/chat/completions", json.dumps({"stream": True, "x": "x" * 4000})
    )
    response = connection.getresponse()
    assert response.readline() == b"event: x\n"
    response.close()
    connection.close()
    world.sg("stop")
    assert 1000 <= world.sg("usage", "--json").json["input_tokens"] < 1100


def at_once(number, function):
    with ThreadPoolExecutor(number) as pool:
        return list(pool.map(lambda _: function(), range(number)))


@pytest.mark.parametrize(("limits", "calls"), [({"tokens": 2000}, 2), ({"spend": "0.01usd"}, 4)])
def test_a_cap_holds_against_calls_made_at_once(world, api, limits, calls):
    world.configure(limits=limits)
    world.sg("up")
    api.go.clear()
    threading.Timer(1, api.go.set).start()
    statuses = at_once(60, lambda: call(world, max_tokens=1000)[0])
    assert (statuses.count(200), statuses.count(403), len(api.seen)) == (calls, 60 - calls, calls)


def open_stream(world):
    connection = http.client.HTTPConnection("127.0.0.1", world.port(BROKER_PORT), timeout=60)
    connection.request(
        "POST", "/anthropic/v1/messages", json.dumps({"model": CLAUDE, "max_tokens": 50})
    )
    return connection


def test_calls_run_side_by_side_while_there_is_room_and_a_kill_loses_no_count(world, api):
    world.configure(limits={"tokens": "2m"})
    world.sg("up")
    api.go.clear()
    streams = [open_stream(world).getresponse() for _ in range(20)]
    assert {stream.readline() for stream in streams} == {b"event: x\n"}
    eventually(lambda: world.sg("usage", "--json").json["input_tokens"] == 20_000)
    os.kill(world.supervisor(), signal.SIGKILL)
    api.go.set()
    assert world.sg("usage", "--json").json["input_tokens"] == 20_000


def test_a_races_entries_share_one_cap(world, api):
    ask = (
        "for n in 1 2 3; do curl -s --noproxy '*' -d '{\"model\": \"m\"}' "
        '"127.0.0.1:$(cat /run/sandgate/port-7781)/anthropic/v1/messages"; done'
    )
    world.configure(limits={"tokens": 2000})
    agents = enter(world, one=ask, two=ask, three=ask)
    world.sg("race", "--agents", agents, "-p", "go", "--check", "false", code=1)
    assert len(api.seen) == 2


def test_a_headless_agent_that_keeps_trying_is_ended_with_its_work_kept(world, api):
    world.configure(limits={"tokens": 1})
    world.task(f"{committing('a')}; trap '' TERM; sleep 600", "--detach")
    eventually(lambda: world.status()["ahead"] == 1)
    assert [call(world)[0] for _ in range(2)] == [200, 403]
    done = world.sg("wait", "--json", code=125)
    assert "has reached limits.tokens" in done.stderr
    assert (
        done.json["commits"][0]["subject"] == "agent a"
        and done.json["usage"]["output_tokens"] == 50
    )
