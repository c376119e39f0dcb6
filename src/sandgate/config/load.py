"""Finds and loads the settings files, and keeps the user's approval of a project's file."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple

from sandgate import records
from sandgate.config import layers
from sandgate.config.addresses import Rule
from sandgate.config.layers import DENY, HIDE, Entry, Layer
from sandgate.config.schema import Settings
from sandgate.errors import UsageError
from sandgate.home import Home, digest

MAX_BYTES = 256 * 1024
_SUFFIXES = (".yaml", ".yml")


class Loaded(NamedTuple):
    settings: Settings
    layer: Layer
    warnings: tuple[str, ...] = ()


class SettingsFile(NamedTuple):
    path: Path
    content: bytes
    layer: Layer
    # Covers the file and the files that it has built into the image.
    fingerprint: str


def watched_files(home: Home, original: Path) -> list[Path]:
    """The files whose change can change the settings."""
    stems = (home.config / "config", original / ".sandgate")
    names = [stem.with_suffix(suffix) for stem in stems for suffix in _SUFFIXES]
    return [*names, _trust_file(home, original)]


def read_bounded(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UsageError(f"{path} is not a file", "correct or remove the setting that names it")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check its permissions") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 1024} KB", "shorten it")
    return content


def _parse(path: Path, content: bytes) -> Layer:
    from sandgate.config.reader import read_layer

    return read_layer(path, content)


def _read(stem: Path) -> SettingsFile | None:
    found = [path for suffix in _SUFFIXES if (path := stem.with_suffix(suffix)).exists()]
    if len(found) > 1:
        raise UsageError(f"both {found[0]} and {found[1]} exist", "keep one of them")
    if not found:
        return None
    content = read_bounded(found[0])
    layer = _parse(found[0], content)
    image = layers.build(layer).image
    fingerprint = hashlib.sha256(content)
    for named in (image.dockerfile, *image.ca_certs):
        if named and named.is_file():
            fingerprint.update(hashlib.sha256(read_bounded(named)).digest())
    return SettingsFile(found[0], content, layer, fingerprint.hexdigest())


def project_file(original: Path) -> SettingsFile | None:
    return _read(original / ".sandgate")


def _trust_file(home: Home, original: Path) -> Path:
    return home.state / "projects" / f"{digest(str(original), 16)}.json"


def narrowing(project: SettingsFile | None) -> dict[str, list[str]]:
    layer = project.layer if project else {}
    return {key[-1]: [*map(str, layer[key].value)] if key in layer else [] for key in (HIDE, DENY)}


def approve(home: Home, original: Path, project: SettingsFile | None) -> None:
    """Trust exactly the content that was shown, or the file's absence."""
    home.folder("projects")
    with records.edit(_trust_file(home, original)) as record:
        record.clear()
        record.update(narrowing(project))
        if project:
            record.update(fingerprint=project.fingerprint, content=project.content.hex())


def carry_trust(home: Home, old: Path, new: Path) -> None:
    """For a project that has moved. Its restrictions must not lapse with its path."""
    if (record := records.read(_trust_file(home, old))) and not has_record(home, new):
        records.write(_trust_file(home, new), record)


def remembered(home: Home, original: Path) -> dict[str, list[str]]:
    """Every `hide` and `deny` entry that the project's file has held since it was last trusted."""
    record = records.read(_trust_file(home, original))
    return {name: record.get(name, []) for name in ("hide", "deny")}


def _untrusted(home: Home, original: Path, project: SettingsFile | None, user: Layer) -> Loaded:
    file, now = _trust_file(home, original), narrowing(project)
    record = records.read(file)
    if any(set(entries) - set(record.get(name, ())) for name, entries in now.items()):
        home.folder("projects")
        with records.edit(file) as record:
            for name, entries in now.items():
                record[name] = list(dict.fromkeys((*record.get(name, ()), *entries)))
    path = project.path if project else original / ".sandgate.yaml"
    user = layers.after_change(user, _parse(path, bytes.fromhex(record.get("content", ""))))
    kept: Layer = {}
    for key, parse in ((HIDE, str), (DENY, Rule.parse)):
        if entries := record.get(key[-1], []):
            kept[key] = Entry(tuple(map(parse, entries)), f"{path} (not trusted)")
    warnings = []
    if project and any(
        key not in (HIDE, DENY) or not entry.value for key, entry in project.layer.items()
    ):
        state = "has changed since you trusted it" if "fingerprint" in record else "is not trusted"
        warnings.append(f"{path} {state}, so it grants nothing; review it with `sandgate trust`")
    elif "fingerprint" in record or any(set(record.get(n, ())) - set(now[n]) for n in now):
        warnings.append(
            f"{path} has changed or gone; its earlier restrictions hold until `sandgate trust`"
        )
    layer = layers.merge(user, kept)
    return Loaded(layers.build(layer), layer, tuple(warnings))


def load(home: Home, original: Path | None) -> Loaded:
    """The effective settings. A project's file is read from the original only."""
    own = _read(home.config / "config")
    layer = layers.merge({}, own.layer) if own else {}
    if original:
        project, record = project_file(original), records.read(_trust_file(home, original))
        if project and project.fingerprint == record.get("fingerprint"):
            layer = layers.merge(layer, project.layer)
        elif project or record:
            return _untrusted(home, original, project, layer)
    return Loaded(layers.build(layer), layer)


def has_record(home: Home, original: Path) -> bool:
    return bool(records.read(_trust_file(home, original)))
