"""The variables and system files of a sandbox. Pure: nothing comes from the host's own."""

from __future__ import annotations

import json
from collections.abc import Mapping

from msgspec import Struct

from sandgate.agents import registry
from sandgate.agents.base import Agent, Briefing, Contribution, mcp_of
from sandgate.config.addresses import PROXY_PORT
from sandgate.config.schema import Settings
from sandgate.container_paths import HOME
from sandgate.credentials.key import Key
from sandgate.credentials.keys import provider_of
from sandgate.text import fill_in, quoted
from sandgate.workspace.model import Workspace

_SSH_CONFIG = f"""\
Host * !localhost !127.0.0.1 !::1
  ProxyCommand nc -X connect -x 127.0.0.1:{PROXY_PORT} %h %p
  StrictHostKeyChecking accept-new
"""


class Environment(Struct, frozen=True):
    variables: dict[str, str]  # For the user's commands.
    files: dict[str, str]  # By their names in FILES.


def for_image(settings: Settings) -> Contribution:
    briefing = Briefing(mcp_of(settings))
    common = Contribution(image_files={"/etc/ssh/ssh_config.d/sandgate.conf": _SSH_CONFIG})
    parts = [agent.contribute(briefing) for agent in registry.BUILT_IN.values()]
    return Contribution.joined([common, *parts])


def _proxy_variables() -> dict[str, str]:
    url = f"http://127.0.0.1:{PROXY_PORT}"
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    java = [
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"
        for scheme in ("http", "https")
    ]
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": "--disable-warning=UNDICI-EHPA",
        "JAVA_TOOL_OPTIONS": " ".join([*java, "-Dhttp.nonProxyHosts=localhost|127.0.0.1"]),
    }


def _common_variables(
    ws: Workspace, keys: Mapping[str, Key], inherited: Mapping[str, str]
) -> dict[str, str]:
    variables = {
        **inherited,
        **_proxy_variables(),
        "HOME": HOME,
        "SHELL": "/bin/bash",
        "PATH": f"{HOME}/.local/bin:{inherited.get('PATH', '/usr/local/bin:/usr/bin:/bin')}",
        "SANDGATE": ws.name,
        "AGENT_NAME": ws.agent_name,
        "NPM_CONFIG_PREFIX": f"{HOME}/.local",
        "NPM_CONFIG_GLOBALCONFIG": "/usr/local/etc/npmrc",  # It would move with the prefix.
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",  # The system is read-only, so pip installs to the home.
        "UV_LINK_MODE": "copy",
    }
    for name, key in keys.items():
        variables |= provider_of(name).variables(key)
    return variables


def _git_config(identity: Mapping[str, str], keys: Mapping[str, Key]) -> str:
    rows = ["[user]"]
    rows += [f"{name.removeprefix('user.')} = {quoted(text)}" for name, text in identity.items()]
    for name, key in keys.items():
        rows += provider_of(name).git_config(key)
    return "\n".join(rows) + "\n"


def for_sandbox(
    ws: Workspace,
    settings: Settings,
    agent: Agent | None,
    keys: Mapping[str, Key],
    *,
    inherited: Mapping[str, str],
    identity: Mapping[str, str],
    instructions: str,
) -> Environment:
    """`inherited` holds the image's variables and the services'. `identity` is git's."""
    common = _common_variables(ws, keys, inherited)
    name = agent.name if agent else None
    briefing = Briefing(mcp_of(settings), keys, common, ws.inside, instructions, name)
    present = [*registry.BUILT_IN.values(), *([agent] if agent else [])]
    added = Contribution.joined(each.contribute(briefing) for each in present)

    merged = {**common, **(agent.env if agent else {}), **added.variables}
    variables = {name: value for name, value in merged.items() if value is not None}
    variables |= {name: fill_in(value, variables) for name, value in settings.env.items()}
    variables["SANDGATE_PATH"] = variables["PATH"]
    files = {
        "instructions.md": instructions,
        "mcp.json": json.dumps({"mcpServers": briefing.mcp_servers()}),
        "gitconfig": _git_config(identity, keys),
        **added.files,
    }
    return Environment(variables, files)
