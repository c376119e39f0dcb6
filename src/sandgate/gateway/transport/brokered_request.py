"""One request on its way to its key's upstream, and the reply on its way back."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from sandgate.base import logs
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import METERED, provider_of
from sandgate.gateway.policy import git_push
from sandgate.gateway.policy.budget import Budget, CapReached
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http, model_calls
from sandgate.gateway.transport.link import Link, together
from sandgate.gateway.transport.model_calls import ModelCall
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

_TIMEOUT = 120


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
        upstream = urlsplit(key.upstream)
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
        is_git = self.key.name == "github"
        return http.has(self.request, b"upgrade") and not by_parent and not is_git

    def _head(self, value: str, extra: bytes = b"", dropped: Collection[bytes] = ()) -> bytes:
        """The request line and headers to send upstream. They carry no key if `value` is empty.

        Call this only once the connection is open, since opening it chooses the parent proxy.
        """
        key, upstream = self.key, urlsplit(self.key.upstream)
        parent = self.connection.parent if self.connection.plain_http else None
        target = (key.upstream if parent else upstream.path) + self.path
        extra += provider_of(key.name).credential(key, value).encode() + b"\r\n" if value else b""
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

    def _refusal(self, denial: Deny) -> Refusal:
        return self.outbound.refuse(self.connection, denial, "Only the user can change that")

    async def _call_model(
        self, value: str, budget: Budget, large_uploads: asyncio.Semaphore
    ) -> None:
        request = self.request
        async with AsyncExitStack() as uploading:
            if model_calls.is_large(request):
                await uploading.enter_async_context(large_uploads)
            async with asyncio.timeout(_TIMEOUT):
                call = ModelCall(
                    budget, self.key, self.path, await self.requests.body(model_calls.MAX_REQUEST)
                )
            denial = call.objection() or await call.judge_addresses(self.outbound)
            if denial:
                raise self._refusal(denial)
            try:
                async with call.turn(), self._open() as link:
                    await call.send(
                        link, lambda extra: self._head(value, extra, model_calls.DROPPED)
                    )
                    await uploading.aclose()
                    await call.pass_reply(link, self.stream, request, self._note_status)
            except CapReached as reached:
                raise self._refusal(Deny(Reason.MODEL_LIMIT, str(reached))) from None

    async def _use_model_key(
        self, value: str, budget: Budget, meter: str, large_uploads: asyncio.Semaphore
    ) -> None:
        """Serves a request that uses a model's key.

        Every refusal is a 403 in the provider's own error format. Even a reached limit is not a
        429, because agents would retry that.
        """
        self.path = model_calls.without_keys(self.path)
        try:
            if model_calls.is_model_call(meter, self.request, self.path):
                await self._call_model(value, budget, large_uploads)
                return
            denial = model_calls.objection_to_other(budget, self.key, self.request, self.path)
            if denial:
                raise self._refusal(denial)
            self._require_permitted()
            await self._relay(value)
        except Refusal as refusal:
            if refusal.status != HTTPStatus.FORBIDDEN:
                raise
            body = json.dumps(METERED[meter].error(str(refusal))).encode()
            await self.stream.write(http.error_reply(refusal, body, b"application/json"))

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

    async def run(self, value: str, budget: Budget, large_uploads: asyncio.Semaphore) -> None:
        branches, path = self.key.push, self.path
        if self.key.meter:
            await self._use_model_key(value, budget, self.key.meter, large_uploads)
            return
        if not provider_of(self.key.name).only_fetches(path):
            self._require_permitted()
        if isinstance(branches, tuple) and path.endswith("/git-receive-pack"):
            await self._push(value, branches)
        else:
            await self._relay(value)
