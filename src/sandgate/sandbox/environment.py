"""The variables that a command gets inside. Pure: none comes from the host's own."""

from __future__ import annotations

import re
from collections.abc import Mapping

from sandgate.config.addresses import PROXY_PORT
from sandgate.config.schema import Settings
from sandgate.credentials.keys import PLACEHOLDER, Key
from sandgate.sandbox.agent_files import GEMINI_WITH_KEY
from sandgate.sandbox.agents import HOME, Agent
from sandgate.workspace.model import Workspace

_LOCAL = "localhost,127.0.0.1,::1"


def _proxies() -> dict[str, str]:
    url = f"http://127.0.0.1:{PROXY_PORT}"
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": _LOCAL}
    java = [f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={PROXY_PORT}" for s in ("http", "https")]
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": "--disable-warning=UNDICI-EHPA",
        "JAVA_TOOL_OPTIONS": " ".join([*java, "-Dhttp.nonProxyHosts=localhost|127.0.0.1"]),
    }


def _brokered(keys: Mapping[str, Key], agent: Agent | None) -> dict[str, str]:
    env = {}
    for name, key in keys.items():
        if name == "github":
            continue
        # Claude asks before it uses an API key, but not a token.
        token = name == "anthropic" and agent and agent.name == "claude"
        env["ANTHROPIC_AUTH_TOKEN" if token else key.env] = PLACEHOLDER
        env[key.url_env] = key.base_url + ("/v1" if name == "openai" else "")
    if "gemini" in keys:
        env["GEMINI_CLI_SYSTEM_SETTINGS_PATH"] = GEMINI_WITH_KEY
    return env


def for_commands(
    ws: Workspace,
    settings: Settings,
    agent: Agent | None,
    keys: Mapping[str, Key],
    inherited: Mapping[str, str],
) -> dict[str, str]:
    """`inherited` holds the image's variables and the services'."""
    path = f"{HOME}/.local/bin:{inherited.get('PATH', '/usr/local/bin:/usr/bin:/bin')}"
    env = {
        **inherited,
        **_proxies(),
        "HOME": HOME,
        "SHELL": "/bin/bash",
        "PATH": path,
        "SANDGATE": ws.name,
        "AGENT_NAME": ws.agent_name,
        "NPM_CONFIG_PREFIX": f"{HOME}/.local",
        "NPM_CONFIG_GLOBALCONFIG": "/usr/local/etc/npmrc",  # It would move with the prefix.
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",  # The system is read-only, so pip installs to the home.
        "UV_LINK_MODE": "copy",
        **_brokered(keys, agent),
        **(agent.env if agent else {}),
    }
    # Only variables of the sandbox are filled in. Any other text stays as it is.
    own = {
        name: re.sub(r"\$\{(\w+)\}", lambda found: env.get(found[1], found[0]), value)
        for name, value in settings.env.items()
    }
    return env | own | {"SANDGATE_PATH": own.get("PATH", path)}
