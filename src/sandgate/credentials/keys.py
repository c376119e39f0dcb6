"""The keys that the user has named: where each comes from, where it may go, and revocation."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sandgate import records
from sandgate.config.addresses import BROKER_PORT
from sandgate.config.schema import Secret, Settings, Source
from sandgate.errors import UsageError
from sandgate.home import Home

PLACEHOLDER = "sandgate-placeholder"
BUILT_IN = {
    "anthropic": Secret(upstream="https://api.anthropic.com", header="x-api-key"),
    "openai": Secret(upstream="https://api.openai.com"),
    "gemini": Secret(
        upstream="https://generativelanguage.googleapis.com",
        header="x-goog-api-key",
        url_env="GOOGLE_GEMINI_BASE_URL",
    ),
    "github": Secret(upstream="https://github.com"),
}


class Key(NamedTuple):
    """Everything about a key but its value."""

    name: str
    source: Source
    upstream: str
    header: str
    prefix: str
    env: str
    url_env: str
    push: bool
    revoked: bool

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{BROKER_PORT}/{self.name}"


def usual_variable(name: str, suffix: str = "API_KEY") -> str:
    return f"{name.upper().replace('-', '_').replace('.', '_')}_{suffix}"


def store_file(home: Home) -> Path:
    return home.state / "secrets.json"


def named(home: Home, settings: Settings, *, settings_only: bool = False) -> dict[str, Key]:
    """From the settings and from `secret add`, whose source wins."""
    record = records.read(store_file(home))
    added: Mapping[str, records.Json] = {} if settings_only else record.get("added", {})
    found = {}
    for name in dict.fromkeys((*settings.secrets, *added)):
        usual, extra = BUILT_IN.get(name, Secret()), added.get(name, {})
        secret = settings.secrets.get(name) or Secret(**extra.get("api", {}))
        if not (upstream := secret.upstream or usual.upstream):
            if name not in settings.secrets:
                continue  # Another project's settings describe it.
            raise UsageError(f"secrets.{name} needs `upstream`", "name the URL that the key is for")
        env, command, entry = extra.get("source") or secret[:3]
        header = secret.header or usual.header
        found[name] = Key(
            name,
            Source(env, tuple(command), entry or (None if env or command else name)),
            upstream,
            header or "Authorization",
            secret.prefix if secret.prefix is not None else "" if header else "Bearer ",
            secret.env or usual_variable(name),
            secret.url_env or usual.url_env or usual_variable(name, "BASE_URL"),
            secret.push,
            name in record.get("revoked", {}),
        )
    return found


def add(home: Home, name: str, source: Source | None, api: Mapping[str, str]) -> None:
    """Without a source, this only lifts a revocation."""
    home.folder()
    with records.edit(store_file(home)) as record:
        record.setdefault("revoked", {}).pop(name, None)
        if source:
            earlier = record.setdefault("added", {}).get(name, {})
            record["added"][name] = {"source": source, "api": {**earlier.get("api", {}), **api}}


def revoke(home: Home, name: str) -> None:
    home.folder()
    with records.edit(store_file(home)) as record:
        record.setdefault("revoked", {})[name] = time.time()
