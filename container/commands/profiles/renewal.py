"""A refresh token works once, so one project's renewal must reach the others.

Only tokens and their times pass, and only where nothing shows that the account is another.
"""

import base64
import copy
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from profiles.fields import SECRET, Login, narrowed, read
from profiles.order import Json, Order

_REFRESH_TOKENS = ("refreshToken", "refresh_token", "refresh")
_TOKENS = (*_REFRESH_TOKENS, "accessToken", "access_token", "access", "id_token")
_TIMES = ("expiresAt", "refreshTokenExpiresAt", "expires", "expires_at", "expiry_date")
_RENEWED_WITHIN = 30 * 60  # Seconds before a token expires.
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


def made_anew(shared: Login, own: Login, names: str | None, now: float) -> list[str]:
    """The entries of `own` that name no account, and replaced a token with no need for renewal yet.

    The user has logged in on the agent's screen, perhaps to another account.
    """
    found, theirs = [], _grants(own, names or "(?!)")
    for place, grant in _grants(shared, names or "(?!)").items():
        expires = grant.get("expires", grant.get("expiry_date"))
        is_fresh = isinstance(expires, int | float) and expires / 1000 - now > _RENEWED_WITHIN
        is_other = _refresh_token(theirs.get(place, grant)) != _refresh_token(grant)
        if is_fresh and is_other and not _account(shared, grant):
            found.append(place[1])
    return found


def without(login: Login, entries: list[str]) -> Login:
    return {
        path: {name: value for name, value in fields.items() if name not in entries}
        for path, fields in login.items()
        if isinstance(fields, dict) and "" not in entries  # That stands for a file's own.
    }


def by_project(order: Order, shared: Login, own_entries: list[str]) -> Login:
    """The shared login, with what the project's agent has renewed of it."""
    own = read(narrowed(order, shared), order.project)
    return renewed(shared, without(own, own_entries), order.renewed_logins)
