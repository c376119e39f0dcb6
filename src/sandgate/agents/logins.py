"""Describes which fields of an agent's files are its login.

Only these fields pass from one project to another. A shape is a mapping whose keys are patterns for
the names of fields. Each value is either a nested shape, or says what the field may hold: "secret",
"text", or a pattern. If a field holds anything else, its whole object is left out.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

Shape: TypeAlias = Mapping[str, "Shape | str"]
GITHUBS_HOSTS = r"(https://)?(github\.com|[\w-]+\.ghe\.com)"

# The shape for an agent that keeps one entry for each provider. The pattern "(?!)" matches nothing,
# so an entry that has `env` or `metadata` is left out whole: those fields cannot be shared, and the
# entry would not work without them.
BY_PROVIDER: Shape = {
    r"[\w.-]+": {
        "type": "oauth|api|api_key",
        "key|access|refresh": "secret",
        "expires|accountId|projectId|email": "text",
        "enterpriseUrl": GITHUBS_HOSTS,
        "env|metadata": "(?!)",
    }
}
# GitHub and Google do not replace a refresh token when it is used, so for them a changed token
# means a new login and not a renewal.
PROVIDERS_THAT_RENEW = r"(?!.*(copilot|google|gemini)).+"
