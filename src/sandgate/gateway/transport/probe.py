"""Makes a free call with a key, from the host, to learn whether the key works. It is slow to import."""

from __future__ import annotations

import json
import urllib.error
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.config import certificates
from sandgate.config.schema import Settings
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.credentials.providers.base import ModelProvider
from sandgate.gateway.credentials.providers.formats import dig
from sandgate.gateway.transport.link import tls_context

_TIMEOUT = 10
_MAX_ANSWER = 1024**2


class Answer(Struct, frozen=True):
    host: str
    status: int
    body: bytes

    @property
    def models(self) -> list[str]:
        """The names in an answer that is a list of models."""
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return [str(dig(each, "id")) for each in json.loads(self.body)["data"]]
        return []


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """A redirect would take the key to another address."""


def free_call(key: Key, credential: Credential, home: Home, settings: Settings) -> Answer | None:
    """None if no free call is known for the key. Raises if its server fails."""
    provider = provider_of(key)
    call = provider.free_request(key)
    if not call:
        return None
    lines = (line.split(": ", 1) for line in provider.headers(key, credential, call))
    headers = {"User-Agent": "sandgate", **call.headers, **dict(lines)}
    context = tls_context(tuple(map(str, certificates.extra(home, settings))))
    parts = urlsplit(call.url)
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({} if is_local else None),
        urllib.request.HTTPSHandler(context=context),
        _NoRedirects,
    )
    request = urllib.request.Request(call.url, call.body or None, headers, method=call.method)
    try:
        try:
            reply = opener.open(request, timeout=_TIMEOUT)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            answer = Answer(parts.netloc, reply.status, reply.read(_MAX_ANSWER))
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", None) or type(error).__name__
        hint = "start that server" if is_local else "check your network"
        raise SandgateError(
            f"cannot reach {parts.netloc}: {reason}",
            f"{hint}, or give another with `sandgate secret add {key.name} --upstream URL`",
        ) from None
    if answer.status in (401, 403) and isinstance(provider, ModelProvider):
        expiry = provider.expiry_in(key, answer.status, answer.body)
        if expiry:
            raise expiry
    return answer
