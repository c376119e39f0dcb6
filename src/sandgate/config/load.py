"""Finds and loads the settings files, and keeps the user's approval of a project's file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import UsageError
from sandgate.base.paths import Home, project_settings
from sandgate.config import added_keys, layers, members, narrowing, trust, variables
from sandgate.config.addresses import Rule, is_own_name
from sandgate.config.devcontainer import file as devcontainer_file
from sandgate.config.document import read_bounded
from sandgate.config.globs import Globs, exactly, is_exception
from sandgate.config.layers import ALLOW, DENY, HIDE, READ_ONLY, START_IN, Key, Layer, Setting
from sandgate.config.loaded import LoadedSettings
from sandgate.config.policy import files as policy_files
from sandgate.config.policy import holding
from sandgate.config.reader import read_layer
from sandgate.config.schema import Settings
from sandgate.config.trust import Trust

_SUFFIXES = (".yaml", ".yml")
_KEYS_THAT_NAME_FILES = (("image", "dockerfile"), ("image", "ca_certs"))
_MAX_REMEMBERED = 50


_WORKSPACE = ("workspace",)


class SettingsFile(Struct, frozen=True):
    path: Path
    content: bytes
    layer: Layer
    # A hash of the file, and of the Dockerfile and certificates that it names for the image.
    fingerprint: str


def watched_files(home: Home, original: Path) -> list[Path]:
    """The files that must be watched in order to notice a change of the settings."""
    files = [*_spellings(home.user_settings), *_spellings(project_settings(original))]
    files += [original / place for place in devcontainer_file.USUAL_PLACES]
    return [*files, home.trust(original), *policy_files.places()]


def _spellings(path: Path) -> list[Path]:
    return [path.with_suffix(suffix) for suffix in _SUFFIXES]


def protect_values(settings: Settings) -> None:
    """Keeps the values of variables out of the logs, since people put passwords in them."""
    logs.protect(*settings.env.values())
    for service in settings.services.values():
        logs.protect(*service.env.values())
    for agent in settings.agents.values():
        logs.protect(*agent.env.values())


def _fingerprint(content: bytes, layer: Layer) -> str:
    image = layers.build(layer).image
    fingerprint = hashlib.sha256(content)
    for named in (image.dockerfile, *image.ca_certs):
        if named and named.is_file():
            fingerprint.update(hashlib.sha256(read_bounded(named)).digest())
    return fingerprint.hexdigest()


def _read(path: Path) -> SettingsFile | None:
    found = [spelling for spelling in _spellings(path) if spelling.exists()]
    if len(found) > 1:
        raise UsageError(f"both {found[0]} and {found[1]} exist", "keep one of them")
    if not found:
        return None
    content = read_bounded(found[0])
    layer = read_layer(found[0], content)
    protect_values(layers.build(layer))
    return SettingsFile(found[0], content, layer, _fingerprint(content, layer))


def project_file(original: Path) -> SettingsFile | None:
    return _read(project_settings(original))


def approved_layer(record: Trust, path: Path) -> Layer:
    return read_layer(path, bytes.fromhex(record.content))


def names_approved_files(record: Trust, project: SettingsFile) -> bool:
    """Whether the Dockerfile and certificates that the project's file names are as approved."""
    return _fingerprint(bytes.fromhex(record.content), project.layer) == record.fingerprint


def is_approved(record: Trust, project: SettingsFile) -> bool:
    """Whether the project's file is as the user approved it, apart from comments and layout."""
    if project.fingerprint == record.fingerprint:
        return True
    approved = approved_layer(record, project.path)
    is_same = layers.values(approved) == layers.values(project.layer)
    return is_same and names_approved_files(record, project)


def _entries(layer: Layer, key: Key) -> list[str]:
    return [str(value) for value in layer[key].value] if key in layer else []


def restrictions(project: SettingsFile | None) -> tuple[list[str], list[str]]:
    """The file's `hide` patterns and `deny` rules as text, without the `!` exceptions."""
    layer = project.layer if project else {}
    hide = [pattern for pattern in _entries(layer, HIDE) if not is_exception(pattern)]
    return hide, _entries(layer, DENY)


def approve(home: Home, original: Path, project: SettingsFile | None) -> None:
    """Trust exactly the content that was shown, or the file's absence."""
    with trust.editing(home, original) as record:
        record.hide, record.deny = restrictions(project)
        record.restricting = []
        record.fingerprint = project.fingerprint if project else None
        record.content = project.content.hex() if project else ""


def lifted_by_approval(record: Trust | None, project: SettingsFile | None) -> list[str]:
    """The restrictions that the project's file once had, and that it no longer has."""
    if not record:
        return []
    hide, deny = restrictions(project)
    lifted = [f"hide: {pattern}" for pattern in record.hide if pattern not in hide]
    return lifted + [f"deny: {rule}" for rule in record.deny if rule not in deny]


def _remember_restrictions(home: Home, original: Path, project: SettingsFile | None) -> Trust:
    """Adds the file's `hide` and `deny` entries to the trust record, and returns the record.

    Even an untrusted file may restrict. An entry then holds until the user approves a version
    without it, so that editing the file cannot lift it.
    """
    record = trust.read(home, original) or Trust()
    hide, deny = restrictions(project)
    if set(hide) <= set(record.hide) and set(deny) <= set(record.deny):
        return record
    with trust.editing(home, original) as record:
        record.hide = list(dict.fromkeys([*record.hide, *hide]))
        record.deny = list(dict.fromkeys([*record.deny, *deny]))
    return record


def _warnings(
    path: Path, record: Trust, project: SettingsFile | None, *, is_as_written: bool
) -> tuple[str, ...]:
    """The warning that a project's file is not trusted, if the user needs one.

    `is_as_written` says that the settings in force are exactly what the file asks for.
    """
    if is_as_written and not record.fingerprint and not lifted_by_approval(record, project):
        return ()
    if project and not record.fingerprint and not record.restricting[:-1]:
        problem = "is not trusted, so only its restrictions apply"
    elif project:
        state = "has changed since you trusted it" if record.fingerprint else "is not trusted"
        problem = f"{state}, so nothing new in it is granted, and its earlier restrictions hold"
    else:
        problem = "has changed or gone, and its earlier restrictions hold"
    return (f"{path} {problem}; review it with `sandgate trust`",)


def _hide_while_untrusted(
    record: Trust, approved: Layer, project: SettingsFile | None
) -> list[str]:
    """The `hide` patterns in force while the project's file is not trusted.

    An approved `!` exception holds as long as the file still has it, since the sandbox already has
    that path.
    """
    now = _entries(project.layer, HIDE) if project else []
    kept = [old for old in _entries(approved, HIDE) if old in now or not is_exception(old)]
    return [*kept, *(pattern for pattern in record.hide if pattern not in kept)]


def _read_only(versions: Iterable[Layer]) -> tuple[Rule | str, ...]:
    lists = (layer[READ_ONLY].value for layer in versions if READ_ONLY in layer)
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _narrowed(user: Layer, approved: Layer, present: Layer, earlier: Iterable[Layer]) -> Layer:
    """The settings in force for a project's file that is not as it was approved.

    `earlier` are the unapproved versions between `approved` and `present`. They can only restrict.
    """
    merged = layers.merge(user, present)
    layer = narrowing.in_force(user, layers.merge(user, approved), merged)
    for version in earlier:
        layer = narrowing.in_force(layer, layer, layers.merge(layer, _without_start_in(version)))
    return layer


def _without_start_in(version: Layer) -> Layer:
    return {key: entry for key, entry in version.items() if key != START_IN}


def _untrusted(
    home: Home, original: Path, project: SettingsFile | None, own: Layer
) -> LoadedSettings:
    record = _remember_restrictions(home, original, project)
    path = project.path if project else project_settings(original)
    approved, present = approved_layer(record, path), project.layer if project else {}
    if project and not names_approved_files(record, project):
        approved = {
            key: entry for key, entry in approved.items() if key not in _KEYS_THAT_NAME_FILES
        }
    added = {key: entry for key, entry in added_keys.as_layer(home).items() if key not in own}
    user = own | added
    earlier = [read_layer(path, bytes.fromhex(each)) for each in record.restricting]
    layer = _narrowed(user, approved, present, earlier)
    read_only = _read_only([approved, present, *earlier])
    before = _narrowed(user, approved, approved, earlier)
    after = _narrowed(user, approved, approved, [*earlier, present])
    restricts_more = layers.build(after) != layers.build(before) or read_only != _read_only(
        [approved, *earlier]
    )
    if project and restricts_more and project.content.hex() not in record.restricting:
        with trust.editing(home, original) as record:
            record.restricting = [*record.restricting, project.content.hex()][-_MAX_REMEMBERED:]

    if all(HIDE in version and not version[HIDE].value for version in (approved, present)):
        layer[HIDE] = present[HIDE]  # Both versions turn the default patterns off.
    kept: Layer = {}
    hide = _hide_while_untrusted(record, approved, project)
    if hide:
        kept[HIDE] = Setting(tuple(hide), f"{path} (not trusted)")
    if record.deny:
        kept[DENY] = Setting(tuple(map(Rule.parse, record.deny)), f"{path} (not trusted)")
    layer = layers.merge({key: each for key, each in layer.items() if each != added.get(key)}, kept)
    settings = layers.build(layer)
    is_as_written = settings == layers.build(layers.merge(own, present))
    warnings = (
        *_warnings(path, record, project, is_as_written=is_as_written),
        *_warnings_about(layer),
    )
    return LoadedSettings(
        settings,
        layer,
        warnings,
        own,
        of_project=frozenset().union(approved, present, *earlier, kept),
        is_untrusted=True,
        untrusted_read_only=read_only,
    )


def _warnings_about(layer: Layer) -> Iterator[str]:
    yield from variables.taken_literally(layer)
    if _WORKSPACE in layer and layer[_WORKSPACE].value == "shared":
        yield (
            "`workspace: shared` has no effect, since edits now go both ways in every workspace;"
            " remove it, and name under `show` any ignored folder that you need in the clone"
        )
    for rule in layer[ALLOW].value if ALLOW in layer else ():
        if is_own_name(rule.host):
            yield f"network.allow: {rule} is ignored, since that is a name of the sandbox itself"


def without_devcontainer(home: Home, original: Path | None) -> LoadedSettings:
    own = _read(home.user_settings)
    layer = user = layers.merge({}, own.layer) if own else {}
    of_project = frozenset[Key]()
    if original:
        project, record = project_file(original), trust.read(home, original)
        if project and record and is_approved(record, project):
            layer, of_project = layers.merge(layer, project.layer), frozenset(project.layer)
        elif project or (record and record.has_settings):
            return _untrusted(home, original, project, layer)
    return LoadedSettings(
        layers.build(layer), layer, tuple(_warnings_about(layer)), user, of_project
    )


def _with_devcontainer(home: Home, original: Path, loaded: LoadedSettings) -> LoadedSettings:
    """Adds the project's devcontainer.json to the settings, if the user has approved it.

    A file that `auto` has found is not even read until it has been trusted once.
    """
    setting = loaded.settings.image.devcontainer
    path = devcontainer_file.locate(original, setting)
    record = trust.read(home, original) if path else None
    approved = record.devcontainer if record else None
    if not path or (setting == "auto" and not approved):
        return loaded
    file = devcontainer_file.load(path, original)
    if file.fingerprint != approved:
        state = "has changed since you trusted it" if approved else "is not trusted"
        warning = f"{path} {state}, so it is not used; review it with `sandgate trust`"
        return structs.replace(
            loaded, warnings=(*loaded.warnings, warning), has_untrusted_devcontainer=True
        )
    found = file.read()
    logs.protect(*found.env.values())
    layer = devcontainer_file.merge_under(loaded.layer, found)
    return structs.replace(loaded, settings=layers.build(layer), layer=layer, devcontainer=found)


def written_hide(home: Home, original: Path) -> Globs:
    """The paths that a settings file or the policy hides in so many words, and not by default."""
    patterns, _ = restrictions(_read(home.user_settings))
    for ceiling in policy_files.read_all():
        patterns += ceiling.values.hide if "hide" in ceiling.written else ()
    return Globs([*patterns, *(trust.read(home, original) or Trust()).hide])


def _with_fixtures(home: Home, original: Path, loaded: LoadedSettings) -> LoadedSettings:
    """Adds an exception to `hide` for each file that the user has said is only a fixture."""
    answers = (trust.read(home, original) or Trust()).secret_files
    fixtures = [path for path, is_allowed in answers.items() if is_allowed]
    if not fixtures or not loaded.settings.hide:
        return loaded
    written = written_hide(home, original)
    exceptions = tuple(f"!{exactly(path)}" for path in sorted(fixtures) if path not in written)
    if not exceptions:
        return loaded
    layer = layers.merge(loaded.layer, {HIDE: Setting(exceptions, "your answer about fixtures")})
    return structs.replace(loaded, settings=layers.build(layer), layer=layer)


def load(home: Home, original: Path | None, held_inside: Iterable[Path] = ()) -> LoadedSettings:
    """The effective settings. A project's files are read from the original only.

    `held_inside` are further repositories that the sandbox has, even if `with` no longer names them.
    """
    ceilings = policy_files.read_all()
    # The policy comes in twice, since it also decides on the dev container and the members.
    loaded = holding.held(
        structs.replace(without_devcontainer(home, original), project=original), ceilings
    )
    if not original:
        return loaded
    loaded = _with_devcontainer(home, original, _with_fixtures(home, original, loaded))
    folders = [*members.resolved(original, loaded.settings.with_), *held_inside]
    found = {folder: without_devcontainer(home, folder) for folder in folders}
    return holding.held(members.applied(loaded, found, ceilings), ceilings)
