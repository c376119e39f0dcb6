"""From a provider's reply to tokens and dollars. The prices in the sums are those for a million."""

import asyncio
import json
from contextlib import nullcontext

import mock_aws
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from sandgate.base.paths import Home
from sandgate.config.schema import Price, Secret, Settings
from sandgate.gateway import usage
from sandgate.gateway.credentials import keys
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.metering.shared_cap import Amount
from sandgate.gateway.transport import model_calls
from sandgate.gateway.usage import Ledger

SSE, WHOLE = b"text/event-stream", b"application/json"
SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-5-5"
START = {"input_tokens": 600, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 100}
MESSAGES = [
    {"message": {"usage": START | {"output_tokens": 1}}},
    {"delta": {"text": '"usage": {"output_tokens": 9999}'}},
    {"usage": {"output_tokens": 50}},
]
RESPONSE = {
    "input_tokens": 1000,
    "output_tokens": 50,
    "input_tokens_details": {"cached_tokens": 300},
}
CHAT = {
    "prompt_tokens": 1000,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 300},
}
GEMINI = {"promptTokenCount": 1000, "cachedContentTokenCount": 300, "thoughtsTokenCount": 20}
GEMINI_EVENTS = [{"usageMetadata": GEMINI | {"candidatesTokenCount": count}} for count in (5, 30)]
CONVERSE = {"usage": {"inputTokens": 700, "cacheReadInputTokens": 300, "outputTokens": 50}}
ON_BEDROCK = {"anthropic_version": "bedrock-2023-05-31"}


def sse(events, newline="\n"):
    return "".join(f"event: x{newline}data: {json.dumps(e)}{newline * 2}" for e in events).encode()


def whole(reply):
    return json.dumps(reply, indent=1).encode()


class Alone:
    has_others = False

    def others(self):
        return nullcontext((Amount(), Amount()))


class Workspace:
    """A ledger, and the calls that add to it."""

    def __init__(self, folder, **secret):
        settings = Settings(secrets={name: Secret(**secret.get(name, {})) for name in keys.METERED})
        self.keys, self.ledger = keys.all_keys(Home.under(folder), settings), Ledger()
        self.loop = asyncio.new_event_loop()
        self.budget = Budget(self.ledger, lambda *_: None, Alone(), print)

    def call(self, target, request, reply, kind=WHOLE, piece=10**9):
        """Returns the pieces that the client got."""
        name, path = target.split("/", 1)
        route = keys.METERED[name].route_of(f"/{path}")
        call = model_calls.ModelCall(
            self.budget, self.keys[name], route, f"/{path}", whole(request)
        )

        async def body():
            for at in range(0, len(reply), piece):
                yield reply[at : at + piece]

        async def passed():
            await self.budget.load_prices()
            async with self.budget.turn(call.metered):
                call.metered.is_charged = True
                return [data async for data in call.meter.follow(body(), kind)]

        return self.loop.run_until_complete(passed())

    @property
    def total(self):
        return usage.total(self.ledger.by_model.values())


@pytest.fixture
def ws(tmp_path):
    made = Workspace(tmp_path)
    yield made
    made.loop.close()


def dollars(micro):
    return pytest.approx(micro / 1e6)


REPLIES = [
    ("anthropic/v1/messages", sse(MESSAGES), SSE),
    ("anthropic/v1/messages", sse(MESSAGES, "\r\n"), SSE),
    ("anthropic/v1/messages", whole({"usage": START | {"output_tokens": 50}}), WHOLE),
    ("openai/v1/responses", sse([{"response": {"usage": None}}, {"delta": "é"}, {"response": {"usage": RESPONSE}}]), SSE),
    ("openai/v1/chat/completions", whole({"choices": [{}], "usage": CHAT}), WHOLE),
    ("gemini/v1/models/m:streamGenerateContent", sse(GEMINI_EVENTS), SSE),
    ("gemini/v1/models/m:streamGenerateContent", whole(GEMINI_EVENTS), WHOLE),
    ("bedrock/model/m/invoke-with-response-stream", b"".join(map(mock_aws.chunk, MESSAGES)), mock_aws.CONTENT_TYPE.encode()),
    ("bedrock/model/m/converse-stream", mock_aws.frame("metadata", CONVERSE), mock_aws.CONTENT_TYPE.encode()),
    ("bedrock/model/m/converse", whole(CONVERSE), WHOLE),
]  # fmt: skip


@given(st.sampled_from(REPLIES), st.integers(1, 300))
def test_a_reply_is_counted_however_it_is_cut_and_passes_piece_by_piece(
    tmp_path_factory, case, size
):
    (target, reply, kind), ws = case, Workspace(tmp_path_factory.getbasetemp())
    pieces = ws.call(target, ON_BEDROCK, reply, kind, size)
    ws.loop.close()
    assert pieces == [reply[at : at + size] for at in range(0, len(reply), size)]
    assert astuple(ws.total)[:3] == (1000, 50, 300) and not ws.ledger.estimated_calls


NAMES = "usage usageMetadata input_tokens output_tokens prompt_tokens promptTokenCount inputTokens iterations type cost model cache_read_input_tokens input_tokens_details cached_tokens cache_creation ephemeral_1h_input_tokens output response"
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-5, 10**6)
    | st.floats()
    | st.sampled_from(["message", "7"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner)
    ),
)


@given(st.sampled_from(REPLIES), VALUES)
def test_no_reply_breaks_the_count_or_lowers_it(tmp_path_factory, case, numbers):
    ws = Workspace(tmp_path_factory.getbasetemp())
    reply = {"usage": numbers, "usageMetadata": numbers}
    ws.call(case[0].replace("openai", "openrouter"), {"model": SONNET, **ON_BEDROCK}, whole(reply))
    ws.loop.close()
    assert min(astuple(ws.total)[:3]) >= 0 and ws.ledger.known_usd >= 0


def test_openais_cache_writes_and_searches_are_charged(ws):
    written = {"input_tokens": 200_000, "output_tokens": 2000}
    written["input_tokens_details"] = {"cache_write_tokens": 200_000}
    ws.call("openai/v1/responses", {"model": "gpt-5.6-sol"}, whole({"usage": written}))
    assert ws.total.usd == dollars(200_000 * 5 * 1.25 + 2000 * 30)
    actions = ("search", "search", "open_page")
    output = [{"type": "web_search_call", "action": {"type": action}} for action in actions]
    reply = {"usage": {"input_tokens": 1000}, "output": output}
    ws.call("openai/v1/responses", {"model": "gpt-5.4"}, whole(reply))
    ws.call("openai/v1/alpha/search", {"model": "gpt-5.4"}, b"{}")
    assert ws.ledger.by_model["gpt-5.4"].usd == dollars(1000 * 2.5 + 3 * 10_000)


@pytest.mark.parametrize(
    ("asked", "granted", "factor"),
    [(None, None, 1), ("priority", None, 2), (None, "priority", 2), ("priority", "default", 1), ("flex", "flex", 0.5)],
)  # fmt: skip
def test_a_service_tier_costs_as_it_was_granted(ws, asked, granted, factor):
    reply = {"usage": {"input_tokens": 1000, "output_tokens": 100}, "service_tier": granted}
    ws.call("openai/v1/responses", {"model": "gpt-5.4", "service_tier": asked}, whole(reply))
    assert ws.total.usd == dollars(factor * (1000 * 2.5 + 100 * 15))


@pytest.mark.parametrize(
    ("model", "rate", "assumed"), [(OPUS, 4, []), (SONNET, 3, [SONNET])]  # The table lacks the latter's.
)  # fmt: skip
def test_fast_mode_costs_double(ws, model, rate, assumed):
    reply = {"usage": {"input_tokens": 1000, "speed": "fast"}}
    ws.call("anthropic/v1/messages", {"model": model}, whole(reply))
    assert (ws.total.usd, ws.ledger.assumed_prices) == (dollars(2 * 1000 * rate), assumed)


def test_compaction_and_the_advisor_are_counted_each_at_its_models_price(ws):
    own = {"input_tokens": 23_000, "output_tokens": 1000}
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500},
        {"type": "advisor_message", "model": OPUS, "input_tokens": 20_000, "output_tokens": 500},
        {"type": "message", **own},
    ]
    last = own | {"iterations": iterations, "server_tool_use": {"web_search_requests": 1}}
    events = [{"message": {"usage": {"input_tokens": 180_000}}}, {"usage": last}]
    ws.call("anthropic/v1/messages", {"model": SONNET}, sse(events), SSE)
    assert {model: astuple(used) for model, used in ws.ledger.by_model.items()} == {
        SONNET: (203_000, 4500, 0, dollars(203_000 * 3 + 4500 * 15 + 10_000)),
        OPUS: (20_000, 500, 0, dollars(20_000 * 4 + 500 * 20)),
    }
    assert ws.ledger.known_usd == pytest.approx(ws.total.usd)


def test_an_interrupted_call_is_taken_to_be_cached_like_the_last(ws):
    request = {"model": "gpt-5.6-sol", "input": "x" * 1_000_000}
    last = {"input_tokens": 200_000, "input_tokens_details": {"cached_tokens": 190_000}}
    ws.call("openai/v1/responses", request, whole({"usage": last}))
    first = ws.total
    ws.call("openai/v1/responses", request, sse([{"response": {"usage": None}}]), SSE)
    assert astuple(ws.total.since(first)) == (
        200_000,
        0,
        190_000,
        dollars(10_000 * 5 + 190_000 * 0.5),
    )
    assert ws.ledger.estimated_calls == 1


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("global.anthropic.claude-sonnet-4-6", 3),
        ("eu.anthropic.claude-sonnet-4-6", 3.3),
        ("arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Ainference-profile%2Feu.anthropic.claude-sonnet-4-6", 3.3),
        ("arn:aws:bedrock:eu-west-1:1:application-inference-profile%2Fa1", 3.3),  # By the reply.
    ],
)  # fmt: skip
def test_bedrock_has_its_own_prices(ws, model, rate):
    reply = {"model": SONNET, "usage": {"input_tokens": 1000}}
    ws.call(f"bedrock/model/{model}/invoke", ON_BEDROCK, whole(reply))
    assert ws.total.usd == dollars(1000 * rate)


@pytest.mark.parametrize(("region", "rate"), [("global", 3), ("eu", 3.3)])
def test_claude_costs_more_in_a_region_of_vertex(tmp_path, region, rate):
    ws = Workspace(tmp_path, vertex={"region": region})
    reply = whole({"usage": {"input_tokens": 1000}})
    ws.call(f"vertex/publishers/anthropic/models/{SONNET}:rawPredict", {}, reply)
    ws.loop.close()
    assert ws.total.usd == dollars(1000 * rate)


@pytest.mark.parametrize(
    ("reported", "usd"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.1),
        ({}, None),
    ],
)
def test_openrouter_says_itself_what_a_call_has_cost(ws, reported, usd):
    events = [MESSAGES[0], {"usage": {"output_tokens": 50, **reported}}]
    ws.call("openrouter/v1/messages", {"model": "new/model"}, sse(events), SSE)
    assert astuple(ws.total) == (1000, 50, 300, usd)


def test_a_local_model_costs_nothing_unless_the_user_prices_it(ws):
    ws.call("local/v1/chat/completions", {"model": "gpt-5.4"}, whole({"usage": CHAT}))
    assert astuple(ws.total) == (1000, 50, 300, 0)
    ws.budget.own_prices = {"gpt-5.4": Price(input=2, output=10, cache_read=0)}
    ws.call("local/v1/chat/completions", {"model": "gpt-5.4"}, whole({"usage": CHAT}))
    assert ws.total.usd == dollars(700 * 2 + 50 * 10)


def test_an_interrupted_call_on_openrouter_costs_what_the_last_one_did(ws):
    ws.budget.most_usd, request = 5, {"model": "new/model", "input": "x" * 200_000}
    ws.call(
        "openrouter/v1/responses", request, whole({"usage": {"input_tokens": 50_000, "cost": 0.01}})
    )
    ws.call("openrouter/v1/responses", request, b"", SSE)
    assert (ws.total.usd, ws.ledger.assumed_prices) == (pytest.approx(0.02), [])


@pytest.mark.parametrize(
    "reported",
    [{"total_tokens": 9}, {"input_tokens": 9, "input_tokens_details": {"cached_tokens": -1}}],
)
def test_usage_that_cannot_be_read_is_estimated(ws, reported):
    ws.call(
        "openai/v1/responses", {"model": "gpt-5.4", "input": "x" * 4000}, whole({"usage": reported})
    )
    assert ws.total.input_tokens >= 1000 and ws.ledger.estimated_calls == 1


def test_the_users_price_still_has_tiers_and_search_fees(ws):
    ws.budget.own_prices = {"mine": Price(input=2, output=10)}
    used = {"input_tokens": 1000, "speed": "fast", "server_tool_use": {"web_search_requests": 3}}
    ws.call("anthropic/v1/messages", {"model": "mine"}, whole({"usage": used}))
    assert ws.total.usd == dollars(2 * 1000 * 2 + 3 * 10_000)
