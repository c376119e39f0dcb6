"""`${NAME}` in the settings: where it is filled in, and a warning where it is not. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct, structs

from sandgate.config.layers import Layer

_REFERENCE = re.compile(r"(\$?)\$\{(\w+)(?::-([^{}]*))?\}")
# Text that looks like a reference to a variable. Without braces only a name in capitals counts,
# since a password may hold a dollar sign.
_LOOKS_LIKE_REFERENCE = re.compile(
    r"(?<![\w$])\$[A-Z_][A-Z0-9_]+\b|(?<!\$)\$\{[A-Za-z_]\w*(?::?[-?]|\})"
)
# Settings in which a `$` is expected: a shell reads them, or they are templates or prose.
_NOT_CHECKED = {"setup", "on_start", "instructions", "agents", "ready"}
_SHELLS = {"sh", "bash", "zsh", "fish", "dash"}
# Each of these moves a program's files out of the sandbox's home, where they would not be kept. So
# the value that an image or a dev container gives is not used.
HOME_VARIABLES = {
    *("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME", "QWEN_HOME"),
    *("OPENCODE_CONFIG_DIR", "PI_CODING_AGENT_DIR"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
}


class Filled(Struct, frozen=True):
    text: str
    unknown: list[str]
    from_host: list[str]


def fill(text: str, inside: Mapping[str, str], host: Mapping[str, str]) -> Filled:
    """Fills in each `${NAME}` in a value under `env`, from `inside` or else from `host`.

    `$${NAME}` gives the literal text `${NAME}`. If NAME is in `inside`, though, it gives a dollar
    sign and the value. `${NAME:-TEXT}` gives TEXT if NAME is unset or empty.
    """
    unknown, from_host = [], []

    def value(match: re.Match[str]) -> str:
        escape, name, default = match.groups()
        if default is not None and not escape and not inside.get(name, host.get(name)):
            return default
        if name in inside:
            return escape + inside[name]
        if escape:
            return match[0].removeprefix("$")
        if name in host:
            from_host.append(host[name])
            return host[name]
        unknown.append(name)
        return match[0]

    return Filled(_REFERENCE.sub(value, text), unknown, from_host)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from () if name in _NOT_CHECKED else _texts(item)
    elif isinstance(value, Struct):
        yield from _texts(structs.asdict(value))
    elif isinstance(value, tuple) and not _SHELLS & {Path(str(word)).name for word in value[:1]}:
        for item in value:
            yield from _texts(item)


def taken_literally(layer: Layer) -> Iterator[str]:
    """A warning for each setting that seems to name a variable which nothing will fill in."""
    for key, entry in layer.items():
        for text in () if key[0] in _NOT_CHECKED else _texts(entry.value):
            is_env = key[0] == "env"
            found = _LOOKS_LIKE_REFERENCE.search(_REFERENCE.sub("", text) if is_env else text)
            if found:
                advice = (
                    "only `${NAME}` and `${NAME:-TEXT}` are filled in"
                    if is_env
                    else "write its value, or ~ for your home"
                )
                yield f"{entry.origin}: {'.'.join(key)} has `{found[0]}`, which is taken as text; {advice}"
