"""The broker: adds a real key to a request, and sends the request only to that key's upstream.

The broker follows no redirect. It passes the reply to the client, which has no key.
"""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol
from urllib.parse import unquote

import h11

from sandgate.base.errors import SandgateError
from sandgate.config.addresses import Rule
from sandgate.gateway.credentials.cache import CachedCredential
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.credentials.providers import github
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.policy.hosts import covers
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http, model_calls
from sandgate.gateway.transport.brokered_request import BrokeredRequest, connection_to
from sandgate.gateway.transport.link import Link, tls_context
from sandgate.gateway.transport.model_line import ModelLine
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

_LOGIN_POLL_SECONDS = 1
_PRICES_DELAY = 0.2


def split_target(target: bytes) -> tuple[str, str]:
    """The key's name, and the path below its upstream."""
    match = re.fullmatch(r"/([\w.-]+)([/?].*)?", target.decode("latin-1"), re.ASCII)
    if not match:
        raise Refusal(400, "Sandgate's broker takes paths of the form /NAME/...")
    path = "/" + (match[2] or "").removeprefix("/")
    plain = unquote(unquote(path.partition("?")[0]))
    if plain.startswith("//") or ".." in re.split(r"[/\\;]", plain):
        raise Refusal(400, "Sandgate's broker refuses a path that leaves its upstream")
    return match[1], path


class Repositories(Protocol):
    """Decides on the GitHub repositories that are neither the project's own nor under `repos`.

    Each `name` is OWNER/NAME.
    """

    async def may_fetch_with(self, key: Key, name: str) -> bool: ...

    def ask_for(self, key: Key, name: str) -> str:
        """Lists an access request for the repository. Returns advice for the agent."""


class ExpiryListener(Protocol):
    def __call__(self, error: SandgateError, *, is_news: bool) -> bool:
        """Tells the user that a login has run out. Returns whether an agent can wait for another."""


class Broker:
    def __init__(
        self,
        outbound: Outbound,
        budget: Budget,
        notify: Callable[[str], None],
        repositories: Repositories,
        on_expired_login: ExpiryListener,
    ) -> None:
        self._on_expired_login = on_expired_login
        self._repositories = repositories
        self._outbound = outbound
        self._budget = budget
        self._notify = notify
        self.keys: Mapping[str, Key] = {}
        self.sources: Mapping[str, CachedCredential] = {}
        # Handlers for Sandgate's own paths, by names that no key can have. A handler gets the rest
        # of the path, and may return the text of the reply.
        self.own: dict[str, Callable[[str], Awaitable[str | None]]] = {}
        self._models = ModelLine(outbound, budget, notify, self)
        self._expired: set[str] = set()  # The keys whose agent has been told to wait for a login.
        self.certificates: tuple[str, ...] = ()

    def update(self, keys: Mapping[str, Key], sources: Mapping[str, CachedCredential]) -> None:
        """Replaces the keys, and cuts each open connection whose key was revoked or changed."""
        ended = {name for name, key in self.keys.items() if keys.get(name) != key}
        self.keys, self.sources = keys, sources
        if ended:
            self._models.idle.close_all()
        for connection in list(self._outbound.live):
            if connection.key in ended:
                denial = Deny(Reason.WITHDRAWN, "the key was revoked or changed")
                self._outbound.cut(connection, denial)

    def key_for_host(self, connection: Connection) -> Key | None:
        for key in self.keys.values():
            rules = (Rule(rule.host, rule.port or 443) for rule in key.hosts)
            if not key.revoked and any(covers(r, connection.host, connection.port) for r in rules):
                return key
        return None

    async def secure(self, host: str, link: Link) -> None:
        await link.start_tls(tls_context(self.certificates), host)

    async def value_for(self, key: Key, connection: Connection, method: bytes) -> str:
        """The key's value. Raises Refusal if it is unavailable, or unsafe with this method."""
        if method.upper() in (b"TRACE", b"TRACK", b"CONNECT"):
            raise self._refuse(connection, "that method could echo the key")
        return (await self._credential(key, connection)).value

    async def _credential(self, key: Key, connection: Connection) -> Credential:
        """Raises Refusal, or SandgateError if the user's login to a cloud has failed."""
        if key.revoked or self.keys.get(key.name) != key:
            raise self._refuse_key(connection, f"the key '{key.name}' is revoked")
        try:
            credential = await self.sources[key.name].get()
        except SandgateError as error:
            if not key.has_source:
                raise
            self._notify(f"cannot get the key '{key.name}': {error.summary}")
            raise self._refuse_key(connection, "its key is missing") from None
        if self.keys.get(key.name) != key:  # That happened during the read.
            raise self._refuse_key(connection, "the key was revoked or changed")
        return credential

    async def credential_for_call(
        self, key: Key, connection: Connection, stream: Stream
    ) -> Credential:
        """The key's value for a model call. If a login has run out, this waits for the next one.

        The first call fails at once instead, with a status that agents retry. The agent's screen
        then shows what to do.
        """
        while True:
            try:
                return await self._credential(key, connection)
            except SandgateError as error:
                is_news = key.name not in self._expired
                self._expired.add(key.name)
                can_wait = self._on_expired_login(error, is_news=is_news)
                if is_news or not can_wait or stream.has_peer_ended:
                    text = f"Sandgate: {error.cause}. The user must, on the host, {error.hint}"
                    raise Refusal(503, text) from None
                await asyncio.sleep(_LOGIN_POLL_SECONDS)

    def note_accepted(self, key: Key) -> None:
        self._expired.discard(key.name)

    async def prepare_for_calls(self, key: Key) -> None:
        """Gets ready for an agent that will use the key. Raises if its value cannot be had."""
        # The delay keeps the import from slowing the agent's launch.
        asyncio.get_running_loop().call_later(_PRICES_DELAY, self._budget.load_prices)
        try:
            if not key.revoked:
                await self.sources[key.name].get(is_asked_for=True)
        except SandgateError as error:
            cause = (
                f"cannot get the key '{key.name}': {error.cause}" if key.has_source else error.cause
            )
            raise SandgateError(cause, error.hint) from None

    def reject(self, key: Key, credential: Credential, error: SandgateError) -> None:
        if key.name in self.sources:
            self.sources[key.name].reject(credential, error)

    def _refuse_key(self, connection: Connection, reason: str) -> Refusal:
        self._notify(f"the sandbox asked for '{connection.key}', but {reason}")
        advice = f"The user can run: sandgate secret add {connection.key}"
        return self._outbound.refuse(connection, Deny(Reason.KEY, reason), advice)

    def _refuse(self, connection: Connection, reason: str) -> Refusal:
        return self._outbound.refuse(connection, Deny(Reason.KEY, reason), "Ask the user")

    async def _forward(
        self, stream: Stream, requests: http.RequestReader, request: h11.Request
    ) -> None:
        name, path = split_target(request.target)
        if name in self.own:
            answer = await self.own[name](path.removeprefix("/")) or ""
            await stream.write(http.whole_reply(answer.encode(), b"text/plain"))
            return
        key = self.keys.get(name)
        if not key or not key.upstream:
            raise Refusal(404, f"Sandgate has no key called '{name}' with an upstream")
        if key.meter:
            await self._use_model_key(key, stream, requests, request, path)
        else:
            await self._relay(key, stream, requests, request, path)

    async def _use_model_key(
        self,
        key: Key,
        stream: Stream,
        requests: http.RequestReader,
        request: h11.Request,
        path: str,
    ) -> None:
        """A refusal is in the format's own shape. Even for a limit it is a 403, not a 429.

        Agents would retry the latter.
        """
        path, connection = model_calls.without_keys(path), connection_to(key.upstream, key)
        route = model_calls.route_of(key, request, path)
        try:
            if key.revoked:
                raise self._refuse_key(connection, f"the key '{key.name}' is revoked")
            if objection := provider_of(key).objection(key, path):
                raise self._refuse(connection, objection)
            if route or model_calls.lists_models(key, request, path):
                await self._models.serve(key, route, path, stream, requests, request)
                return
            if denial := model_calls.objection_to_other(self._budget, key, request):
                raise self._outbound.refuse(connection, denial, "Only the user can change that")
            if not http.only_reads(request):
                self._budget.note_uncounted()
            await self._relay(key, stream, requests, request, path)
        except Refusal as refusal:
            shape = (route or model_calls.provider_for(key).routes[0]).format
            body = json.dumps(shape.error(refusal.status, str(refusal))).encode()
            await stream.write(http.error_reply(refusal, body, b"application/json"))

    async def _relay(
        self,
        key: Key,
        stream: Stream,
        requests: http.RequestReader,
        request: h11.Request,
        path: str,
    ) -> None:
        brokered = BrokeredRequest(
            self._outbound, self._notify, self.secure, key, stream, requests, request, path
        )
        connection, provider = brokered.connection, provider_of(key)
        objection = "" if key.revoked else provider.objection(key, path)
        if objection and provider.only_fetches(path):
            repository = github.repository_at(path)
            if await self._repositories.may_fetch_with(key, repository):
                objection = ""
            elif not key.repos or self._is_reachable_without_key(connection, key):
                brokered.if_private = lambda: self._refuse_private(connection, key, repository)
                await brokered.run("")
                return
            else:
                raise self._refuse_private(connection, key, repository)
        if objection:
            raise self._refuse(connection, objection)
        value = await self.value_for(key, connection, request.method)
        with self._outbound.preparing(connection):
            await brokered.run(value)

    def _refuse_private(self, connection: Connection, key: Key, name: str) -> Refusal:
        denial = Deny(Reason.KEY, f"secrets.github.repos does not name {name}")
        return self._outbound.refuse(connection, denial, self._repositories.ask_for(key, name))

    def _is_reachable_without_key(self, connection: Connection, key: Key) -> bool:
        """Whether the sandbox could make the same request through the proxy, with no key."""
        connection.named_by = ""
        outbound = self._outbound
        return outbound.has_other_rule(connection, key.rule) and not outbound.read_only_rule(
            connection
        )

    async def serve(self, stream: Stream) -> None:
        requests = http.RequestReader(stream)
        try:
            request = await requests.next(120)
            if request:
                await self._forward(stream, requests, request)
            await stream.finish()
        except Refusal as refusal:
            body = json.dumps(
                {"type": "error", "error": {"type": "sandgate", "message": str(refusal)}}
            )
            await stream.finish(http.error_reply(refusal, body.encode(), b"application/json"))
