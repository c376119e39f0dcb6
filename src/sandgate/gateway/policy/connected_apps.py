"""Recognises requests that lead from an agent's login to the account's connected apps. Pure.

A subscription's login can also reach the account's mail, documents and repositories. Any program in
the sandbox can read the login, so turning off the agent's own tools is not enough. No network rule
opens these routes. A Copilot login is likewise kept to Copilot's model.
"""

from __future__ import annotations

import re
from urllib.parse import unquote

from sandgate.gateway.policy.verdicts import Deny, Reason

DENIAL = Deny(Reason.CONNECTED_APP, "it leads to the apps that are connected to an account")
_APP_HOSTS = re.compile(r"mcp-proxy[\w-]*\.anthropic\.com")
# These hosts serve both the model and connected apps, so the gateway reads each request's path.
_SHARED_HOSTS = re.compile(r"(?:.*\.)?chatgpt\.com|chat\.openai\.com")
_APP_SEGMENTS = {"ps", "aip", "apps", "connectors", "mcp", "plugins"}
# Cloud tasks act on the GitHub repositories that are connected to the account.
_CLOUD_TASKS = re.compile(r"/(?:wham|codex)/(?:tasks|environments|github)\b")

# Copilot's login is a token for every repository and gist of the account.
COPILOTS_HOSTS = "*.githubcopilot.com"
BEYOND_COPILOT = Deny(Reason.CONNECTED_APP, "a Copilot login serves only its model here")
_COPILOTS_OWN_PATHS = {
    "github.com": re.compile(r"/login/(?:device/code|oauth/access_token)"),
    "api.github.com": re.compile(r"/(?:user|copilot_internal/[\w/-]+|copilot/mcp_registry)"),
}
_COPILOT_GITHUB_SEGMENTS = {"mcp", "agents", ".."}


def is_app_host(host: str) -> bool:
    return bool(_APP_HOSTS.fullmatch(host))


def shares_a_host(host: str) -> bool:
    return bool(_SHARED_HOSTS.fullmatch(host))


def _segments(target: str) -> list[str]:
    """The segments of a path, normalised so that another spelling cannot hide one from a check."""
    path = unquote(unquote(target.partition("?")[0])).lower()
    return [segment.partition(";")[0].strip() for segment in re.split(r"[/\\?#]", path)]


def is_app_path(host: str, target: str) -> bool:
    if not shares_a_host(host):
        return False
    segments = _segments(target)
    plain = "/" + "/".join(segment for segment in segments if segment not in ("", "."))
    return bool(
        ".." in segments or _APP_SEGMENTS.intersection(segments) or _CLOUD_TASKS.search(plain)
    )


def is_copilots_own(host: str, target: str) -> bool:
    """Whether a request to one of Copilot's hosts only logs in or calls a model."""
    if host in _COPILOTS_OWN_PATHS:
        return bool(_COPILOTS_OWN_PATHS[host].fullmatch(target.partition("?")[0]))
    return _COPILOT_GITHUB_SEGMENTS.isdisjoint(_segments(target))
