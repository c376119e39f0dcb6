"""Checks one settings file against the schema, and names the line of whatever is wrong."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from sandgate.base.errors import UsageError
from sandgate.base.text import nearest, printable
from sandgate.config import document, schema
from sandgate.config.layers import Key, Layer, Setting, build, leaves
from sandgate.config.shapes import fields_of, shape_of

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# For these settings an empty list differs from the default. A key with no value could mean either,
# so it is an error.
_EMPTY_MATTERS = (("hide",), ("network", "presets"), ("image", "tools"))


def read_layer(path: Path, content: bytes) -> Layer:
    node = document.compose(path, content)
    return {} if node is None else dict(_Reader(path).section(node, schema.Settings, ()))


def read_policy(path: Path, content: bytes) -> schema.Ceiling:
    node, reader = document.compose(path, content), _Reader(path, is_policy=True)
    layer = {} if node is None else dict(reader.section(node, schema.Settings, ()))
    return schema.Ceiling(path, build(layer), reader.written)


def _is_null(node: Node) -> bool:
    return node.tag.endswith(":null")


class _Reader:
    def __init__(self, path: Path, *, is_policy: bool = False) -> None:
        self.path = path
        self.is_policy = is_policy  # In a policy, every empty list differs from an absent one.
        self.written: dict[str, str] = {}

    def place(self, node: Node) -> str:
        return f"{self.path}:{node.start_mark.line + 1}"

    def wrong(self, node: Node, key: Key, cause: str, hint: str) -> UsageError:
        name = printable(".".join(key)) or "the file"
        return UsageError(f"{self.place(node)}: {name} {cause}", hint)

    def pairs(self, node: Node, key: Key) -> dict[str, tuple[Node, Node]]:
        if _is_null(node):
            return {}
        if not isinstance(node, MappingNode):
            raise self.wrong(node, key, "must hold `key: value` pairs", "see docs/settings.md")
        pairs: dict[str, tuple[Node, Node]] = {}
        for name_node, value in node.value:
            name = self.text(name_node, key).strip()
            if name in pairs:
                first = pairs[name][0].start_mark.line + 1
                cause = f"appears twice (first on line {first})"
                raise self.wrong(name_node, (*key, name), cause, "keep one, or join them")
            pairs[name] = name_node, value
        return pairs

    def members(self, node: Node, record: Any, key: Key) -> Iterator[tuple[Key, Node, Any]]:
        fields = fields_of(record)
        for name, (name_node, value) in self.pairs(node, key).items():
            inner = (*key, name)
            if name not in fields:
                raise self.wrong(name_node, inner, "is not a setting", _nearest(name, [*fields]))
            if not _is_null(value):
                self.written[".".join(inner)] = self.place(name_node)
                yield inner, value, fields[name].type
            elif self.is_policy:
                hint = "write [] or {} to permit none, or remove it to permit all"
                raise self.wrong(name_node, inner, "has no value", hint)
            elif inner in _EMPTY_MATTERS:
                raise self.wrong(
                    name_node, inner, "has no value", "write [] for none, or remove it"
                )

    def section(self, node: Node, record: Any, key: Key) -> Iterator[tuple[Key, Setting]]:
        for inner, value, annotation in self.members(node, record, key):
            shape = shape_of(annotation)
            if shape.kind == "record" and shape.detail in schema.SECTIONS:
                yield from self.section(value, shape.detail, inner)
            elif shape.kind == "map":
                places = self.pairs(value, inner)
                for name, item in self.value(value, annotation, inner).items():
                    yield (*inner, name), Setting(item, self.place(places[name][0]))
            else:
                yield inner, Setting(self.value(value, annotation, inner), self.place(value))

    def text(self, node: Node, key: Key) -> str:
        if not isinstance(node, ScalarNode):
            hint = "put quotes round text that holds `: ` or starts with [ or {"
            raise self.wrong(node, key, "must be a single value", hint)
        if not node.tag.startswith("tag:yaml.org") or "\0" in node.value:
            raise self.wrong(node, key, "holds a YAML tag or a NUL", "write it as quoted text")
        return str(node.value)

    def value(self, node: Node, annotation: Any, key: Key) -> Any:
        shape = shape_of(annotation)
        match shape.kind:
            case "record":
                return self.record(node, shape.detail, key)
            case "map":
                names, values = shape.detail
                return {
                    self.value(name_node, names, key): self.value(item, values, (*key, name))
                    for name, (name_node, item) in self.pairs(node, key).items()
                }
            case "list":
                items = node.value if isinstance(node, SequenceNode) else [node]
                return tuple(self.value(item, shape.detail, key) for item in items)
            case "flag or list" | "flag or command":
                word = node.value.strip().lower() if isinstance(node, ScalarNode) else ""
                if (shape.kind, word) == ("flag or command", "auto"):
                    return True
                return _FLAGS[word] if word in _FLAGS else self.value(node, shape.detail, key)
            case "command" if isinstance(node, SequenceNode):
                return tuple(self.text(item, key) for item in node.value)
        text = self.text(node, key)
        try:
            return self.scalar(text, shape.kind, shape.detail)
        except ValueError as error:
            cause = f"cannot be '{printable(text[:80])}'"
            raise self.wrong(node, key, cause, str(error)) from None

    def scalar(self, text: str, kind: str, detail: Any) -> Any:
        word = text.strip().lower()
        match kind:
            case "command":
                return tuple(shlex.split(text))
            case "path" if word:
                return Path(os.path.normpath(self.path.parent / os.path.expanduser(text.strip())))
            case "path":
                raise ValueError("write a path")
            case "flag" if word in _FLAGS:
                return _FLAGS[word]
            case "choice" if word in detail:
                return word
            case "flag" | "choice":
                raise ValueError(f"write one of: {', '.join(detail or ('true', 'false'))}")
        return detail.parse(text)

    def record(self, node: Node, record: Any, key: Key) -> Any:
        values = {
            inner[-1]: self.value(value, annotation, inner)
            for inner, value, annotation in self.members(node, record, key)
        }
        for name, field in fields_of(record).items():
            if field.required and values.get(name) in (None, "", ()):
                raise self.wrong(node, key, f"needs `{name}`", field.description)
        choices = [name for name in record.__struct_fields__ if name.startswith("from_")]
        if record is schema.McpServer:
            choices = ["command", "url", "host_command"]
        chosen = sum(bool(values.get(name)) for name in choices)
        if chosen > 1 or (choices and not chosen and record is not schema.Secret):
            raise self.wrong(node, key, "needs exactly one source", f"give one of {choices}")
        made = record(**values)
        if isinstance(made, schema.McpServer | schema.CustomAgent) and (problem := made.problem()):
            raise self.wrong(node, key, *problem)
        return made


def _nearest(name: str, siblings: list[str]) -> str:
    elsewhere = {key[-1]: ".".join(key) for key, _, _ in leaves()}
    if name in elsewhere:
        return f"did you mean {elsewhere[name]}? Check the indentation"
    wanted = name.lower().replace("-", "_")
    close = nearest(wanted, siblings)
    if close:
        return f"did you mean `{close}`?"
    close = nearest(wanted, elsewhere, likeness=0.75)
    if close:
        return f"did you mean {elsewhere[close]}?"
    return f"the settings here are: {', '.join(siblings)}"
