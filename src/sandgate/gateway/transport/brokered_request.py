"""One request on its way to its key's upstream, and the reply on its way back."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import h11

from sandgate.credentials.key import Key
from sandgate.credentials.keys import METERED, provider_of
from sandgate.gateway.policy import git_push
from sandgate.gateway.policy.budget import Budget
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http, model_calls
from sandgate.gateway.transport.link import Link, together
from sandgate.gateway.transport.model_calls import ModelCall
from sandgate.gateway.transport.outbound import Connection, Outbound
from sandgate.gateway.transport.tunnel import Stream

_PATIENCE = 120


@dataclass
class BrokeredRequest:
    outbound: Outbound
    notify: Callable[[str], None]
    secure: Callable[[str, Link], Awaitable[None]]
    key: Key
    stream: Stream
    requests: http.Requests
    request: h11.Request
    path: str  # Below the upstream.
    connection: Connection = field(init=False)

    def __post_init__(self) -> None:
        key, upstream = self.key, urlsplit(self.key.upstream)
        is_plain = upstream.scheme == "http"
        host, port = upstream.hostname or "", upstream.port or (80 if is_plain else 443)
        self.connection = Connection(
            host, port, "broker", named_by=key.rule, plain_http=is_plain, key=key.name
        )

    def _open(self) -> AbstractAsyncContextManager[Link]:
        secure = functools.partial(self.secure, self.connection.host)
        return self.outbound.open(self.connection, None if self.connection.plain_http else secure)

    @property
    def _upgrades(self) -> bool:
        by_parent = self.connection.parent and self.connection.plain_http
        return http.has(self.request, b"upgrade") and not by_parent

    def _head(self, value: str, extra: bytes = b"", dropped: Collection[bytes] = ()) -> bytes:
        """Once the connection is open. With no `value`, it carries no key."""
        key, upstream = self.key, urlsplit(self.key.upstream)
        parent = self.connection.parent if self.connection.plain_http else None
        target = (key.upstream if parent else upstream.path) + self.path
        extra += provider_of(key.name).credential(key, value).encode() + b"\r\n" if value else b""
        extra += parent.header if parent else b""
        extra += b"Connection: %s\r\n" % (b"Upgrade" if self._upgrades else b"close")
        own = {*http.CREDENTIALS, *http.REROUTING, b"connection", key.header.lower().encode()}
        host = upstream.netloc.encode()
        return http.head_for(self.request, target.encode("latin-1"), host, extra, {*own, *dropped})

    def _note_status(self, code: int) -> None:
        if code == 401:
            self.notify(f"{self.connection.host} rejected the key '{self.key.name}' (401)")

    async def _relay(self, value: str, start: bytes = b"") -> None:
        """`start` has been read of the body already."""

        async def upward(link: Link) -> None:
            head = self._head(value, dropped=[b"expect"] if start else [])
            with suppress(OSError):  # It may have answered early, and that answer matters more.
                await self.requests.relay(self.request, head, link, start)
                if self._upgrades:
                    await link.copy_from(self.stream, self.requests.unread)

        async def downward(link: Link) -> None:
            code = await http.relay_status(link, self.stream)
            self._note_status(int(code) if code.isdigit() else 0)
            await link.copy_to(self.stream)

        async with self._open() as link:
            await together(upward(link), downward(link))

    async def _refuse_as_provider(self, meter: str, denial: Deny) -> None:
        """A 403, since agents try a 429 again."""
        refusal = self.outbound.refuse(self.connection, denial, "Only the user can change that")
        body = json.dumps(METERED[meter].error(str(refusal))).encode()
        await self.stream.write(http.error_reply(refusal, body, b"application/json"))

    async def _call_model(
        self, value: str, budget: Budget, meter: str, large_uploads: asyncio.Semaphore
    ) -> None:
        request, stream = self.request, self.stream
        async with AsyncExitStack() as uploading:
            if model_calls.is_large(request):
                await uploading.enter_async_context(large_uploads)
            async with asyncio.timeout(_PATIENCE):
                call = ModelCall(
                    budget, meter, self.path, await self.requests.body(model_calls.MAX_REQUEST)
                )
            denial = await call.objection()
            if denial:
                await self._refuse_as_provider(meter, denial)
                return
            extra = b"Accept-Encoding: identity\r\nContent-Length: %d\r\n" % call.size
            async with self._open() as link:
                await call.send(link, self._head(value, extra, model_calls.DROPPED))
                await uploading.aclose()
                await call.pass_reply(link, stream, request, self._note_status)

    async def _read_push(self) -> tuple[git_push.Push, bytes]:
        await self.requests.invite_body()
        start, tried_at = bytearray(), 0
        with suppress(ValueError):
            while not http.has(self.request, b"content-encoding"):
                part = await self.requests.body_part()
                start += part
                if part and len(start) < 2 * tried_at:  # Or tiny pieces would take for ever.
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
        while await self.requests.body_part():  # Git reads no reply before it has sent all.
            pass
        report = git_push.rejection(push, str(refusal))
        await self.stream.write(http.whole_reply(report, b"application/x-git-receive-pack-result"))

    async def run(self, value: str, budget: Budget, large_uploads: asyncio.Semaphore) -> None:
        meter, branches, request, path = self.key.meter, self.key.push, self.request, self.path
        if meter and model_calls.is_model_call(meter, request, path):
            await self._call_model(value, budget, meter, large_uploads)
            return
        if not provider_of(self.key.name).only_fetches(path):
            http.require_reading(self.outbound, self.connection, request)
        denial = model_calls.objection_to_other(budget, meter, request, path) if meter else None
        if meter and denial:
            await self._refuse_as_provider(meter, denial)
        elif isinstance(branches, tuple) and path.endswith("/git-receive-pack"):
            await self._push(value, branches)
        else:
            await self._relay(value)
