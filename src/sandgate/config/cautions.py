"""What the user should notice about a setting, before approving a project's file. Pure."""

from __future__ import annotations

from collections.abc import Mapping

from sandgate.config.globs import is_exception

_RUNS_HERE = "runs on this machine"
_BY_FIELD = {
    "from_command": _RUNS_HERE,
    "from_env": "reads a variable of yours",
    "from_keyring": "reads your keyring",
    "writable": "lets the agent change files on this machine",
}
_BY_KEY = {
    "editor": _RUNS_HERE,
    "engine.kubernetes": "sends the project to that cluster and registry, with your logins",
    "work_dir": "the agent's files go there, on this machine",
    "image.tools": "installs them, and adds their registries to the `packages` preset",
    "env_file": "the agent can read every variable in these files of yours",
    "copy": "the agent can read these files of yours",
    "containers.enabled": "opens more of the kernel to the agent; see `sandgate inspect`",
    "containers.images": "the agent can read these images, which your logins may pull",
    "network.forward": "opens a port of this machine or its network",
    **dict.fromkeys(
        ("image.apt", "image.npm", "image.base"), "runs at build, with an open network"
    ),
}


def about(key: str, value: object) -> str:
    """`value` is as it would be written. Returns nothing for most settings."""
    if key == "hide" and value == []:
        return "hides nothing, not even .env"
    if key == "hide" and isinstance(value, list) and any(map(is_exception, value)):
        return "gives the sandbox the paths that start with `!`"
    if key == "notify" and isinstance(value, list):
        return _RUNS_HERE
    for entry in value if isinstance(value, list) else [value]:
        for field, caution in _BY_FIELD.items():
            if isinstance(entry, Mapping) and entry.get(field):
                return caution
    return _BY_KEY.get(key, "") if value else ""
