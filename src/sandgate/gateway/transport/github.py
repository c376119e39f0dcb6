"""Serves one request from `gh` to GitHub's API with the user's token, if the request only reads."""

from __future__ import annotations

import copy
import functools
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import h11

from sandgate.config.addresses import join_port
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.formats import dig
from sandgate.gateway.credentials.providers.github import api_of, scope_of
from sandgate.gateway.policy import github_api
from sandgate.gateway.policy.github_api import QueryRefused
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.live_keys import LiveKeys
from sandgate.gateway.transport.outbound import Connection, Outbound
from sandgate.gateway.transport.tunnel import Channel

_MAX_QUERY = 256 * 1024
_MAX_NODES = 5
_PASSED_ON = (b"accept", b"user-agent", b"x-github-api-version", b"graphql-features", b"time-zone")
_REPOSITORY_OF = "query RepositoryOf($id: ID!) {node(id: $id) {... on RepositoryNode {repository {nameWithOwner}}}}"


def _with_named_links(head: h11.Response, request: h11.Request) -> h11.Response:
    """Rewrites the reply's paging links to name the repository as OWNER/NAME.

    GitHub names it there by a number, which the gateway could not check in the next request.
    """
    named = re.search(rb"/repos/[\w.-]+/[\w.-]+/", request.target)
    headers = [
        (
            name,
            re.sub(rb"/repositories/\d+/", named[0], value) if named and name == b"link" else value,
        )
        for name, value in head.headers
    ]
    return h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)


class ApiCall:
    def __init__(
        self, outbound: Outbound, keys: LiveKeys, key: Key, connection: Connection
    ) -> None:
        self._outbound = outbound
        self._keys = keys
        self._key = key
        self._connection = connection
        _, self._rest, self._graphql = api_of(key.upstream)

    @asynccontextmanager
    async def _send(
        self,
        connection: Connection,
        method: bytes,
        target: bytes,
        headers: bytes,
        body: bytes = b"",
    ) -> AsyncIterator[http.ReplyReader]:
        host = join_port(connection.host, None if connection.port == 443 else connection.port)
        headers += (
            b"Content-Type: application/json\r\nContent-Length: %d\r\n" % len(body) * bool(body)
        )
        start = b"%s %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n" % (
            method,
            target,
            host.encode(),
        )
        secure = functools.partial(self._keys.secure, connection.host)
        async with self._outbound.open(copy.copy(connection), secure) as link:
            await link.write(start + headers + b"\r\n" + body)
            yield http.ReplyReader(link, method)

    async def _repository_of(self, node: str, headers: bytes) -> str:
        query = json.dumps({"query": _REPOSITORY_OF, "variables": {"id": node}}).encode()
        async with self._send(
            self._connection, b"POST", self._graphql.encode(), headers, query
        ) as reply:
            await reply.head()
            text = b"".join([data async for data in reply.body()])
        with suppress(ValueError):
            name = dig(json.loads(text), "data", "node", "repository", "nameWithOwner")
            if name:
                return str(name)
        raise QueryRefused("that id is not of an issue or a pull request")

    async def _checked_query(self, written: bytes, headers: bytes) -> bytes:
        """Checks a GraphQL request, and encodes it anew so that GitHub reads what was checked."""
        try:
            given = json.loads(written)
        except (ValueError, RecursionError):
            given = None
        query, variables = dig(given, "query"), dig(given, "variables") or {}
        if not isinstance(query, str) or not isinstance(variables, dict):
            raise QueryRefused("the query cannot be read")
        nodes = github_api.check_query(query, variables, scope_of(self._key))
        if len(nodes) > _MAX_NODES:
            raise QueryRefused("the query is too large")
        for node in nodes:
            name = await self._repository_of(node, headers)
            if name.lower() not in scope_of(self._key):
                raise QueryRefused("that id is of another repository")
        checked = {
            "query": query,
            "variables": variables,
            "operationName": dig(given, "operationName"),
        }
        return json.dumps(checked).encode()

    async def _checked_body(
        self, requests: http.RequestReader, request: h11.Request, headers: bytes
    ) -> bytes:
        target = request.target.decode("latin-1")
        if (request.method, target) == (b"POST", self._graphql):
            return await self._checked_query(await requests.body(_MAX_QUERY), headers)
        path = target.partition("?")[0]
        if not path.startswith(self._rest) or http.has_body(request):
            raise QueryRefused("the github key only reads, and only from the API")
        github_api.check_path(request.method, path.removeprefix(self._rest), scope_of(self._key))
        return b""

    async def _pass_on_log(self, channel: Channel, request: h11.Request, location: bytes) -> None:
        """Follows the redirect to a CI log, and passes the log on.

        GitHub keeps logs on storage hosts that anyone can rent, so the sandbox is not allowed
        there.
        """
        url = urlsplit(location.decode("latin-1"))
        key, port = self._key, url.port or 443
        storage = Connection(url.hostname or "", port, "broker", named_by=key.rule, key=key.name)
        target = f"{url.path}?{url.query}".encode("latin-1")
        async with self._send(storage, request.method, target, b"") as reply:
            await http.pass_on(channel, request, await reply.head(), reply.body())

    async def serve(
        self, channel: Channel, requests: http.RequestReader, request: h11.Request
    ) -> None:
        connection = self._connection
        token = await self._keys.value_for(self._key, connection, request.method)
        headers = b"".join(
            b"%s: %s\r\n" % pair for pair in request.headers if pair[0] in _PASSED_ON
        )
        headers += f"Authorization: token {token}\r\n".encode()
        try:
            body = await self._checked_body(requests, request, headers)
        except QueryRefused as objection:
            refusal = self._outbound.refuse(
                connection, Deny(Reason.KEY, str(objection)), "Ask the user"
            )
            message = json.dumps({"message": str(refusal)}).encode()
            await channel.write(http.error_reply(refusal, message, b"application/json"))
            return
        async with self._send(connection, request.method, request.target, headers, body) as reply:
            head = await reply.head()
            location, is_log = http.value_of(head, b"location"), b"/logs?" in request.target + b"?"
            if not (is_log and head.status_code == 302 and location.startswith(b"https://")):
                await http.pass_on(channel, request, _with_named_links(head, request), reply.body())
                return
        await self._pass_on_log(channel, request, location)
