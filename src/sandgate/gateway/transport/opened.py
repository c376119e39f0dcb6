"""Serves the connections whose requests the gateway reads, decrypting TLS where necessary.

These go to a guarded host, where only some requests are allowed, or to a host that gets a key.
"""

from __future__ import annotations

import asyncio
import functools
from contextlib import suppress
from typing import TYPE_CHECKING

import h11

from sandgate.base import logs
from sandgate.config.addresses import join_port, parse_host, split_port
from sandgate.gateway.credentials.key import PLACEHOLDER, Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http, tls_hello
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tls_channel import TlsChannel
from sandgate.gateway.transport.tunnel import Channel, Stream

if TYPE_CHECKING:
    from sandgate.gateway.transport.authority import Authority

_TIMEOUT = 120
_LOCALHOST = ("localhost", "127.0.0.1", "::1")


def _names_its_host(connection: Connection, request: h11.Request) -> bool:
    """Whether the request is for the host that the connection was allowed for.

    A client that uses a forward knows the server as localhost, so that name is accepted there.
    """
    with suppress(ValueError):
        named = parse_host(
            split_port(http.value_of(request, b"host").decode() or connection.host)[0]
        )
        is_named = named == connection.host or (connection.via == "forward" and named in _LOCALHOST)
        return is_named and request.target.startswith(b"/")
    return False


class _Exchange:
    """Checks and passes on the requests of one connection. The replies pass unread."""

    def __init__(
        self, opener: Inspector, channel: Channel, connection: Connection, start: bytes
    ) -> None:
        self._outbound, self._keys = opener.outbound, opener.keys
        self._channel = channel
        self._connection = connection
        self._is_secure = isinstance(channel, TlsChannel)
        self._requests = http.RequestReader(channel, start)
        self._has_client_left = False

    async def _head(self, request: h11.Request, key: Key | None) -> bytes:
        """The head to send upstream, with any key added. Raises Refusal if it may not be sent."""
        connection, dropped, extra = self._connection, set(http.REROUTING), b""
        if not _names_its_host(connection, request):
            denial = Deny(Reason.OTHER_SERVER_NAME, "the request is for another host")
            raise self._outbound.refuse(connection, denial, "Connect to that host instead")
        http.require_permitted(self._outbound, connection, request, request.target)
        if key:
            value = await self._keys.value_for(key, connection, request.method)
            extra = provider_of(key).credential(key, value).encode() + b"\r\n"
            dropped |= {*http.CREDENTIALS, key.header.lower().encode()}
        if http.has(request, b"upgrade") and not http.is_websocket(request):
            # After such an upgrade, the gateway could not read the requests that follow.
            dropped |= {b"upgrade", b"http2-settings", b"connection"}
        # End the connection after a request with a body. A crafted body could swallow the next
        # request's head, and with it the key.
        if http.has_body(request):
            extra, dropped = extra + b"Connection: close\r\n", {*dropped, b"connection"}
        usual_port = connection.port == (443 if self._is_secure else 80)
        host = join_port(connection.host, None if usual_port else connection.port).encode()
        host = http.value_of(request, b"host") if connection.via == "forward" else host
        return http.head_for(request, request.target, host, extra, dropped)

    async def _send_requests(
        self, link: Link, request: h11.Request, head: bytes, key: Key | None
    ) -> h11.Request | None:
        """Sends requests upstream until the client ends, or a request has a body.

        If a websocket request comes, it is returned, since it needs a connection of its own.
        """
        # A write fails if the server has answered early and closed. The client should still get
        # that answer.
        with logs.ignoring(OSError):
            while True:
                await self._requests.relay(request, head, link)
                if http.has_body(request):
                    return None
                following = await self._requests.next()
                self._has_client_left = not following
                if not following or http.is_websocket(following):
                    return following
                request, head = following, await self._head(following, key)
        return None

    async def _relay(self, request: h11.Request, key: Key | None) -> h11.Request | None:
        connection, head = self._connection, await self._head(request, key)
        secure = functools.partial(self._keys.secure, connection.host)
        async with self._outbound.open(connection, secure if self._is_secure else None) as link:
            if http.is_websocket(request):
                connection.is_raw = True
                await self._requests.relay(request, head, link)
                await http.relay_upgrade(link, self._channel, self._requests, request)
                return None
            sending = asyncio.create_task(self._send_requests(link, request, head, key))
            receiving = asyncio.create_task(link.copy_to(self._channel))
            try:
                await asyncio.wait((sending, receiving), return_when=asyncio.FIRST_COMPLETED)
                if sending.done() and sending.result():
                    return sending.result()
                if self._has_client_left and self._is_secure:  # TLS has no half-close.
                    return None
                if self._has_client_left:
                    link.write_eof()
                await receiving
            finally:
                sending.cancel()
                receiving.cancel()
                await asyncio.wait((sending, receiving))
        return None

    def _key_for(self, request: h11.Request) -> Key | None:
        """The key to add to the connection's requests. No key is ever sent without TLS.

        A GitHub API request that lacks the placeholder may carry the agent's own login. It gets no
        key if a rule other than the key's allows the host.
        """
        connection = self._connection
        key = self._keys.key_for_host(connection) if self._is_secure else None
        if (
            key
            and key.reads_api
            and PLACEHOLDER.encode() not in http.value_of(request, b"authorization")
        ):
            return None if self._outbound.has_other_rule(connection, key.rule) else key
        return key

    async def serve(self) -> None:
        try:
            request = await self._requests.next(_TIMEOUT)
            key = self._key_for(request) if request else None
            self._connection.key = key.name if key else ""
            if request and key and key.reads_api:
                from sandgate.gateway.transport.github import ApiCall  # GraphQL is slow to load.

                call = ApiCall(self._outbound, self._keys, key, self._connection)
                with self._outbound.preparing(self._connection):
                    await call.serve(self._channel, self._requests, request)
            else:
                while request:
                    request = await self._relay(request, key)
            await self._channel.finish()
        except Refusal as refusal:
            await self._channel.finish(http.error_reply(refusal))


class Inspector:
    def __init__(self, outbound: Outbound, keys: LiveKeys) -> None:
        self.outbound = outbound
        self.keys = keys

    @functools.cached_property
    def authority(self) -> Authority:
        from sandgate.gateway.transport.authority import Authority  # It is slow to load.

        return Authority()

    def prepare(self) -> None:
        _ = self.authority

    def opens(self, connection: Connection) -> bool:
        return self.outbound.is_guarded(connection) or bool(self.keys.key_for_host(connection))

    async def serve(self, stream: Stream, connection: Connection, start: bytes) -> None:
        """Serves a client that already counts as connected. It may speak TLS or plain HTTP."""
        channel: Channel = stream
        async with asyncio.timeout(_TIMEOUT):
            start = start or await stream.read()
            if start[:1] == bytes([tls_hello.HANDSHAKE]):
                channel = TlsChannel(stream, self.authority.context_for(connection.host), start)
                await channel.shake_hands()
                start = b""
        await _Exchange(self, channel, connection, start).serve()
