"""Adds a real key to a request from the sandbox, and sends it to that key's upstream alone.

Replies pass through as they are, so a redirect goes to the client, which has no key. Each request
gets its own upstream connection: on a shared one, a crafted body could swallow the next head.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import h11

from sandgate.credentials.keys import Key
from sandgate.gateway.policy.hosts import Verdict
from sandgate.gateway.transport import http
from sandgate.gateway.transport.link import Link, tls_context, together
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

_CREDENTIALS = {b"authorization", b"x-api-key", b"x-goog-api-key"}
_REROUTING = {b"x-forwarded-host", b"forwarded", b"x-http-method-override", b"x-original-url"}
_GIT = re.compile(r"/[\w.-]+/[\w.-]+/(?:info/refs\?service=)?git-(upload|receive)-pack", re.ASCII)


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
    if key.name != "github":
        return ""
    if not (match := _GIT.fullmatch(path)):
        return "the github token serves git's own requests only"
    return "" if match[1] == "upload" or key.push else "secrets.github.push is not set"


def credential(key: Key, value: str) -> bytes:
    if key.name == "github":
        login = base64.b64encode(f"x-access-token:{value}".encode())
        return b"Authorization: Basic %s\r\n" % login
    if key.name == "anthropic" and value.startswith("sk-ant-oat"):  # From `claude setup-token`.
        return f"Authorization: Bearer {value}\r\n".encode()
    return f"{key.header}: {key.prefix}{value}\r\n".encode()


class Broker:
    def __init__(self, outbound: Outbound, notify: Callable[[str], None]) -> None:
        self._outbound, self._notify = outbound, notify
        self.keys: Mapping[str, Key] = {}
        self.values: dict[str, str] = {}
        self.certificates: tuple[str, ...] = ()

    def update(self, keys: Mapping[str, Key]) -> None:
        """A key that is revoked, removed or changed stops at once, in open streams too."""
        ended = {name for name, key in self.keys.items() if keys.get(name) != key}
        for name in ended:
            new = keys.get(name)
            if not new or new.revoked or new.source != self.keys[name].source:
                self.values.pop(name, None)
        self.keys = keys
        for found in list(self._outbound.live):
            if found.via == "broker" and found.named_by.removeprefix("secret ") in ended:
                self._outbound.cut(found, "the key was revoked or changed")

    async def _forward(self, stream: Stream, requests: http.Requests, request: h11.Request) -> None:
        name, path = split_target(request.target)
        if not (key := self.keys.get(name)):
            raise Refusal(404, f"Sandgate has no key called '{name}'")
        upstream = urlsplit(key.upstream)
        secure, host = upstream.scheme == "https", upstream.hostname or ""
        port = upstream.port or (443 if secure else 80)
        found = Connection(host, port, "broker", named_by=f"secret {name}", plain_http=not secure)
        value = self.values.get(name)
        if reason := objection(key, request.method, path) or (
            "" if value else "its key is missing"
        ):
            if key.revoked or not value:
                self._notify(f"the sandbox asked for '{name}', but {reason}")
            advice = "Ask the user" if value else f"The user can run: sandgate secret add {name}"
            raise self._outbound.refuse(found, Verdict(False, reason), advice)
        assert value

        async def prepare(link: Link) -> None:
            if secure:
                await link.start_tls(tls_context(self.certificates), host)

        async def upward(link: Link) -> None:
            parent = found.parent if found.plain_http else None
            upgrade = http.has(request, b"upgrade") and not parent
            target = (key.upstream if parent else upstream.path) + path
            extra = credential(key, value) + (parent.header if parent else b"")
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

        async with self._outbound.open(found, prepare) as link:
            await together(upward(link), downward(link))

    async def serve(self, stream: Stream) -> None:
        requests = http.Requests(stream)
        try:
            if request := await requests.next(120):
                await self._forward(stream, requests, request)
            await stream.finish()
        except Refusal as refusal:
            body = json.dumps(
                {"type": "error", "error": {"type": "sandgate", "message": str(refusal)}}
            )
            await stream.finish(http.error_reply(refusal, body.encode(), b"application/json"))
