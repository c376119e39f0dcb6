"""GitHub, for git's own requests and, with `api: read`, for `gh`."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from sandgate.base.text import quoted
from sandgate.config.addresses import Rule
from sandgate.gateway.credentials.key import PLACEHOLDER, Key
from sandgate.gateway.credentials.providers.base import Outgoing, Provider

_GIT_PATH = r"/([\w.-]+/[\w.-]+?)(?:\.git)?/(?:info/refs\?service=)?git-(upload|receive)-pack"
_PUBLIC = "https://github.com"


def api_of(upstream: str) -> tuple[Rule, str, str]:
    """For a GitHub server: its API's host, the prefix of its REST paths, and its GraphQL path."""
    if upstream == _PUBLIC:
        return Rule("api.github.com", 443), "", "/graphql"
    parts = urlsplit(upstream)
    return Rule(parts.hostname or "", parts.port or 443), "/api/v3", "/api/graphql"


def repositories_among(git_config: Mapping[str, str], upstream: str) -> tuple[str, ...]:
    """The repositories on `upstream` that a git config has as remotes, each as OWNER/NAME.

    The repository that `gh` would choose comes first.
    """
    host = re.escape(urlsplit(upstream).hostname or "")
    address = rf"(?:\w+://)?(?:[^/@]*@)?{host}(?::\d+/|[:/])([\w.-]+/[\w.-]+?)(?:\.git)?/?"
    usual = ("remote.upstream.url", "remote.origin.url")
    remotes = [*usual, *(name for name in git_config if re.fullmatch(r"remote\..+\.url", name))]
    found = (re.fullmatch(address, git_config.get(name, ""), re.ASCII) for name in remotes)
    return tuple(dict.fromkeys(match[1] for match in found if match))


def repository_at(path: str) -> str:
    """The OWNER/NAME that the path of a git request is for, or "" for any other path."""
    match = re.fullmatch(_GIT_PATH, path, re.ASCII)
    return match[1].lower() if match else ""


def repositories_named(text: str, upstream: str) -> set[str]:
    """The GitHub repositories that the text of a lock file, manifest or .gitmodules names."""
    hosts = "|".join(re.escape(urlsplit(url).hostname or "") for url in (upstream, _PUBLIC))
    start = rf"""(?<![\w.-])(?:(?:codeload\.)?(?:{hosts})(?::\d+/|[:/])|github: *["']?)"""
    found = re.findall(rf"{start}([\w.-]+/[\w.-]+)", text, re.ASCII | re.IGNORECASE)
    return {name.lower().removesuffix(".git") for name in found}


def scope_of(key: Key) -> set[str]:
    return {name.lower() for name in (*key.own_repos, *key.repos)}


class GitHub(Provider):
    upstream = _PUBLIC

    def credential(self, key: Key, value: str) -> str:
        login = base64.b64encode(f"x-access-token:{value}".encode()).decode()
        return f"Authorization: Basic {login}"

    def free_request(self, key: Key) -> Outgoing:
        host, prefix, _ = api_of(key.upstream)
        server = f"https://{host.host}" if key.upstream == _PUBLIC else key.upstream
        return Outgoing("GET", f"{server}{prefix}/rate_limit")

    def objection(self, key: Key, path: str) -> str:
        match = re.fullmatch(_GIT_PATH, path, re.ASCII)
        if not match:
            return "the github token serves git's own requests only"
        if match[1].lower() not in scope_of(key):
            return f"secrets.github.repos does not name {match[1]}"
        if match[2] == "receive" and not key.push:
            return "secrets.github.push is not set"
        return ""

    def only_fetches(self, path: str) -> bool:
        match = re.fullmatch(_GIT_PATH, path, re.ASCII)
        return bool(match and match[2] == "upload")

    def variables(self, key: Key) -> dict[str, str]:
        if not key.reads_api:
            return {}
        host = urlsplit(key.upstream).netloc
        found = {"GH_TOKEN": PLACEHOLDER}
        if key.upstream != _PUBLIC:
            found = {"GH_HOST": host, "GH_ENTERPRISE_TOKEN": PLACEHOLDER}
        # The sandbox's repository has no GitHub remote from which `gh` could infer this.
        for name in (*key.own_repos, *key.repos)[:1]:
            found["GH_REPO"] = f"{host}/{name}"
        return found

    def git_config(self, key: Key) -> list[str]:
        spellings = dict.fromkeys((f"{key.upstream}/", f"{_PUBLIC}/", "git@github.com:"))
        rewrites = [f"insteadOf = {quoted(spelling)}" for spelling in spellings]
        return [f'[url "{key.base_url}/"]', *rewrites]

    def instructions(self, key: Key) -> list[str]:
        names = ", ".join(dict.fromkeys((*key.own_repos, *key.repos)))
        lines = [
            f"git can fetch from {key.upstream} over HTTPS. The user's key serves only"
            f" {names or 'what they allow'} and the project's dependencies."
        ]
        if key.push and names:
            lines.append(f"git can push to {names}.")
        if key.push and not isinstance(key.push, bool):
            lines.append(f"It can push only these branches: {', '.join(key.push)}.")
        if key.reads_api:
            lines.append(
                f"`gh` can read the issues, pull requests and CI runs of {names or 'nothing'}."
            )
        return lines
