"""Keeps an MCP server's login in the user's keyring, and renews it. The SDK does OAuth itself."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack

import httpx2
from mcp.client.auth import OAuthClientProvider, OAuthFlowError
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)
from pydantic import BaseModel

from sandgate.base import background, locks, logs, storage
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home, digest
from sandgate.config import certificates
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import sources
from sandgate.gateway.transport.link import tls_context

_TIMEOUT = 30
# Any request would do, since only a refusal of it matters.
_PROBE = {"jsonrpc": "2.0", "id": 0, "method": "tools/list"}


class Login(BaseModel):
    """A keyring entry. It also serves as the SDK's `TokenStorage`."""

    format: int = storage.FORMAT
    client: OAuthClientInformationFull | None = None
    tokens: OAuthToken | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info


class Account(httpx2.Auth):
    """The user's login to one URL, in one profile. It signs each request with the current token.

    The entry is named by the URL, so a project that gives the server's name another URL gets no
    token. No `from_keyring` can name the entry either.
    """

    def __init__(self, home: Home, settings: Settings, name: str) -> None:
        self._home, self._settings, self._name = home, settings, name
        self.url = settings.mcp[name].url or ""
        self._entry = f"mcp:{settings.profile}:{digest(self.url, 32)}"
        self.secrets: set[str] = set()  # Each token that has been sent.

    def client(self, auth: httpx2.Auth, timeout: float | None = _TIMEOUT) -> httpx2.AsyncClient:
        trusted = tls_context(tuple(map(str, certificates.extra(self._home, self._settings))))
        return httpx2.AsyncClient(
            auth=auth, verify=trusted, timeout=httpx2.Timeout(_TIMEOUT, read=timeout)
        )

    def _needs_login(self) -> SandgateError:
        return SandgateError(
            f"the MCP server '{self._name}' needs a login",
            f"on the host, run `sandgate login {self._name}`",
        )

    def _read(self) -> tuple[Login, str]:
        """The login, and its access token."""
        with logs.ignoring(ValueError):
            login = Login.model_validate(json.loads(sources.look_up(self._entry) or "{}"))
            if login.tokens and login.format <= storage.FORMAT:
                self.secrets.add(login.tokens.access_token)
                logs.protect(login.tokens.access_token)
                return login, login.tokens.access_token
        raise self._needs_login()

    def save(self, login: Login) -> None:
        sources.store(self._entry, login.model_dump_json(exclude_none=True))

    def forget(self) -> bool:
        """Returns whether there was a login."""
        with self._lock():
            had_login = sources.look_up(self._entry) is not None
            sources.forget(self._entry)
        return had_login

    def _lock(self) -> ExitStack:
        """A refresh token may serve only once, and every sandbox has the same one."""
        held, folder = ExitStack(), self._home.make(self._home.state)
        held.enter_context(
            locks.hold_and_remove(folder / f"mcp-{digest(self._entry, 16)}.lock", locks.Rank.RECORD)
        )
        return held

    async def authorize(
        self,
        login: Login,
        callback_url: str = "http://127.0.0.1/",
        show: Callable[[str], Awaitable[None]] | None = None,
        wait: Callable[[], Awaitable[AuthorizationCodeResult]] | None = None,
    ) -> None:
        """Bring `login` up to date. Without `show` and `wait` for a browser, it can only be renewed."""
        about = {
            "client_name": "Sandgate",
            "redirect_uris": [callback_url],
            "token_endpoint_auth_method": "none",
        }
        provider = OAuthClientProvider(
            self.url, OAuthClientMetadata.model_validate(about), login, show, wait
        )
        headers = {"Accept": "application/json, text/event-stream"}
        async with (
            self.client(provider) as client,
            client.stream("POST", self.url, json=_PROBE, headers=headers),
        ):
            pass

    def _renew(self, refused: str) -> str:
        with self._lock():
            login, token = self._read()
            if token != refused:  # Another sandbox has renewed it.
                return token
            try:
                asyncio.run(self.authorize(login))
            except OAuthFlowError:
                raise self._needs_login() from None
            finally:
                if login.tokens and login.tokens.access_token != token:
                    self.save(login)
            return self._read()[1]

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        """A renewal has a thread of its own, so that no cancelled call can lose the new token."""
        _, token = await background.run(self._read)
        request.headers["Authorization"] = f"Bearer {token}"
        response = yield request
        if response.status_code == httpx2.codes.UNAUTHORIZED:
            renewed = await background.run(lambda: self._renew(token))
            request.headers["Authorization"] = f"Bearer {renewed}"
            yield request
