"""Names, lists and revokes the keys that a sandbox can use but never read."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import structs

from sandgate.base import audit
from sandgate.base.errors import SandgateError, UsageError
from sandgate.config.added_keys import AddedKey
from sandgate.config.schema import Source
from sandgate.gateway.credentials import keys, sources
from sandgate.gateway.credentials.key import Key
from sandgate.operations.access.network import reload
from sandgate.operations.context import Context
from sandgate.workspace import lookup

_OF_THE_API = ("upstream", "header")


def _describe(
    context: Context, name: str, source: Source | None, api: Mapping[str, str]
) -> tuple[AddedKey, Key]:
    """The key's new record, with what its provider finds on this machine, and the key itself."""
    settings = context.settings().settings
    record = keys.recorded(context.home, name) or AddedKey((None, (), None), may_be_built_in=True)
    record.source = structs.astuple(source) if source else record.source
    earlier_region = record.api.pop("region", None) if "aws_profile" in api else None
    record.api |= api

    def combined() -> Key:
        key = keys.combined(name, settings, record, revoked=False)
        if not key:
            raise UsageError(f"Sandgate does not know where '{name}' goes", "pass --upstream URL")
        return key

    key = combined()
    found = keys.provider_of(key).discover(key)
    if earlier_region and not found.get("region"):  # The new profile names none.
        found["region"] = earlier_region
    for field, value in found.items():
        # What one project's settings say is not recorded for all projects.
        if value and not getattr(settings.secrets.get(name), field, None):
            record.api[field] = value
    return record, combined()


def add(
    context: Context,
    name: str,
    source: Source | None,
    api: Mapping[str, str],
    ask_value: Callable[[], str],
) -> str:
    """Add a key, or change an existing one. Returns a description of the key's source.

    `api` may give further settings of the key, such as `upstream`. Without `source`, an existing
    key keeps its source, and a new one has its provider's default or goes into the keyring. In the
    keyring's case, `ask_value` is then called for the key's value.
    """
    home, settings = context.home, context.settings().settings
    in_settings = settings.secrets.get(name)
    if in_settings and (fixed := [f for f in api if f in _OF_THE_API or getattr(in_settings, f)]):
        raise UsageError(f"the settings describe '{name}'", f"change its {fixed[0]} there")
    record, key = _describe(context, name, source, api)
    provider = keys.provider_of(key)
    if not source and key.source.from_keyring:
        typed = ask_value()
        provider.check(typed)
        sources.store(key.source.from_keyring, typed)
        source = key.source
        record.source = structs.astuple(source)
    value = sources.read_key(key, home, settings).value
    keys.add(home, name, record if source or api or not in_settings else None)
    audit.record(home, "key", None, None, action="add", name=name)
    # Another project's settings may give a key of this name a different source. So its sandboxes
    # get this value only if the user has given a source or typed the value.
    is_portable = key.has_source or provider.is_in_variables(key)
    for ws in lookup.every(home):
        applies = source or ws.original == context.project
        reload(context, [ws], {name: value if is_portable else ""} if applies else {})
    return sources.source_of(key)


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
        keys.add(context.home, name, None)
        raise SandgateError(f"there is no key called '{name}'", "see `sandgate secret ls`")
    audit.record(context.home, "key", None, None, action="revoke", name=name)


def remove(context: Context, name: str) -> None:
    """Remove a key that `add` has added.

    If any settings still name the key, it stays revoked if it was. Lifting the revocation would put
    the key back into use.
    """
    in_settings = _is_named_anywhere(context, name, settings_only=True)
    source = keys.remove(context.home, name, keep_revocation=in_settings)
    if source:
        audit.record(context.home, "key", None, None, action="remove", name=name)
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
