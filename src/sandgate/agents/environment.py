"""The environment variables and system files of a sandbox.

Of the host's variables, only those that the user's settings name enter the sandbox.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct, structs

from sandgate.agents import models, registry
from sandgate.agents.base import Agent, Briefing, Contribution, mcp_servers_for
from sandgate.base import logs
from sandgate.base.container_paths import FILES, HOME, PROGRAMS
from sandgate.base.text import list_briefly
from sandgate.config import env_files
from sandgate.config.addresses import HOSTNAME, NAME_SERVER, PROXY_PORT, PROXY_URL, RESOLVER_OPTIONS
from sandgate.config.loaded import LoadedSettings
from sandgate.config.variables import HOME_VARIABLES, fill
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.git import config_file
from sandgate.workspace.model import Workspace
from sandgate.workspace.preferences import Preferences

_SSH_CONFIG = f"""\
Host * !localhost !127.0.0.1 !::1
  ProxyCommand sh {PROGRAMS}/connect.sh {PROXY_PORT} %h %p
  StrictHostKeyChecking accept-new
"""
_APT_CONFIG = f"""\
APT::Sandbox::User "root";
Acquire::Languages "none";
DPkg::Pre-Install-Pkgs {{ "{PROGRAMS}/system/before_upgrade.sh"; }};
"""
_RESOLVER_CONFIG = f"""\
nameserver {NAME_SERVER}
options {" ".join(f"{name}:{value}" for name, value in RESOLVER_OPTIONS.items())}
"""


class Environment(Struct, frozen=True):
    variables: dict[str, str]  # For the user's commands.
    files: dict[str, str]  # By their names in FILES.
    warnings: list[str]


def _managed_settings() -> Contribution:
    return Contribution.joined(agent.contribute(Briefing()) for agent in registry.BUILT_IN.values())


def managed_folders() -> list[str]:
    """The names of the folders in /etc that hold agents' managed settings."""
    added = _managed_settings()
    paths = [path for path in (*added.image_files, *added.image_links) if path.startswith("/etc/")]
    return sorted({path.split("/")[2] for path in paths})


def for_image() -> Contribution:
    files = {
        "/etc/ssh/ssh_config.d/sandgate.conf": _SSH_CONFIG,
        "/etc/apt/apt.conf.d/sandgate": _APT_CONFIG,
        "/etc/resolv.conf": _RESOLVER_CONFIG,
    }
    return Contribution.joined([Contribution(image_files=files), _managed_settings()])


def _proxy_variables(services: Collection[str]) -> dict[str, str]:
    local = ["localhost", "127.0.0.1", "0.0.0.0", HOSTNAME, *services]
    usual = {
        "http_proxy": PROXY_URL,
        "https_proxy": PROXY_URL,
        "no_proxy": ",".join([*local, ".localhost", "::1"]),
    }
    java = [
        f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"
        for scheme in ("http", "https")
    ]
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": f"--require={PROGRAMS}/quiet_proxy.js",
        "JAVA_TOOL_OPTIONS": " ".join(
            [*java, f"-Dhttp.nonProxyHosts={'|'.join(local)}|*.localhost"]
        ),
    }


def _common_variables(
    ws: Workspace, keys: Mapping[str, Key], inherited: Mapping[str, str], tools: Sequence[str]
) -> dict[str, str]:
    image_path = inherited.get("PATH", "/usr/local/bin:/usr/bin:/bin")
    variables = {
        **inherited,
        "HOME": HOME,
        "SHELL": "/bin/bash",
        "EDITOR": inherited.get("EDITOR", "nano"),
        "PATH": ":".join([f"{HOME}/.local/bin", *tools, image_path]),
        "SANDGATE": ws.name,
        "SANDGATE_WORKSPACE": ws.inside,
        "AGENT_NAME": ws.agent_name,
        "NPM_CONFIG_PREFIX": f"{HOME}/.local",
        # Without this, npm would look for its global settings under the new prefix.
        "NPM_CONFIG_GLOBALCONFIG": "/usr/local/etc/npmrc",
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",  # pip then installs to the home.
        "UV_LINK_MODE": "copy",
    }
    for key in keys.values():
        variables |= provider_of(key).variables(key)
    return variables


def _git_config(ws: Workspace, preferences: Preferences, keys: Mapping[str, Key]) -> str:
    rows = [config_file.text(preferences.git | {"core.excludesfile": f"{FILES}/gitignore"})]
    trees = (each.inside for each in ws.repositories())
    for git_dir in (f"{tree}/{end}" for tree in trees for end in (".git", ".git/worktrees/")):
        rows.append(config_file.text({f"includeIf.gitdir:{git_dir}.path": f"{FILES}/git-origin"}))
    for key in keys.values():
        rows += provider_of(key).git_config(key)
    return "\n".join(rows) + "\n"


def _overridden_warnings(
    from_files: Mapping[str, str], variables: Mapping[str, str], env_setting: Collection[str]
) -> list[str]:
    """Warns of variables from `env_file` that Sandgate has replaced with values of its own.

    An example is a real API key in the file, which gives way to the broker's placeholder. PATH does
    not count, since Sandgate only adds to it. Nor do the names in `env_setting`.
    """
    lost = [name for name, value in from_files.items() if variables.get(name) != value]
    lost = [name for name in lost if name != "PATH" and name not in env_setting]
    return (
        [f"Sandgate sets {list_briefly(lost)} itself, so `env_file` does not; `env` can"]
        if lost
        else []
    )


def _add_env_setting(
    loaded: LoadedSettings, variables: dict[str, str], host: Mapping[str, str]
) -> list[str]:
    """Adds the variables of the `env` setting to `variables`, and returns warnings.

    A value may refer to the variables in `host` only if it comes from the user's own settings file,
    and not from a project's.
    """
    set_by_sandgate, warnings = dict(variables), []
    for name, text in loaded.settings.env.items():
        is_own = loaded.is_own(("env", name))
        filled = fill(text, variables | set_by_sandgate, host if is_own else {})
        variables[name] = filled.text
        logs.protect(*filled.from_host)
        for unknown in filled.unknown:
            reason = (
                "it is not set" if is_own else "only your own settings file may read your variables"
            )
            warnings.append(f"env.{name} keeps the text `${{{unknown}}}`, since {reason}")
    return warnings


def for_sandbox(
    ws: Workspace,
    loaded: LoadedSettings,
    agent: Agent | None,
    keys: Mapping[str, Key],
    *,
    inherited: Mapping[str, str],
    preferences: Preferences,
    instructions: str,
    host: Mapping[str, str],
    tools: Contribution,
    opens_tls: bool = False,
) -> Environment:
    """The variables and files of one sandbox.

    `inherited` holds the variables of the image and of the services. `host` holds the user's
    variables on the host.
    """
    settings = loaded.settings
    inherited = {name: text for name, text in inherited.items() if name not in HOME_VARIABLES}
    inherited = {"TZ": preferences.time_zone, **inherited}
    from_files = env_files.read(loaded, {**inherited, "HOME": HOME, "AGENT_NAME": ws.agent_name})
    common = _common_variables(ws, keys, {**inherited, **from_files.values}, tools.path)
    common |= _proxy_variables(settings.services)
    if "GEM_HOME" in inherited:  # Gems are installed in the home, and the image's stay in use.
        common.setdefault("GEM_PATH", f"{inherited['GEM_HOME']}:")
    if opens_tls:
        common["JAVA_TOOL_OPTIONS"] += f" -Djavax.net.ssl.trustStore={FILES}/cacerts"
    if "packages" in settings.network.read_only:
        # `npm audit` sends a POST, which a read-only registry refuses.
        common["NPM_CONFIG_AUDIT"] = "false"
    name = agent.name if agent else None
    names = sorted({*common, *tools.variables, *settings.env, "SANDGATE_PATH"})
    servers = mcp_servers_for(settings)
    briefing = Briefing(servers, keys, common, ws.inside, instructions, name, names)
    of_agents = (
        each.contribute(
            structs.replace(briefing, model=models.choose_if_possible(each, keys, settings))
        )
        for each in registry.to_set_up(settings, agent)
    )
    added = Contribution.joined([tools, *of_agents])

    merged = {**common, **(agent.env if agent else {}), **added.variables}
    variables = {name: value for name, value in merged.items() if value is not None}
    warnings = [
        *from_files.warnings,
        *_overridden_warnings(from_files.values, variables, settings.env),
    ]
    warnings += _add_env_setting(loaded, variables, host)
    variables["SANDGATE_PATH"] = variables["PATH"]
    files = {
        "instructions.md": instructions,
        "mcp.json": json.dumps({"mcpServers": briefing.mcp_servers()}),
        "gitconfig": _git_config(ws, preferences, keys),
        # With no remote of that name, git takes `origin` for an address. See git_remote.sh.
        "git-origin": config_file.text({"url.sandgate::origin.insteadOf": "origin"}),
        "gitignore": preferences.ignored,
        **added.files,
    }
    return Environment(variables, files, warnings)
