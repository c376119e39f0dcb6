"""Decides what a model's key may be used for, sends model calls on, and counts their tokens."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from urllib.parse import unquote_plus

import h11

from sandgate.base import logs
from sandgate.base.serialization import Json
from sandgate.config.addresses import parse_host, split_port
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import METERED
from sandgate.gateway.credentials.providers import model_requests
from sandgate.gateway.credentials.providers.base import Tokens, dig, number
from sandgate.gateway.policy.budget import Budget, MeteredCall
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.meter import Meter
from sandgate.gateway.transport.outbound import Outbound
from sandgate.gateway.transport.tunnel import Stream

MAX_REQUEST = 64 * 1024**2
DROPPED = {
    *http.LENGTHS,
    *(b"accept-encoding", b"content-encoding", b"content-type", b"expect", b"x-goog-fieldmask"),
}
_LARGE_REQUEST = 256 * 1024
_MAX_MODEL_NAME = 100
_MAX_ADDRESSES = 100
# The query parameters that are known to be harmless. Any other could name another key, add input to
# the call, or leave the usage out of the reply.
_PLAIN_QUERY = re.compile(
    r"((alt=sse|alt=json|beta=true|(api-version|client_version|limit|page_?[sS]ize"
    r"|(after|before)_id|page_?[tT]oken)=[\w.%=-]*)(&|$))*"
)
_KEYS_IN_A_QUERY = {
    "key",
    "$key",
    "api_key",
    "api-key",
    "access_token",
    "oauth_token",
    "bearer_token",
}
# A URL with a user name or a backslash before its path does not match, because parsers disagree on
# which host it names.
_ADDRESS = re.compile(r"(?i)(https?|wss?)://([^/?#@\\\s]+)(?:[/?#].*)?", re.DOTALL)
_UNCOUNTED = Deny(
    Reason.KEY, "Sandgate cannot count what this request would take, and the workspace has a limit"
)
# Generous guesses, in tokens, for estimating the most that a call could use.
_PROVIDERS_OWN_PROMPT, _FETCHED_INPUT, _LONGEST_ANSWER = 4096, 200_000, 128_000


def without_keys(path: str) -> str:
    """Removes API keys from a query string. A key from the sandbox could be another account's."""
    start, _, query = path.partition("?")
    pairs = (pair for pair in re.split("[&;]", query) if pair)
    kept = [p for p in pairs if unquote_plus(p.partition("=")[0]).lower() not in _KEYS_IN_A_QUERY]
    return f"{start}?{'&'.join(kept)}" if kept else start


def _out_of_scope(key: Key, what: str) -> Deny:
    return Deny(Reason.KEY, f"{what}; secrets.{key.name}.api is not `full`")


def is_model_call(meter: str, request: h11.Request, path: str) -> bool:
    """Whether the request calls a model. A request to count tokens does: it has the same body."""
    provider = METERED[meter]
    patterns = (provider.model_calls, provider.free_calls, provider.uncounted_calls)
    is_plain = request.method == b"POST" and not http.has(request, b"upgrade")
    return is_plain and any(re.fullmatch(pattern, path.partition("?")[0]) for pattern in patterns)


def is_large(request: h11.Request) -> bool:
    return int(http.value_of(request, b"content-length") or MAX_REQUEST) > _LARGE_REQUEST


def objection_to_other(budget: Budget, key: Key, request: h11.Request, target: str) -> Deny | None:
    """Judges a request that is not a model call, such as one for a file, batch or websocket."""
    assert key.meter
    path, _, query = target.partition("?")
    is_list = re.fullmatch(METERED[key.meter].model_list, path) and _PLAIN_QUERY.fullmatch(query)
    if not key.whole_api and not (is_list and http.only_reads(request)):
        return _out_of_scope(key, "the key serves only calls to a model")
    return _UNCOUNTED if budget.is_limited and not http.only_reads(request) else None


def _host_and_port(address: str) -> tuple[str, int] | None:
    with suppress(ValueError):
        if match := _ADDRESS.fullmatch(address):
            host, port = split_port(match[2])
            return parse_host(host), port or (443 if match[1].lower() in ("https", "wss") else 80)
    return None


def _most_tokens(request: Json, size: int, *, adds_input: bool) -> Tokens:
    """The most tokens that a call could use. Each of its `size` bytes is taken as one token."""
    config = request.get("generationConfig")
    limits = [
        number(request, name)
        for name in ("max_tokens", "max_output_tokens", "max_completion_tokens")
    ]
    answer = max(*limits, number(config, "maxOutputTokens")) or _LONGEST_ANSWER
    answers = max(1, number(request, "n"), number(config, "candidateCount"))
    fetched = _FETCHED_INPUT if adds_input or dig(request, "previous_response_id") else 0
    return Tokens(size + _PROVIDERS_OWN_PROMPT + fetched, answer * answers)


class ModelCall:
    def __init__(self, budget: Budget, key: Key, target: str, body: bytes) -> None:
        assert key.meter
        self._budget, self._key, self._provider = budget, key, METERED[key.meter]
        self._path, _, self._query = target.partition("?")
        self._request, self._reach = model_requests.parse(body), model_requests.ProviderTools()
        try:
            self._reach = model_requests.reach_of(self._request or {})
        except RecursionError:
            self._request = None
        request = self._request or {}
        model = str(self._provider.model_of(self._path, request) or "unnamed")[:_MAX_MODEL_NAME]
        most = _most_tokens(request, len(body), adds_input=self._reach.adds_input)
        self._call = MeteredCall(key.meter, model, most=most)
        self._is_changed = self._provider.ask_for_usage(self._path, request)
        self._meter = Meter(self._provider, self._call, hides_usage=self._is_changed)
        self.is_free = self._provider.only_fetches(self._path)
        self._body, self._size = body, len(body)
        self._was_sent = False

    @property
    def _can_be_counted(self) -> bool:
        request = self._request
        is_reported = re.fullmatch(self._provider.model_calls, self._path)
        if not request or not is_reported or request.get("background"):
            return False
        is_text = self._provider.makes_only_text(self._call.model, request)
        return is_text and bool(_PLAIN_QUERY.fullmatch(self._query))

    def objection(self) -> Deny | None:
        if self._request is None:
            return Deny(
                Reason.KEY, "a call to a model must be one JSON object, with no member twice"
            )
        if self._budget.is_limited and not self.is_free and not self._can_be_counted:
            return _UNCOUNTED
        if self._key.whole_api:
            return None
        if not _PLAIN_QUERY.fullmatch(self._query):
            return _out_of_scope(self._key, "the call's address has parameters that are not known")
        if self._reach.account:
            return _out_of_scope(
                self._key, f"`{self._reach.account[0][:50]}` names what the account has stored"
            )
        return None

    async def judge_addresses(self, outbound: Outbound) -> Deny | None:
        """Checks that the call has the provider contact only hosts that the sandbox may reach.

        Raises Refusal for a host that is not allowed, and returns a denial for other problems.
        Unless the network is open, the call's fetch and search tools are also restricted.
        """
        reach = self._reach
        mentioned = list(filter(None, map(_host_and_port, reach.in_text)))
        reads, writes = ({*map(_host_and_port, given)} for given in (reach.reads, reach.writes))
        # The call may refer to the provider's own URLs, such as that of an uploaded file.
        if self._key.whole_api:
            reads.discard(_host_and_port(self._provider.upstream or ""))
        places = reads | writes | set(mentioned)
        if len(places) > _MAX_ADDRESSES or (None in places and not self._key.whole_api):
            return Deny(Reason.KEY, "the call names an address that Sandgate cannot judge")
        for place in sorted(filter(None, places)):
            await outbound.admit_by_provider(*place, writes=place in writes)
        if outbound.is_open:
            return None
        if reach.has_unlimited_fetcher or (reach.limitable_fetchers and not mentioned):
            return Deny(
                Reason.KEY, "the call's fetch tool could reach any host; fetch it from here"
            )
        for tool in reach.limitable_fetchers:
            tool.pop("blocked_domains", None)  # A tool may have only one of the two lists.
            tool["allowed_domains"] = sorted({host for host, _ in mentioned})
            self._is_changed = True
        for tool in reach.searches:
            self._is_changed |= self._provider.keep_search_to_its_index(self._path, tool)
        return None

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Waits until the limits have room for the call. Raises CapReached if one is reached."""
        return self._budget.turn(None if self.is_free else self._call)

    async def send(self, link: Link, head: Callable[[bytes], bytes]) -> None:
        """Sends the call. `head` builds the request's head, given the header lines to add."""
        body = json.dumps(self._request).encode() if self._is_changed else self._body
        self._body, self._request, self._reach = b"", None, model_requests.ProviderTools()
        extra = b"Accept-Encoding: identity\r\nContent-Type: application/json\r\n"
        # A write fails if the server has answered early and closed. The client should still get
        # that answer.
        with logs.ignoring(OSError):
            await link.write(head(extra + b"Content-Length: %d\r\n" % len(body)) + body)
            self._was_sent = True

    async def pass_reply(
        self, link: Link, stream: Stream, request: h11.Request, on_status: Callable[[int], None]
    ) -> None:
        is_charged = self._was_sent
        try:
            reply = http.ReplyReader(link, request.method)
            answer = await reply.head()
            is_charged = answer.status_code == 200
            on_status(answer.status_code)
            is_stream = b"event-stream" in http.value_of(answer, b"content-type")
            body = self._meter.follow(reply.body(), is_stream=is_stream)
            await http.pass_on(stream, request, answer, body)
        except OSError:
            # If no byte of a reply arrived, assume that the provider never got the call.
            is_charged = is_charged and bool(link.received)
            raise
        finally:
            if is_charged:
                self._meter.estimate_if_silent(self._size)
