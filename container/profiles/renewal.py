"""A refresh token works once, so one project's renewal must reach the others. Pure.

Only tokens and their times pass, and only where nothing shows that the account is another.
"""

import base64
import copy
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from profiles.fields import SECRET, Login
from profiles.order import Json

_REFRESH_TOKENS = ("refreshToken", "refresh_token", "refresh")
_TOKENS = (*_REFRESH_TOKENS, "accessToken", "access_token", "access", "id_token")
_TIMES = ("expiresAt", "refreshTokenExpiresAt", "expires", "expires_at", "expiry_date")
_OPENAIS_CLAIMS = "https://api.openai.com/auth"


def _refresh_token(grant: Json) -> object:
    return next((grant[name] for name in _REFRESH_TOKENS if grant.get(name)), None)


def _grants(login: Login, names: str) -> dict[tuple[str, str], Json]:
    """The objects that hold a refresh token, by file and name. A file's own has no name."""
    return {
        (path, name): value
        for path, fields in login.items()
        if isinstance(fields, dict)
        for name, value in (("", fields), *fields.items())
        if isinstance(value, dict) and _refresh_token(value) and re.fullmatch(names, name)
    }


def _claims(token: object) -> Iterator[tuple[str, object]]:
    """Whom a JSON Web Token says that it is for. Its signature is the provider's to check."""
    with suppress(ValueError, IndexError, AttributeError, RecursionError):
        claims = json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        yield "user", claims.get("sub")
        yield "account", claims.get(_OPENAIS_CLAIMS, {}).get("chatgpt_account_id")


def _account(login: Login, grant: Json) -> dict[str, object]:
    signs = {name: grant.get(name) for name in ("account_id", "accountId")}
    for name in _TOKENS:
        signs |= {f"{name} {claim}": value for claim, value in _claims(grant.get(name))}
    for fields in login.values():
        claudes = fields.get("oauthAccount") if isinstance(fields, dict) else None
        if isinstance(claudes, dict):
            signs |= {name: claudes.get(name) for name in ("accountUuid", "organizationUuid")}
    return {name: value for name, value in signs.items() if value}


def _renewable(grant: Json) -> Json:
    texts = {name: grant[name] for name in _TOKENS if isinstance(grant.get(name), str)}
    tokens = {name: text for name, text in texts.items() if re.fullmatch(SECRET, text)}
    times = {name: grant[name] for name in _TIMES if isinstance(grant.get(name), int | float)}
    return tokens | times


def renewed(login: Login, by: Login, names: str | None, since: Login | None = None) -> Login:
    """`login`, with the tokens that `by` has renewed. With `since`, only those that are new."""
    result = copy.deepcopy(login)
    if names is None:
        return result
    offered, known = _grants(by, names), _grants(since or {}, names)
    for place, grant in _grants(result, names).items():
        new = offered.get(place, {})
        seen = (None, _refresh_token(grant), _refresh_token(known.get(place, {})))
        if _refresh_token(_renewable(new)) in seen:
            continue
        if _account(login, grant).items() <= _account(by, new).items():
            grant.update(_renewable(new))
            ours, theirs = result[place[0]], by[place[0]]
            if isinstance(ours, dict) and isinstance(theirs, dict) and "last_refresh" in ours:
                ours["last_refresh"] = theirs.get("last_refresh", ours["last_refresh"])  # Codex's.
    return result
