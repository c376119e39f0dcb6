"""The base classes that say how a provider's API takes a key, and which requests call a model.

`Provider` itself is used for any key that is not built in, whose API the settings describe.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from urllib.parse import unquote

from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.base.serialization import Json
from sandgate.config.schema import Secret
from sandgate.gateway.credentials.key import PLACEHOLDER, Credential, Key
from sandgate.gateway.credentials.providers.formats import Format


class Outgoing(Struct, frozen=True):
    """A request that Sandgate sends with a key, as far as a signature covers it."""

    method: str
    url: str
    body: bytes = b""
    headers: Mapping[str, str] = {}  # Further ones, which are not signed.


class Provider:
    # Defaults for the `secrets` settings of the same names.
    upstream: str | None = None
    header: str | None = None
    url_env: str | None = None
    # The path that the provider's clients expect at the end of a base URL, such as "/v1".
    api_path = ""
    # Where the key comes from if the user gives no source. Empty means the keyring.
    default_source = ""
    cloud_settings: Sequence[str] = ()  # Which of `region`, `aws_profile` and `project` it takes.

    def with_defaults(self, secret: Secret) -> Secret:
        """The key's settings, with what the provider's usual variables and files add. It is quick."""
        return secret

    def discover(self, key: Key) -> dict[str, str]:
        """The settings that `secret add` records, so that the key is the same in any shell."""
        return {}

    def require_usable(self, key: Key) -> None:
        """Raises if a setting or a library that the key needs is missing."""

    def log_in(self, key: Key) -> Credential:
        """Gets the value from `default_source`. It may be slow. An error names the way out."""
        return Credential("")

    def is_in_variables(self, key: Key) -> bool:
        """Whether `log_in` finds the value in variables, of which a running sandbox has older ones."""
        return False

    def credential_from(self, value: str) -> Credential:
        return Credential(value)

    def headers(self, key: Key, credential: Credential, request: Outgoing) -> list[str]:
        """The header lines that authorise this request."""
        return [self.credential(key, credential.value)] if credential.value else []

    def free_request(self, key: Key) -> Outgoing | None:
        """A request that costs nothing, and fails if the key is wrong."""
        return None

    def check(self, value: str) -> None:
        """Raises if `value` is a kind of key that Sandgate must not broker."""

    def credential(self, key: Key, value: str) -> str:
        """The header line that carries the key."""
        return f"{key.header}: {key.prefix}{value}"

    def objection(self, key: Key, path: str) -> str:
        """Why a request for this path may not carry the key, or "" if it may."""
        return ""

    def only_fetches(self, path: str) -> bool:
        """Whether a POST for this path changes nothing."""
        return False

    def variables(self, key: Key) -> dict[str, str]:
        """The variables that lead clients in the sandbox to the broker."""
        address = {key.url_env: key.base_url + self.api_path} if key.upstream else {}
        return {key.env: PLACEHOLDER, **address}

    def git_config(self, key: Key) -> list[str]:
        """Lines for git's system config in the sandbox."""
        return []

    def instructions(self, key: Key) -> list[str]:
        """What the agent is told about the key."""
        if key.revoked:
            return []
        lines = []
        if key.upstream:
            lines.append(
                f"{key.upstream} is at ${key.url_env}, where the real key is added for you."
            )
        if key.hosts:
            lines.append(
                f"A key is added for you to HTTPS requests for {', '.join(map(str, key.hosts))}."
                f" Give ${key.env} to a tool that insists on one."
            )
        return lines


class Cost(Enum):
    TOKENS = auto()  # The reply reports them.
    NOTHING = auto()
    ONE_SEARCH = auto()
    UNKNOWN = auto()


class Route(Struct, frozen=True):
    """A kind of POST that a model's key serves."""

    pattern: str  # For the path. A group called `model` says that the model is named there.
    format: Format
    cost: Cost = Cost.TOKENS

    def model_in(self, path: str) -> str:
        match = re.fullmatch(self.pattern, path, re.ASCII)
        return unquote(match.groupdict().get("model") or "") if match else ""


class ModelProvider(Provider):
    routes: Sequence[Route]
    model_list = r"(/v1\w*)?/models(/[\w.:@-]+)?"
    # Headers from the sandbox that start so are dropped. They could choose another account or call.
    reserved_headers: tuple[bytes, ...] = ()
    tier_header = b""  # The header, if any, with which a request can ask for a service tier.
    is_cloud = False  # The key opens a whole cloud account, so it never serves more than models.
    maker = ""  # The maker of all its models, if they have one.

    price_table = ""  # The provider's id in genai-prices. Empty if calls cost nothing.
    reports_cost = False  # Replies say in dollars what they have cost.

    def route_of(self, path: str) -> Route | None:
        found = (route for route in self.routes if re.fullmatch(route.pattern, path, re.ASCII))
        return next(found, None)

    def cost_of(self, route: Route, request: Json) -> Cost:
        return route.cost

    def url_for(self, key: Key, target: str, model: str = "") -> str:
        """Where a model call or a list of models goes. `target` is its path and query."""
        is_doubled = key.upstream.endswith("/v1") and target.startswith("/v1/")
        return key.upstream + (target.removeprefix("/v1") if is_doubled else target)

    def own_hosts(self, key: Key) -> Sequence[str]:
        """The provider's API hosts, as URLs. Presets leave them out while the key is named."""
        return [self.upstream] if self.upstream else []

    def surcharge(self, key: Key, model: str, terms: Mapping[str, str]) -> float:
        """The factor by which a call costs more than the price table says."""
        return 1

    def expiry_in(self, key: Key, status: int, body: bytes) -> SandgateError | None:
        """The error for the user, if this reply says that the key's value has run out."""
        return None
