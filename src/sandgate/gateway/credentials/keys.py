"""The keys that the user has named, in the settings or with `secret add`, and their revocation."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager
from typing import Any

from msgspec import structs

from sandgate.base import storage
from sandgate.base.errors import PolicyRefusal, UsageError
from sandgate.base.paths import Home
from sandgate.base.text import variable_name
from sandgate.config.added_keys import AddedKey, Store
from sandgate.config.policy import ceilings
from sandgate.config.schema import Secret, Settings, Source
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers import github
from sandgate.gateway.credentials.providers.anthropic import Anthropic
from sandgate.gateway.credentials.providers.base import ModelProvider, Provider
from sandgate.gateway.credentials.providers.bedrock import Bedrock
from sandgate.gateway.credentials.providers.gemini import GeminiApi
from sandgate.gateway.credentials.providers.local import Local
from sandgate.gateway.credentials.providers.openai import OpenAi
from sandgate.gateway.credentials.providers.openrouter import OpenRouter
from sandgate.gateway.credentials.providers.vertex import Vertex
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original

METERED: dict[str, ModelProvider] = {
    "anthropic": Anthropic(),
    "openai": OpenAi(),
    "gemini": GeminiApi(),
    "bedrock": Bedrock(),
    "vertex": Vertex(),
    "openrouter": OpenRouter(),
    "local": Local(),
}
BUILT_IN: dict[str, Provider] = {**METERED, "github": github.GitHub()}
LOGIN = "login"  # As the `provider`, this stands for the agent's own login.
_CLOUD_SETTINGS = ("region", "aws_profile", "project")


def provider_of(key: Key) -> Provider:
    return BUILT_IN.get(key.built_in) or Provider()


def _built_in_name(name: str, secret: Secret, added: AddedKey | None) -> str:
    """Empty if the user describes the key's API themselves.

    They may do so under the name of a provider that offers several makers' models.
    """
    names_cloud = any(getattr(secret, setting) for setting in _CLOUD_SETTINGS)
    is_older = added and not added.may_be_built_in and not names_cloud
    if name in METERED and not METERED[name].maker and (secret.meter or secret.hosts or is_older):
        return ""
    return name if name in BUILT_IN else ""


def _check(name: str, built_in: str, secret: Secret) -> None:
    if secret.hosts and (built_in or secret.meter):
        raise UsageError(
            f"secrets.{name} cannot have `hosts`, which would get round its limits",
            "remove them, or give that key another name",
        )
    if name != "github" and (secret.api == "read" or secret.repos):
        raise UsageError(
            f"secrets.{name} has `api: read` or `repos`", "only secrets.github takes those"
        )
    if secret.api == "full" and not (built_in in METERED or secret.meter):
        raise UsageError(f"secrets.{name} has `api: full`", "only a model's key takes that")
    if secret.api == "full" and built_in in METERED and METERED[built_in].is_cloud:
        raise UsageError(
            f"secrets.{name} has `api: full`", "remove it: a cloud's key serves only model calls"
        )
    if secret.api == "read" and not (secret.upstream or "https:").startswith("https:"):
        raise UsageError("secrets.github.api needs an https upstream")
    for setting in _CLOUD_SETTINGS:
        takers = [each for each, provider in BUILT_IN.items() if setting in provider.cloud_settings]
        if getattr(secret, setting) and built_in not in takers:
            raise UsageError(
                f"secrets.{name} has `{setting}`", f"that is only for {' and '.join(takers)}"
            )


def _key(name: str, built_in: str, secret: Secret, source: Source, *, revoked: bool) -> Key | None:
    """Builds a key from its settings. Returns None if it has neither an upstream nor hosts."""
    provider = BUILT_IN.get(built_in) or Provider()
    secret = provider.with_defaults(secret)
    upstream = secret.upstream or provider.upstream or ""
    if not upstream and not secret.hosts:
        return None
    _check(name, built_in, secret)
    header = secret.header or provider.header
    usual_prefix = "" if header else "Bearer "
    is_in_keyring = source == Source() and not provider.default_source
    return Key(
        name=name,
        source=Source(from_keyring=name) if is_in_keyring else source,
        upstream=upstream,
        header=header or "Authorization",
        prefix=usual_prefix if secret.prefix is None else secret.prefix,
        env=secret.env or variable_name(name, "API_KEY"),
        url_env=secret.url_env or provider.url_env or variable_name(name, "BASE_URL"),
        push=secret.push,
        revoked=revoked,
        hosts=(github.api_of(upstream)[0],) if secret.api == "read" else secret.hosts,
        refresh=secret.refresh,
        built_in=built_in,
        meter=secret.meter or (built_in if built_in in METERED else None),
        whole_api=secret.api == "full",
        region=secret.region or "",
        aws_profile=secret.aws_profile or "",
        project=secret.project or "",
        reads_api=secret.api == "read",
        repos=secret.repos,
    )


def combined(name: str, settings: Settings, added: AddedKey | None, *, revoked: bool) -> Key | None:
    """The key as the settings and `secret add` describe it together.

    The source that was given to `secret add` wins. For all else, the settings do. Raises
    PolicyRefusal for a key that a policy does not permit.
    """
    secret = settings.secrets.get(name) or Secret()
    source = Source(secret.from_env, secret.from_command, secret.from_keyring)
    if added:
        source = Source(*added.source) if any(added.source) else source
        fields = () if secret.upstream or secret.hosts else ("upstream", "header")
        fields_for_cloud = () if secret.meter or secret.hosts else _CLOUD_SETTINGS
        merged: dict[str, Any] = {
            field: getattr(secret, field) or added.api.get(field)
            for field in (*fields, *fields_for_cloud)
        }
        secret = structs.replace(secret, **merged, **structs.asdict(source))
    for ceiling in settings.ceilings:
        within = ceilings.key_within(ceiling, name, secret)
        is_for_models = secret.meter or _built_in_name(name, secret, added) in METERED
        if not within or (is_for_models and ceiling.values.provider not in (None, name)):
            raise ceilings.refusal(ceiling, f"the key '{name}'")
        secret = within
    return _key(name, _built_in_name(name, secret, added), secret, source, revoked=revoked)


def all_keys(home: Home, settings: Settings, *, settings_only: bool = False) -> dict[str, Key]:
    """Every key that the settings or `secret add` name, and that the policy permits."""
    store = storage.read_or_default(home.keys, Store)
    added = {} if settings_only else store.added
    found = {}
    for name in dict.fromkeys([*settings.secrets, *added]):
        try:
            key = combined(name, settings, added.get(name), revoked=name in store.revoked)
        except PolicyRefusal:
            continue
        if key:
            found[name] = key
        elif name in settings.secrets:  # An added key may be for another project.
            raise UsageError(
                f"secrets.{name} needs `upstream` or `hosts`", "name what the key is for"
            )
    return found


def require_permitted(home: Home, settings: Settings, name: str) -> None:
    """Names the policy as the reason for a key's absence, if it is that."""
    combined(name, settings, recorded(home, name), revoked=False)


def for_sandbox(ws: Workspace, settings: Settings) -> dict[str, Key]:
    """The keys that a sandbox gets. One whose agent is to use its login gets no model's key."""
    named = all_keys(ws.home, settings, settings_only=ws.scratch)
    return {
        name: key for name, key in named.items() if not (key.meter and settings.provider == LOGIN)
    }


def of_workspace(ws: Workspace, settings: Settings) -> dict[str, Key]:
    """As `for_sandbox`, with the repositories that the GitHub key serves."""
    found = for_sandbox(ws, settings)
    key = found.get("github")
    if key:
        own = github.repositories_among(Original.of(ws).config, key.upstream)
        found["github"] = structs.replace(key, own_repos=own)
    return found


def _editing(home: Home) -> AbstractContextManager[Store]:
    home.make(home.state)
    return storage.edit(home.keys, Store)


def recorded(home: Home, name: str) -> AddedKey | None:
    return storage.read_or_default(home.keys, Store).added.get(name)


def add(home: Home, name: str, added: AddedKey | None) -> None:
    """Records a key and lifts its revocation. With no record, does only the latter."""
    with _editing(home) as store:
        store.revoked.pop(name, None)
        if added:
            store.added[name] = added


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
