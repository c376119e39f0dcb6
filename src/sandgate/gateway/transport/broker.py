"""The broker: adds a real key to a request, and sends the request only to that key's upstream.

The broker follows no redirect. It passes the reply to the client, which has no key.
"""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable
from typing import Protocol
from urllib.parse import unquote

import h11

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.credentials.providers import github
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http, model_calls
from sandgate.gateway.transport.brokered_request import BrokeredRequest, connection_to
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.gateway.transport.model_line import ModelLine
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
        live_keys: LiveKeys,
    ) -> None:
        self.live_keys = live_keys
        self._repositories = repositories
        self._outbound = outbound
        self._budget = budget
        self._notify = notify
        # Handlers for Sandgate's own paths, by names that no key can have. A handler gets the rest
        # of the path, and may return the text of the reply.
        self.own: dict[str, Callable[[str], Awaitable[str | None]]] = {}
        self._models = ModelLine(outbound, budget, notify, live_keys)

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
        key = self.live_keys.keys.get(name)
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
            self.live_keys.require_in_force(key, connection)
            if objection := provider_of(key).objection(key, path):
                raise self._refuse(connection, objection)
            if route or model_calls.lists_models(key, request, path):
                await self._models.serve(key, route, path, stream, requests, request)
                return
            if path.endswith("/props") and not key.whole_api and http.only_reads(request):
                # Qwen Code asks any local address whether it is llama.cpp. That merits no report.
                raise Refusal(404, "this is not llama.cpp's server")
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
            self._outbound,
            self._notify,
            self.live_keys.secure,
            key,
            stream,
            requests,
            request,
            path,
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
        value = await self.live_keys.value_for(key, connection, request.method)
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
