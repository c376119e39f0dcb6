"""A request that is no model call, on its way to its key's upstream, and the reply on its way back.

Its body is passed on unread, so it gets an upstream connection of its own. On a shared one, a
crafted body could swallow the next request's headers, and with them the key.
"""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, suppress
from urllib.parse import urlsplit

import h11

from sandgate.base import logs
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.policy import git_push
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.link import Link, together
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream


def connection_to(url: str, key: Key) -> Connection:
    parts = urlsplit(url)
    is_plain = parts.scheme == "http"
    host, port = parts.hostname or "", parts.port or (80 if is_plain else 443)
    return Connection(host, port, "broker", named_by=key.rule, plain_http=is_plain, key=key.name)


class BrokeredRequest:
    def __init__(
        self,
        outbound: Outbound,
        notify: Callable[[str], None],
        secure: Callable[[str, Link], Awaitable[None]],
        key: Key,
        stream: Stream,
        requests: http.RequestReader,
        request: h11.Request,
        path: str,
        if_private: Callable[[], Refusal] | None = None,
    ) -> None:
        """`path` is relative to the key's upstream.

        `if_private` is set for a git fetch that is sent with no key. It makes the refusal that the
        client gets if the repository turns out to be private.
        """
        self.outbound, self.notify, self.secure = outbound, notify, secure
        self.stream, self.requests, self.request = stream, requests, request
        self.key, self.path, self.if_private = key, path, if_private
        self.connection = connection_to(key.upstream, key)

    def _open(self) -> AbstractAsyncContextManager[Link]:
        secure = functools.partial(self.secure, self.connection.host)
        return self.outbound.open(self.connection, None if self.connection.plain_http else secure)

    @property
    def _upgrades(self) -> bool:
        by_parent = self.connection.parent and self.connection.plain_http
        is_git = self.key.name == "github"
        return http.has(self.request, b"upgrade") and not by_parent and not is_git

    def _head(self, value: str, dropped: Collection[bytes] = ()) -> bytes:
        """The request line and headers to send upstream. They carry no key if `value` is empty.

        Call this only once the connection is open, since opening it chooses the parent proxy.
        """
        key, upstream = self.key, urlsplit(self.key.upstream)
        parent = self.connection.parent if self.connection.plain_http else None
        target = (key.upstream if parent else upstream.path) + self.path
        extra = provider_of(key).credential(key, value).encode() + b"\r\n" if value else b""
        extra += parent.header if parent else b""
        extra += b"Connection: %s\r\n" % (b"Upgrade" if self._upgrades else b"close")
        replaced = {*http.CREDENTIALS, *http.REROUTING, b"connection", key.header.lower().encode()}
        replaced |= set() if self._upgrades else {b"upgrade"}
        host = upstream.netloc.encode()
        return http.head_for(
            self.request, target.encode("latin-1"), host, extra, {*replaced, *dropped}
        )

    def _note_status(self, code: int) -> None:
        if code == 401:
            self.notify(f"{self.connection.host} rejected the key '{self.key.name}' (401)")

    async def _relay(self, value: str, start: bytes = b"") -> None:
        """Passes the request and its reply on. `start` is the part of the body already read."""

        async def send_request(link: Link) -> None:
            head = self._head(value, dropped=[b"expect"] if start else [])
            # A write fails if the server has answered early and closed. The client should still get
            # that answer.
            with logs.ignoring(OSError):
                await self.requests.relay(self.request, head, link, start)

        async def return_reply(link: Link) -> None:
            code, line = await http.status_line(link)
            if self.if_private and code in (401, 404):
                await self.stream.write(http.error_reply(self.if_private()))
                return
            if value:
                self._note_status(code)
            await http.relay_reply(link, self.stream, code, line)

        async with self._open() as link:
            if self._upgrades:
                self.connection.is_raw = True
                await send_request(link)
                self._note_status(
                    await http.relay_upgrade(link, self.stream, self.requests, self.request)
                )
            else:
                await together(send_request(link), return_reply(link))

    def _require_permitted(self) -> None:
        path = urlsplit(self.key.upstream).path + self.path
        http.require_permitted(self.outbound, self.connection, self.request, path.encode("latin-1"))

    async def _read_push(self) -> tuple[git_push.PushCommands, bytes]:
        await self.requests.invite_body()
        start, tried_at = bytearray(), 0
        with suppress(ValueError):
            while not http.has(self.request, b"content-encoding"):
                part = await self.requests.body_part()
                start += part
                # Parse again only once the data has doubled, or tiny pieces would take quadratic
                # time.
                if part and len(start) < 2 * tried_at:
                    continue
                push, tried_at = git_push.parse(bytes(start)), len(start)
                if push:
                    return push, bytes(start)
                if not part:
                    break
        denial = Deny(Reason.KEY, "this push cannot be read")
        raise self.outbound.refuse(self.connection, denial, "Push without signing")

    async def _push(self, value: str, patterns: tuple[str, ...]) -> None:
        push, start = await self._read_push()
        if all(git_push.is_allowed(ref, patterns) for ref in push.refs):
            await self._relay(value, start)
            return
        denial = Deny(Reason.KEY, f"secrets.github.push allows only {', '.join(patterns)}")
        refusal = self.outbound.refuse(self.connection, denial, "Push to such a branch")
        # Git reads no reply until it has sent the whole body.
        while await self.requests.body_part():
            pass
        report = git_push.rejection(push, str(refusal))
        await self.stream.write(http.whole_reply(report, b"application/x-git-receive-pack-result"))

    async def run(self, value: str) -> None:
        branches, path = self.key.push, self.path
        if not provider_of(self.key).only_fetches(path):
            self._require_permitted()
        if isinstance(branches, tuple) and path.endswith("/git-receive-pack"):
            await self._push(value, branches)
        else:
            await self._relay(value)
