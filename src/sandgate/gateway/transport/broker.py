"""The broker: adds a real key to a request, and sends the request only to that key's upstream.

The broker follows no redirect. It passes the reply to the client, which has no key. Each request
gets its own upstream connection, because on a shared connection a crafted body could swallow the
next request's headers, and with them the key.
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
from sandgate.gateway.credentials.cache import CachedKeyValue
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.credentials.providers import github
from sandgate.gateway.policy.budget import Budget
from sandgate.gateway.policy.hosts import covers
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.brokered_request import BrokeredRequest
from sandgate.gateway.transport.link import Link, tls_context
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream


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


class Broker:
    def __init__(
        self,
        outbound: Outbound,
        budget: Budget,
        notify: Callable[[str], None],
        repositories: Repositories,
    ) -> None:
        self._repositories = repositories
        self._outbound = outbound
        self._budget = budget
        self._notify = notify
        self.keys: Mapping[str, Key] = {}
        self.sources: Mapping[str, CachedKeyValue] = {}
        # Handlers for Sandgate's own paths, by names that no key can have. A handler gets the rest
        # of the path, and may return the text of the reply.
        self.own: dict[str, Callable[[str], Awaitable[str | None]]] = {}
        # Limits how many large model calls are read at once, since each is held in memory until it
        # has been sent.
        self._large_uploads = asyncio.Semaphore(4)
        self.certificates: tuple[str, ...] = ()

    def update(self, keys: Mapping[str, Key], sources: Mapping[str, CachedKeyValue]) -> None:
        """Replaces the keys, and cuts each open connection whose key was revoked or changed."""
        ended = {name for name, key in self.keys.items() if keys.get(name) != key}
        self.keys, self.sources = keys, sources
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
        reason = f"the key '{key.name}' is revoked"
        if not key.revoked and self.keys.get(key.name) == key:
            try:
                value = await self.sources[key.name].get()
            except SandgateError as error:
                self._notify(f"cannot get the key '{key.name}': {error.summary}")
                reason = "its key is missing"
            else:
                if self.keys.get(key.name) == key:
                    return value
                reason = "the key was revoked or changed"  # That happened during the read.
        self._notify(f"the sandbox asked for '{key.name}', but {reason}")
        advice = f"The user can run: sandgate secret add {key.name}"
        raise self._outbound.refuse(connection, Deny(Reason.KEY, reason), advice)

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
        brokered = BrokeredRequest(
            self._outbound, self._notify, self.secure, key, stream, requests, request, path
        )
        connection, provider = brokered.connection, provider_of(name)
        objection = "" if key.revoked else provider.objection(key, path)
        if objection and provider.only_fetches(path):
            repository = github.repository_at(path)
            if await self._repositories.may_fetch_with(key, repository):
                objection = ""
            elif not key.repos or self._is_reachable_without_key(connection, key):
                brokered.if_private = lambda: self._refuse_private(connection, key, repository)
                await brokered.run("", self._budget, self._large_uploads)
                return
            else:
                raise self._refuse_private(connection, key, repository)
        if objection:
            raise self._refuse(connection, objection)
        value = await self.value_for(key, connection, request.method)
        with self._outbound.preparing(connection):
            await brokered.run(value, self._budget, self._large_uploads)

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
