"""Decides what a model's key may be used for."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from urllib.parse import unquote_plus

import h11

from sandgate.base.serialization import Json
from sandgate.config.addresses import parse_host, split_port
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import METERED
from sandgate.gateway.credentials.providers import model_requests
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider, Route
from sandgate.gateway.credentials.providers.formats import Report, dig, number
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.metering.call import MeteredCall
from sandgate.gateway.metering.meter import Meter
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.outbound import Outbound
from sandgate.gateway.usage import MAX_MODEL_NAME

MAX_REQUEST = 64 * 1024**2
_MAX_ADDRESSES = 100
# The query parameters that are known to be harmless. Any other could name another key, add input to
# the call, or leave the usage out of the reply.
_PLAIN_QUERY = re.compile(
    r"((alt=sse|alt=json|beta=true|(api-version|client_version|limit|page_?[sS]ize"
    r"|(after|before)_id|maxResults|nextToken|type|page_?[tT]oken)=[\w.%=-]*)(&|$))*"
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
    if provider_for(key).is_cloud:
        return Deny(Reason.KEY, what)
    return Deny(Reason.KEY, f"{what}; secrets.{key.name}.api is not `full`")


def provider_for(key: Key) -> ModelProvider:
    assert key.meter
    return METERED[key.meter]


def route_of(key: Key, request: h11.Request, target: str) -> Route | None:
    """The kind of model call that a request is, if any. One to count tokens has the same body."""
    is_plain = request.method == b"POST" and not http.has(request, b"upgrade")
    return provider_for(key).route_of(target.partition("?")[0]) if is_plain else None


def lists_models(key: Key, request: h11.Request, target: str) -> bool:
    path, _, query = target.partition("?")
    is_list = re.fullmatch(provider_for(key).model_list, path) and _PLAIN_QUERY.fullmatch(query)
    return bool(is_list) and http.only_reads(request)


def objection_to_other(budget: Budget, key: Key, request: h11.Request) -> Deny | None:
    """Judges any other request, such as one for a file, a batch or a websocket."""
    if not key.whole_api:
        return _out_of_scope(key, "the key serves only calls to a model")
    return _UNCOUNTED if budget.is_limited and not http.only_reads(request) else None


def _host_and_port(address: str) -> tuple[str, int] | None:
    with suppress(ValueError):
        if match := _ADDRESS.fullmatch(address):
            host, port = split_port(match[2])
            return parse_host(host), port or (443 if match[1].lower() in ("https", "wss") else 80)
    return None


def _most_tokens(request: Json, size: int, reach: model_requests.ProviderTools) -> tuple[int, int]:
    """The most input and output that a call could use. Each of its `size` bytes is one token."""
    config = request.get("generationConfig")
    limits = [
        number(request, name)
        for name in ("max_tokens", "max_output_tokens", "max_completion_tokens")
    ]
    limits.append(number(request, "inferenceConfig", "maxTokens"))
    answer = max(*limits, number(config, "maxOutputTokens")) or _LONGEST_ANSWER
    answers = max(1, number(request, "n"), number(config, "candidateCount"))
    fetched = _FETCHED_INPUT if reach.adds_input or dig(request, "previous_response_id") else 0
    return size + _PROVIDERS_OWN_PROMPT + fetched, min(answer * answers, 10**9)


class ModelCall:
    """A call that the sandbox wants to make. It may be narrowed before it is sent."""

    def __init__(self, budget: Budget, key: Key, route: Route, target: str, body: bytes) -> None:
        self._budget, self._key, self._provider = budget, key, provider_for(key)
        self._format, self._body = route.format, body
        self._path, _, self._query = target.partition("?")
        self._request, self._reach = model_requests.parse(body), model_requests.ProviderTools()
        try:
            self._reach = model_requests.reach_of(self._request or {})
        except RecursionError:
            self._request = None
        request = self._request or {}
        model = str(route.model_in(self._path) or request.get("model") or "unnamed")
        model = model[:MAX_MODEL_NAME]
        most_input, most_output = _most_tokens(request, len(body), self._reach)
        self.metered = MeteredCall(
            key=key,
            provider=self._provider,
            format=route.format,
            model=model,
            cost=self._cost(route, model, request),
            request_size=len(body),
            most_input=most_input,
            most_output=most_output,
            report=Report(terms=route.format.terms_of(request)),
        )
        self._is_changed = route.format.ask_for_usage(self._path, request)
        self.meter = Meter(self.metered, hides_usage=self._is_changed)

    def _cost(self, route: Route, model: str, request: Json) -> Cost:
        cost = self._provider.cost_of(route, request)
        # A local model costs nothing whatever it makes, and whatever its name suggests.
        is_text = not self._provider.price_table or route.format.makes_only_text(model, request)
        is_plain = is_text and not request.get("background") and _PLAIN_QUERY.fullmatch(self._query)
        return cost if is_plain or cost is Cost.NOTHING else Cost.UNKNOWN

    def objection(self) -> Deny | None:
        if self._request is None:
            return Deny(
                Reason.KEY, "a call to a model must be one JSON object, with no member twice"
            )
        if self._budget.is_limited and self.metered.cost is Cost.UNKNOWN:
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
            self._is_changed |= self._format.keep_search_to_its_index(self._path, tool)
        return None

    def take_body(self) -> bytes:
        """The body to send. The parsed request is dropped, since it takes much memory."""
        body = json.dumps(self._request).encode() if self._is_changed else self._body
        self._body, self._request, self._reach = b"", None, model_requests.ProviderTools()
        return body
