"""Carries renewed tokens between a project's login and the shared login.

A refresh token works only once, so one project's renewal must reach the other projects. Only tokens
and their expiry times are copied, and only if nothing shows that they belong to a different
account.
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
# An agent is expected to renew a token only within this many seconds of its expiry.
_RENEWED_WITHIN = 30 * 60
_OPENAIS_CLAIMS = "https://api.openai.com/auth"


def _refresh_token(grant: Json) -> object:
    return next((grant[name] for name in _REFRESH_TOKENS if grant.get(name)), None)


def _grants(login: Login, names: str) -> dict[tuple[str, str], Json]:
    """The objects that hold a refresh token and match `names`, by file and name.

    A file's top-level object has the name "".
    """
    return {
        (path, name): value
        for path, fields in login.items()
        if isinstance(fields, dict)
        for name, value in (("", fields), *fields.items())
        if isinstance(value, dict) and _refresh_token(value) and re.fullmatch(names, name)
    }


def _claims(token: object) -> Iterator[tuple[str, object]]:
    """The user and the account that a JSON Web Token claims to be for.

    The signature is not checked here: the provider does that when the token is used.
    """
    with suppress(ValueError, IndexError, AttributeError, RecursionError):
        claims = json.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        yield "user", claims.get("sub")
        yield "account", claims.get(_OPENAIS_CLAIMS, {}).get("chatgpt_account_id")


def _account(login: Login, grant: Json) -> dict[str, object]:
    identifiers = {name: grant.get(name) for name in ("account_id", "accountId")}
    for name in _TOKENS:
        identifiers |= {f"{name} {claim}": value for claim, value in _claims(grant.get(name))}
    for fields in login.values():
        claude_account = fields.get("oauthAccount") if isinstance(fields, dict) else None
        if isinstance(claude_account, dict):
            identifiers |= {
                name: claude_account.get(name) for name in ("accountUuid", "organizationUuid")
            }
    return {name: value for name, value in identifiers.items() if value}


def _renewable(grant: Json) -> Json:
    texts = {name: grant[name] for name in _TOKENS if isinstance(grant.get(name), str)}
    tokens = {name: text for name, text in texts.items() if re.fullmatch(SECRET, text)}
    times = {name: grant[name] for name in _TIMES if isinstance(grant.get(name), int | float)}
    return tokens | times


def renewed(login: Login, by: Login, names: str | None, since: Login | None = None) -> Login:
    """A copy of `login`, with the tokens that have been renewed in the login `by`.

    A token that is also in `since` is not new, and is not taken.
    """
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
                # Codex keeps the time of the last renewal beside its tokens.
                ours["last_refresh"] = theirs.get("last_refresh", ours["last_refresh"])
    return result


def new_logins(shared: Login, own: Login, names: str | None, now: float) -> list[str]:
    """The names of the entries in `own` that seem to be a new login, and not a renewal.

    Such an entry has replaced a shared token that was not yet due for renewal, and that names no
    account to compare with. The user has then logged in on the agent's own screen, perhaps to
    another account.
    """
    if names is None:
        return []
    found, theirs = [], _grants(own, names)
    for place, grant in _grants(shared, names).items():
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
        # The entry "" is a file's top-level object.
        if isinstance(fields, dict) and "" not in entries
    }


def by_project(order: Order, shared: Login, own_entries: list[str]) -> Login:
    """The shared login, updated with the tokens that this project's agent has renewed."""
    own = read(narrowed(order, shared), order.project)
    return renewed(shared, without(own, own_entries), order.renewed_logins)
