"""What the user should notice about a setting, before approving a project's file. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from sandgate.config.globs import is_exception

_RUNS_ON_HOST = "runs on this machine"
_BY_FIELD = {
    "from_command": _RUNS_ON_HOST,
    "host_command": f"{_RUNS_ON_HOST}, where the agent can call its `tools`",
    "host_env": "reads variables of yours",
    "oauth": "the agent can call its `tools` with your login",
    "from_env": "reads a variable of yours",
    "from_keyring": "reads your keyring",
    "writable": "lets the agent change files on this machine",
}
_BY_KEY = {
    "editor": _RUNS_ON_HOST,
    "engine.kubernetes": "sends the project to that cluster and registry, with your logins",
    "provider": "decides who gets the project's code, and whose bill it is",
    "work_dir": "the agent's files go there, on this machine",
    "image.tools": "installs them, and adds their registries to the `packages` preset",
    "env_file": "the agent can read every variable in these files of yours",
    "with": "the agent gets a clone of each of these repositories",
    "copy": "the agent can read these files of yours",
    "show": "copies these files of the agent's to your machine, where no review sees them",
    "containers.enabled": "opens more of the kernel to the agent; see `sandgate inspect`",
    "containers.images": "the agent can read these images, which your logins may pull",
    "network.forward": "opens a port of this machine or its network",
    **dict.fromkeys(
        ("image.apt", "image.npm", "image.base"), "runs at build, with an open network"
    ),
}


def _about_secret(name: str, secret: Mapping[str, Any]) -> Iterator[str]:
    """The cautions for an entry of `secrets`.

    Even an entry with no source matters, since the user may have added a key of that name for all
    their projects.
    """
    places = [secret["upstream"]] if secret.get("upstream") else secret.get("hosts", [])
    if name in ("bedrock", "vertex"):
        yield "calls models with your login to that cloud"
    if secret.get("project"):
        yield f"sends prompts to the project {secret['project']}, whose owner can log them"
    if places:
        yield f"sends your key '{name}' to {', '.join(places)}"
    if secret.get("api") == "full":
        yield "opens the key's whole account, with its files"
    if secret.get("push"):
        yield "lets the agent push with your key"


def about(key: str, value: object) -> str:
    """The caution for a setting, or "" if none. `value` is in the form that a file would have."""
    if key == "hide" and value == []:
        return "hides nothing, not even .env"
    if key == "hide" and isinstance(value, list) and any(map(is_exception, value)):
        return "gives the sandbox the paths that start with `!`"
    if key == "notify" and isinstance(value, list):
        return _RUNS_ON_HOST
    if key.startswith("prices."):
        return "decides what counts against `limits.spend`"
    if key == "clipboard" and value == "write":
        return "the agent can replace what is on your clipboard"
    found: list[str] = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, Mapping):
            found += (caution for field, caution in _BY_FIELD.items() if entry.get(field))
    if key.startswith("secrets.") and isinstance(value, Mapping):
        found += _about_secret(key.removeprefix("secrets."), value)
    return "; ".join(dict.fromkeys(found)) or (_BY_KEY.get(key, "") if value else "")
