"""Which fields of an agent's files are its login. Only these pass from one project to another.

A shape maps patterns for the names of fields to shapes, or to what a value may be: "secret", "text",
or a pattern. An object with a value that does not fit is left out whole.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

Shape: TypeAlias = Mapping[str, "Shape | str"]
GITHUBS_HOSTS = r"(https://)?(github\.com|[\w-]+\.ghe\.com)"

# For an agent that keeps one entry for each provider. An entry with a field that matches nothing,
# as `env` does, would not work without that field.
BY_PROVIDER: Shape = {
    r"[\w.-]+": {
        "type": "oauth|api|api_key",
        "key|access|refresh": "secret",
        "expires|accountId|projectId|email": "text",
        "enterpriseUrl": GITHUBS_HOSTS,
        "env|metadata": "(?!)",
    }
}
# GitHub's and Google's refresh tokens last, so a new one there is a new login.
PROVIDERS_THAT_RENEW = r"(?!.*(copilot|google|gemini)).+"
