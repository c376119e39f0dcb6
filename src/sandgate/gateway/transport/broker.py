"""Adds a real key to a request from the sandbox, and sends it to that key's upstream alone.

Replies pass through as they are, so a redirect goes to the client, which has no key. Each request
gets its own upstream connection: on a shared one, a crafted body could swallow the next head.
"""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import h11

from sandgate.credentials.cache import CredentialSource
from sandgate.credentials.key import Key
from sandgate.credentials.keys import provider_of
from sandgate.errors import SandgateError
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.link import Link, tls_context, together
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

_CREDENTIALS = {b"authorization", b"x-api-key", b"x-goog-api-key"}
_REROUTING = {b"x-forwarded-host", b"forwarded", b"x-http-method-override", b"x-original-url"}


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


def objection(key: Key, method: bytes, path: str) -> str:
    """Why this request may not carry the key, if it may not."""
    if key.revoked:
        return f"the key '{key.name}' is revoked"
    if method.upper() in (b"TRACE", b"TRACK", b"CONNECT"):
        return "that method could echo the key"
    return provider_of(key.name).objection(key, path)


class Broker:
    def __init__(self, outbound: Outbound, notify: Callable[[str], None]) -> None:
        self._outbound = outbound
        self._notify = notify
        self.keys: Mapping[str, Key] = {}
        self.sources: Mapping[str, CredentialSource] = {}
        # Sandgate's own paths, which no key can have. Each gets the rest of the path.
        self.own: dict[str, Callable[[str], Awaitable[None]]] = {}
        self.certificates: tuple[str, ...] = ()

    def update(self, keys: Mapping[str, Key], sources: Mapping[str, CredentialSource]) -> None:
        """A key that is revoked, removed or changed stops at once, in open streams too."""
        ended = {f"secret {name}" for name, key in self.keys.items() if keys.get(name) != key}
        self.keys, self.sources = keys, sources
        for connection in list(self._outbound.live):
            if connection.via == "broker" and connection.named_by in ended:
                denial = Deny(Reason.WITHDRAWN, "the key was revoked or changed")
                self._outbound.cut(connection, denial)

    async def _value_for(
        self, key: Key, connection: Connection, request: h11.Request, path: str
    ) -> str:
        """Raises Refusal unless this request may carry the key."""
        reason = objection(key, request.method, path)
        if reason and not key.revoked:
            raise self._outbound.refuse(connection, Deny(Reason.KEY, reason), "Ask the user")
        if not reason:
            try:
                value = await self.sources[key.name].get()
            except SandgateError as error:
                self._notify(f"cannot get the key '{key.name}': {error.summary}")
                reason = "its key is missing"
            else:
                if self.keys.get(key.name) == key:
                    return value
                reason = "the key was revoked or changed"  # While its source was being read.
        self._notify(f"the sandbox asked for '{key.name}', but {reason}")
        advice = f"The user can run: sandgate secret add {key.name}"
        raise self._outbound.refuse(connection, Deny(Reason.KEY, reason), advice)

    async def _forward(self, stream: Stream, requests: http.Requests, request: h11.Request) -> None:
        name, path = split_target(request.target)
        if name in self.own:
            await self.own[name](path.removeprefix("/"))
            await stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        key = self.keys.get(name)
        if not key:
            raise Refusal(404, f"Sandgate has no key called '{name}'")
        upstream = urlsplit(key.upstream)
        secure, host = upstream.scheme == "https", upstream.hostname or ""
        port = upstream.port or (443 if secure else 80)
        connection = Connection(
            host, port, "broker", named_by=f"secret {name}", plain_http=not secure
        )
        value = await self._value_for(key, connection, request, path)
        credential = provider_of(name).credential(key, value).encode() + b"\r\n"

        async def prepare(link: Link) -> None:
            if secure:
                await link.start_tls(tls_context(self.certificates), host)

        async def upward(link: Link) -> None:
            parent = connection.parent if connection.plain_http else None
            upgrade = http.has(request, b"upgrade") and not parent
            target = (key.upstream if parent else upstream.path) + path
            extra = credential + (parent.header if parent else b"")
            extra += b"Connection: %s\r\n" % (b"Upgrade" if upgrade else b"close")
            dropped = {*_CREDENTIALS, *_REROUTING, b"connection", key.header.lower().encode()}
            head = http.head_for(
                request, target.encode("latin-1"), upstream.netloc.encode(), extra, dropped
            )
            with suppress(OSError):  # It may have answered early, and that answer matters more.
                await requests.relay(request, head, link)
                if upgrade:
                    await link.copy_from(stream, requests.unread)

        async def downward(link: Link) -> None:
            if await http.relay_status(link, stream) == b"401":
                self._notify(f"{host} rejected the key '{name}' (401)")
            await link.copy_to(stream)

        async with self._outbound.open(connection, prepare) as link:
            await together(upward(link), downward(link))

    async def serve(self, stream: Stream) -> None:
        requests = http.Requests(stream)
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
