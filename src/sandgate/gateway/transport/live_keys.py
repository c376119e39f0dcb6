"""The keys of a running sandbox: gives their values to the broker, and waits out an expired login."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import Protocol

from sandgate.base.errors import SandgateError
from sandgate.config.addresses import Rule
from sandgate.gateway.credentials.cache import CachedCredential
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.policy.hosts import covers
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.idle_links import IdleLinks
from sandgate.gateway.transport.link import Link, tls_context
from sandgate.gateway.transport.outbound import Connection, Outbound, Refusal
from sandgate.gateway.transport.tunnel import Stream

_LOGIN_POLL_SECONDS = 1


class ExpiryListener(Protocol):
    def __call__(self, error: SandgateError, *, is_news: bool) -> bool:
        """Tells the user that a login has run out. Returns whether an agent can wait for another."""


class LiveKeys:
    def __init__(
        self, outbound: Outbound, notify: Callable[[str], None], on_expired_login: ExpiryListener
    ) -> None:
        self._outbound = outbound
        self._notify = notify
        self._on_expired_login = on_expired_login
        self.keys: Mapping[str, Key] = {}
        self.sources: Mapping[str, CachedCredential] = {}
        self.certificates: tuple[str, ...] = ()
        self.idle_links = IdleLinks()
        self._expired: set[str] = set()  # The keys whose agent has been told to wait for a login.

    def update(self, keys: Mapping[str, Key], sources: Mapping[str, CachedCredential]) -> None:
        """Replaces the keys, and cuts each open connection whose key was revoked or changed."""
        ended = {name for name, key in self.keys.items() if keys.get(name) != key}
        self.keys, self.sources = keys, sources
        if ended:
            self.idle_links.close_all()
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
            denial = Deny(Reason.KEY, "that method could echo the key")
            raise self._outbound.refuse(connection, denial, "Ask the user")
        return (await self._credential(key, connection)).value

    def require_in_force(self, key: Key, connection: Connection) -> None:
        if key.revoked or self.keys.get(key.name) != key:
            raise self._refuse_key(connection, f"the key '{key.name}' is revoked")

    async def _credential(self, key: Key, connection: Connection) -> Credential:
        """Raises Refusal, or SandgateError if the user's login to a cloud has failed."""
        self.require_in_force(key, connection)
        try:
            credential = await self.sources[key.name].get()
        except SandgateError as error:
            if not key.has_source:
                raise
            self._notify(f"cannot get the key '{key.name}': {error.summary}")
            raise self._refuse_key(connection, "its key is missing") from None
        if self.keys.get(key.name) != key:  # That happened during the read.
            raise self._refuse_key(connection, "the key was revoked or changed")
        return credential

    async def credential_for_call(
        self, key: Key, connection: Connection, stream: Stream
    ) -> Credential:
        """The key's value for a model call. If a login has run out, this waits for the next one.

        The first call fails at once instead, with a status that agents retry. So the agent shows
        that something is wrong, and does not seem to think.
        """
        while True:
            try:
                return await self._credential(key, connection)
            except SandgateError as error:
                is_news = key.name not in self._expired
                self._expired.add(key.name)
                can_wait = self._on_expired_login(error, is_news=is_news)
                if is_news or not can_wait or stream.has_peer_ended:
                    text = f"Sandgate: {error.cause}. The user must, on the host, {error.hint}"
                    raise Refusal(503, text) from None
                await asyncio.sleep(_LOGIN_POLL_SECONDS)

    def note_accepted(self, key: Key) -> None:
        self._expired.discard(key.name)

    async def require_value(self, key: Key) -> None:
        """For an agent that is about to start. Raises if the key's value cannot be had."""
        try:
            if not key.revoked:
                await self.sources[key.name].get(is_asked_for=True)
        except SandgateError as error:
            cause = (
                f"cannot get the key '{key.name}': {error.cause}" if key.has_source else error.cause
            )
            raise SandgateError(cause, error.hint) from None

    def reject(self, key: Key, credential: Credential, error: SandgateError) -> None:
        if key.name in self.sources:
            self.sources[key.name].reject(credential, error)

    def _refuse_key(self, connection: Connection, reason: str) -> Refusal:
        self._notify(f"the sandbox asked for '{connection.key}', but {reason}")
        advice = f"The user can run: sandgate secret add {connection.key}"
        return self._outbound.refuse(connection, Deny(Reason.KEY, reason), advice)
