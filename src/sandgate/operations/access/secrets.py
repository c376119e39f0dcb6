"""Names, lists and revokes the keys that a sandbox can use but never read."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sandgate.base.errors import SandgateError, UsageError
from sandgate.config.schema import Source
from sandgate.gateway.credentials import keys, sources
from sandgate.operations.access.network import reload
from sandgate.operations.context import Context
from sandgate.workspace import lookup


def add(
    context: Context,
    name: str,
    source: Source | None,
    api: Mapping[str, str],
    ask_value: Callable[[], str],
) -> str:
    """Add a key, or change an existing one. Returns a description of the key's source.

    `api` may give the key's `upstream` and `header`. Without `source`, an existing key keeps its
    source, and a new key goes into the keyring. In the keyring's case, `ask_value` is then called
    for the key's value.
    """
    home, settings = context.home, context.settings().settings
    known = keys.all_keys(home, settings).get(name)
    if api and name in settings.secrets:
        raise UsageError(f"the settings describe '{name}'", "change its upstream or header there")
    if not (known or "upstream" in api or name in keys.BUILT_IN):
        raise UsageError(f"Sandgate does not know where '{name}' goes", "pass --upstream URL")
    effective = source or (known.source if known else Source(from_keyring=name))
    if not source and effective.from_keyring:
        typed = ask_value()
        keys.provider_of(name).check(typed)
        sources.store(effective.from_keyring, typed)
        source = effective
    value = sources.fetch_key(name, effective, home, settings)
    keys.add(home, name, effective if source or api else None, api)
    # Another project's settings may give a key of this name a different source. So its sandboxes
    # get this value only if the user has given a source or typed the value.
    for ws in lookup.every(home):
        applies = source or ws.original == context.project
        reload(context, [ws], {name: value} if applies else {})
    return sources.describe(effective)


def list_all(context: Context) -> list[dict[str, str]]:
    named = keys.all_keys(context.home, context.settings().settings)
    return [sources.summary(key) for key in named.values()]


def _is_named_anywhere(context: Context, name: str, *, settings_only: bool = False) -> bool:
    try:
        originals = {context.project, *(ws.original for ws in lookup.every(context.home))}
        every = (context.settings_of(original).settings for original in originals)
        return any(
            name in keys.all_keys(context.home, settings, settings_only=settings_only)
            for settings in every
        )
    except SandgateError:
        return True  # Settings that cannot be read might name the key.


def revoke(context: Context, name: str) -> None:
    # Revoke before any settings are read, so that broken settings cannot prevent the revocation.
    keys.revoke(context.home, name)
    reload(context, lookup.recorded(context.home))
    if not _is_named_anywhere(context, name):
        keys.add(context.home, name, None, {})
        raise SandgateError(f"there is no key called '{name}'", "see `sandgate secret ls`")


def remove(context: Context, name: str) -> None:
    """Remove a key that `add` has added.

    If any settings still name the key, it stays revoked if it was. Lifting the revocation would put
    the key back into use.
    """
    in_settings = _is_named_anywhere(context, name, settings_only=True)
    source = keys.remove(context.home, name, keep_revocation=in_settings)
    reload(context, lookup.recorded(context.home))
    if in_settings:
        cause = f"the settings name the key '{name}'"
        hint = f"delete secrets.{name} where `sandgate config` shows it, here or in another project"
        if not source:
            raise SandgateError(cause, hint)
        context.reporter.warn(f"{cause} too; {hint}")
    elif not source:
        raise SandgateError(f"there is no key called '{name}'", "see `sandgate secret ls`")
    elif source.from_keyring:
        try:
            sources.forget(source.from_keyring)
        except SandgateError as error:
            context.reporter.warn(f"its value stays in the keyring, since {error.cause}")
