"""GitHub, for git's own requests and nothing else."""

from __future__ import annotations

import base64
import re

from sandgate.credentials.key import Key
from sandgate.credentials.providers.base import Provider
from sandgate.text import quoted

_GIT_PATH = r"/[\w.-]+/[\w.-]+/(?:info/refs\?service=)?git-(upload|receive)-pack"


class GitHub(Provider):
    upstream = "https://github.com"

    def credential(self, key: Key, value: str) -> str:
        login = base64.b64encode(f"x-access-token:{value}".encode()).decode()
        return f"Authorization: Basic {login}"

    def objection(self, key: Key, path: str) -> str:
        match = re.fullmatch(_GIT_PATH, path, re.ASCII)
        if not match:
            return "the github token serves git's own requests only"
        if match[1] == "receive" and not key.push:
            return "secrets.github.push is not set"
        return ""

    def variables(self, key: Key) -> dict[str, str]:
        return {}

    def git_config(self, key: Key) -> list[str]:
        spellings = dict.fromkeys((f"{key.upstream}/", "https://github.com/", "git@github.com:"))
        rewrites = [f"insteadOf = {quoted(spelling)}" for spelling in spellings]
        return [f'[url "{key.base_url}/"]', *rewrites]

    def instructions(self, key: Key) -> list[str]:
        verbs = "fetch from and push to" if key.push else "fetch from"
        return [f"git can {verbs} {key.upstream} over HTTPS."]
