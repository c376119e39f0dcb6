"""Carries model calls to their provider, over links that are kept open between calls.

Sharing a link is safe here, though not for other requests. The gateway has read the whole body and
checked that it is JSON, and it writes the length itself. A link serves again only after a reply of
200 that has ended exactly, so a server that has left a body unread never sees the next key as a part
of it.
"""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from http import HTTPStatus
from urllib.parse import urlsplit

import h11
from msgspec import Struct

from sandgate.base import logs
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.credentials.providers.base import Outgoing, Route
from sandgate.gateway.metering.budget import Budget, CapReached
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.brokered_request import connection_to
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.gateway.transport.model_calls import MAX_REQUEST, ModelCall, provider_for
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

_UPLOAD_TIMEOUT = 120
_MOST_HELD = 4 * MAX_REQUEST  # Bytes of all the calls that are held in memory at once.
_MOST_ATTEMPTS = 4
# A link that breaks within so many seconds, and before any reply, has not delivered its call.
_PROMPT_FAILURE = 0.5
_MAX_REJECTION = 64 * 1024
_DROPPED = {
    *(*http.LENGTHS, *http.CREDENTIALS, *http.REROUTING),
    *(b"host", b"proxy-connection", b"proxy-authorization", b"connection", b"keep-alive", b"te"),
    *(b"trailer", b"upgrade", b"expect", b"accept-encoding", b"content-encoding", b"content-type"),
    b"x-goog-fieldmask",  # It could leave the usage out of the reply.
}


class _Memory:
    """Limits the bytes of the calls that are held at once. Each is known by its stream."""

    def __init__(self) -> None:
        self._held: dict[Stream, int] = {}
        self._freed = asyncio.Event()

    async def reserve(self, stream: Stream, size: int) -> None:
        while sum(self._held.values()) + size > _MOST_HELD:
            self._freed.clear()
            await self._freed.wait()
        self._held[stream] = size

    def shrink(self, stream: Stream, size: int) -> None:
        self._held[stream] = size
        self._freed.set()

    def release(self, stream: Stream) -> None:
        self._held.pop(stream, None)
        self._freed.set()


class _Exchange(Struct, kw_only=True):
    key: Key
    stream: Stream
    request: h11.Request
    outgoing: Outgoing
    connection: Connection
    call: ModelCall | None  # None for a list of models.


def _head(exchange: _Exchange, credential: Credential) -> bytes:
    """Call this only once the link is open, since opening it chooses the parent proxy."""
    key, outgoing, connection = exchange.key, exchange.outgoing, exchange.connection
    parts, parent = urlsplit(outgoing.url), connection.parent if connection.plain_http else None
    target = outgoing.url if parent else parts._replace(scheme="", netloc="").geturl()
    own = [f"{outgoing.method} {target} HTTP/1.1", f"Host: {parts.netloc}"]
    own += ["Accept-Encoding: identity", *provider_of(key).headers(key, credential, outgoing)]
    if exchange.call:
        own += ["Content-Type: application/json", f"Content-Length: {len(outgoing.body)}"]
    lines = [line.encode() for line in own]
    dropped, reserved = {*_DROPPED, key.header.lower().encode()}, provider_for(key).reserved_headers
    for name, value in exchange.request.headers.raw_items():
        plain = name.lower().replace(b"_", b"-")  # Some servers take the two for the same.
        if plain not in dropped and not plain.startswith(reserved):
            lines.append(b"%s: %s" % (name, value))
    return b"\r\n".join([*lines, parent.header + b"\r\n" if parent else b"\r\n"])


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data


async def _start_of(body: AsyncIterator[bytes]) -> bytes:
    start = b""
    async for data in body:
        start += data
        if len(start) > _MAX_REJECTION:
            break
    return start


class ModelLine:
    def __init__(
        self, outbound: Outbound, budget: Budget, notify: Callable[[str], None], keys: LiveKeys
    ) -> None:
        self._outbound = outbound
        self._budget = budget
        self._notify = notify
        self._keys = keys
        self._memory = _Memory()

    def _refusal(self, connection: Connection, denial: Deny) -> Refusal:
        return self._outbound.refuse(connection, denial, "Only the user can change that")

    async def _pass_reply(
        self,
        exchange: _Exchange,
        credential: Credential,
        reply: http.ReplyReader,
        head: h11.Response,
    ) -> bool:
        """Returns False, and passes nothing on, if the reply says that the credential has run out."""
        key, call, status, body = exchange.key, exchange.call, head.status_code, reply.body()
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            rejection = await _start_of(body)
            if error := provider_for(key).expiry_in(key, status, rejection):
                self._keys.reject(key, credential, error)
                return False
            body = _once(rejection)
        if status == HTTPStatus.UNAUTHORIZED:
            self._notify(f"{exchange.connection.host} rejected the key '{key.name}' (401)")
        exchange.outgoing = Outgoing("", "")  # The body will not be sent again.
        self._memory.release(exchange.stream)
        self._keys.note_accepted(key)
        if call and status == HTTPStatus.OK:
            body = call.meter.follow(body, http.value_of(head, b"content-type"))
            body = self._budget.counted(call.metered, body)
        await http.pass_on(exchange.stream, exchange.request, head, body)
        return True

    async def _send(self, exchange: _Exchange, credential: Credential, link: Link) -> bool:
        """Sends the request, and passes its reply on. Returns False if it must be sent again."""
        connection, was_sent, is_charged = exchange.connection, False, False
        reply = http.ReplyReader(link, exchange.request.method)
        # A write fails if the server has answered early and closed. The client should still get
        # that answer.
        with logs.ignoring(OSError):
            await link.write(_head(exchange, credential))
            await link.write(exchange.outgoing.body)
            was_sent = is_charged = True
        sent_at = time.monotonic()
        try:
            head = await reply.head()
            is_charged = head.status_code == HTTPStatus.OK
            is_answered = await self._pass_reply(exchange, credential, reply, head)
        except OSError:
            if link.received or time.monotonic() - sent_at > _PROMPT_FAILURE:
                raise
            is_charged = False
            if connection.is_reused:  # The server closed the idle link as the call went out.
                return False
            raise
        finally:
            if exchange.call:
                exchange.call.metered.is_charged = is_charged
        connection.is_reusable = was_sent and is_charged and reply.has_ended_cleanly
        return is_answered

    async def _attempt(self, exchange: _Exchange) -> bool:
        connection, call = exchange.connection, exchange.call
        secure = functools.partial(self._keys.secure, connection.host)
        prepare = None if connection.plain_http else secure
        with self._outbound.preparing(connection):
            credential = await self._keys.credential_for_call(
                exchange.key, connection, exchange.stream
            )
            async with (
                self._budget.turn(call.metered) if call else nullcontext(),
                self._outbound.open(connection, prepare, idle=self._keys.idle_links) as link,
            ):
                return await self._send(exchange, credential, link)

    async def _read_call(
        self,
        key: Key,
        route: Route,
        target: str,
        stream: Stream,
        requests: http.RequestReader,
        request: h11.Request,
    ) -> ModelCall:
        """Reads the call, and judges it. Raises Refusal."""
        connection = connection_to(key.upstream, key)
        size = min(int(http.value_of(request, b"content-length") or MAX_REQUEST), MAX_REQUEST)
        with self._outbound.preparing(connection):
            await self._memory.reserve(stream, size)
            stream.expect(size)
            async with asyncio.timeout(_UPLOAD_TIMEOUT):
                body = await requests.body(MAX_REQUEST)
            self._memory.shrink(stream, len(body))
            call = ModelCall(self._budget, key, route, target, body)
            denial = call.objection() or await call.judge_addresses(self._outbound)
        if denial:
            raise self._refusal(connection, denial)
        if tier := http.value_of(request, provider_for(key).tier_header):
            call.metered.report.terms["service_tier"] = tier.decode("latin-1").lower()
        return call

    async def _carry(self, exchange: _Exchange) -> None:
        try:
            for _ in range(_MOST_ATTEMPTS):
                if await self._attempt(exchange):
                    return
                self._keys.idle_links.close_all()  # What ended one idle link has likely ended the others.
        except CapReached as reached:
            denial = Deny(Reason.MODEL_LIMIT, str(reached))
            raise self._refusal(exchange.connection, denial) from None
        text = f"{exchange.connection.host} keeps rejecting the key '{exchange.key.name}'"
        self._notify(text)
        raise Refusal(503, text)

    async def serve(
        self,
        key: Key,
        route: Route | None,
        target: str,
        stream: Stream,
        requests: http.RequestReader,
        request: h11.Request,
    ) -> None:
        """Serves a model call or, with no `route`, a request for the list of models."""
        try:
            call = None
            if route:
                call = await self._read_call(key, route, target, stream, requests, request)
            url = provider_for(key).url_for(key, target, call.metered.model if call else "")
            exchange = _Exchange(
                key=key,
                stream=stream,
                request=request,
                outgoing=Outgoing(request.method.decode(), url, call.take_body() if call else b""),
                connection=connection_to(url, key),
                call=call,
            )
            await self._carry(exchange)
        finally:
            self._memory.release(stream)
