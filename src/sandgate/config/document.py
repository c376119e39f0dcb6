"""A settings file's bytes, turned into YAML nodes that know their lines."""

from __future__ import annotations

import codecs
from pathlib import Path

import yaml

from sandgate.base.errors import UsageError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_NODES = 20_000
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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


def decode(path: Path, content: bytes) -> str:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8 text", "save it as UTF-8") from None


def _check_size(path: Path, text: str) -> None:
    """Refuses YAML that would be slow to load. An alias counts as everything that it expands to."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.AliasEvent):
            looped = any(anchor == event.anchor for anchor, _ in opened)
            total += MAX_NODES if looped else sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += 1
        if len(opened) > MAX_DEPTH or total > MAX_NODES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise UsageError(
                f"{path}:{line}: the settings are too large or too deep",
                f"keep them under {MAX_NODES:,} values and {MAX_DEPTH} levels",
            )


def compose(path: Path, content: bytes) -> yaml.Node | None:
    """Scalars stay as their text, so YAML cannot read `22:22` as a number or `no` as false."""
    text = decode(path, content)
    try:
        _check_size(path, text)
        node: yaml.Node | None = yaml.compose(text, Loader=_Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(
            f"{path}:{line}: this is not valid YAML: {error.problem}",
            "indent with spaces, and put quotes round a value that starts with * or holds `: `",
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise UsageError(
            f"{path}:{line}: the file holds a control character", "save it as plain UTF-8 text"
        ) from None
    return node


def plain_yaml(path: Path, text: str) -> object:
    """The value of another program's YAML file. Raises ValueError if it is malformed."""
    try:
        _check_size(path, text)
        return yaml.load(text, Loader=_Loader)
    except yaml.YAMLError as error:
        raise ValueError(error) from None
