"""The keys that the user has named, in the settings or with `secret add`, and their revocation."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager

from msgspec import structs

from sandgate.base import storage
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.base.text import variable_name
from sandgate.config.added_keys import AddedKey, Store
from sandgate.config.schema import Secret, Settings, Source
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers import github
from sandgate.gateway.credentials.providers.anthropic import Anthropic
from sandgate.gateway.credentials.providers.base import ModelProvider, Provider
from sandgate.gateway.credentials.providers.gemini import GeminiApi
from sandgate.gateway.credentials.providers.openai import OpenAi
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

METERED: dict[str, ModelProvider] = {
    "anthropic": Anthropic(),
    "openai": OpenAi(),
    "gemini": GeminiApi(),
}
BUILT_IN: dict[str, Provider] = {**METERED, "github": github.GitHub()}


def provider_of(name: str) -> Provider:
    return BUILT_IN.get(name) or Provider()


def _check(name: str, secret: Secret) -> None:
    if secret.hosts and (name in BUILT_IN or secret.meter):
        raise UsageError(
            f"secrets.{name} cannot have `hosts`, which would get round its limits",
            "remove them, or give that key another name",
        )
    if name != "github" and (secret.api == "read" or secret.repos):
        raise UsageError(
            f"secrets.{name} has `api: read` or `repos`", "only secrets.github takes those"
        )
    if secret.api == "full" and not (name in METERED or secret.meter):
        raise UsageError(f"secrets.{name} has `api: full`", "only a model's key takes that")
    if secret.api == "read" and not (secret.upstream or "https:").startswith("https:"):
        raise UsageError("secrets.github.api needs an https upstream")


def _key(name: str, secret: Secret, source: Source, *, revoked: bool) -> Key | None:
    """Builds a key from its settings. Returns None if it has neither an upstream nor hosts."""
    provider = provider_of(name)
    upstream = secret.upstream or provider.upstream or ""
    if not upstream and not secret.hosts:
        return None
    _check(name, secret)
    header = secret.header or provider.header
    usual_prefix = "" if header else "Bearer "
    return Key(
        name=name,
        source=source if source != Source() else Source(from_keyring=name),
        upstream=upstream,
        header=header or "Authorization",
        prefix=usual_prefix if secret.prefix is None else secret.prefix,
        env=secret.env or variable_name(name, "API_KEY"),
        url_env=secret.url_env or provider.url_env or variable_name(name, "BASE_URL"),
        push=secret.push,
        revoked=revoked,
        hosts=(github.api_of(upstream)[0],) if secret.api == "read" else secret.hosts,
        refresh=secret.refresh,
        meter=secret.meter or (name if name in METERED else None),
        whole_api=secret.api == "full",
        reads_api=secret.api == "read",
        repos=secret.repos,
    )


def all_keys(home: Home, settings: Settings, *, settings_only: bool = False) -> dict[str, Key]:
    """Every key that the settings or `secret add` name.

    Where both name a key, the source that was given to `secret add` wins.
    """
    store = storage.read_or_default(home.keys, Store)
    added = {} if settings_only else store.added
    found = {}
    for name in dict.fromkeys([*settings.secrets, *added]):
        secret = settings.secrets.get(name) or Secret()
        if name in added and not secret.upstream and not secret.hosts:
            api = added[name].api
            secret = structs.replace(
                secret, upstream=api.get("upstream"), header=secret.header or api.get("header")
            )
        source = Source(secret.from_env, secret.from_command, secret.from_keyring)
        if name in added:
            source = Source(*added[name].source)
        key = _key(name, secret, source, revoked=name in store.revoked)
        if key:
            found[name] = key
        elif name in settings.secrets:  # An added key may be for another project.
            raise UsageError(
                f"secrets.{name} needs `upstream` or `hosts`", "name what the key is for"
            )
    return found


def of_workspace(ws: Workspace, settings: Settings) -> dict[str, Key]:
    found = all_keys(ws.home, settings, settings_only=ws.scratch)
    key = found.get("github")
    if key:
        own = github.repositories_among(Original.of(ws).config, key.upstream)
        found["github"] = structs.replace(key, own_repos=own)
    return found


def _editing(home: Home) -> AbstractContextManager[Store]:
    home.make(home.state)
    return storage.edit(home.keys, Store)


def add(home: Home, name: str, source: Source | None, api: Mapping[str, str]) -> None:
    """Records a key's source and lifts its revocation. With no source, does only the latter."""
    with _editing(home) as store:
        store.revoked.pop(name, None)
        if source:
            earlier = store.added[name].api if name in store.added else {}
            store.added[name] = AddedKey(structs.astuple(source), {**earlier, **api})


def revoke(home: Home, name: str) -> None:
    with _editing(home) as store:
        store.revoked[name] = time.time()


def remove(home: Home, name: str, *, keep_revocation: bool) -> Source | None:
    """Forgets an added key. Returns the source that `secret add` recorded for it, if any."""
    with _editing(home) as store:
        added = store.added.pop(name, None)
        if not keep_revocation:
            store.revoked.pop(name, None)
    return Source(*added.source) if added else None
