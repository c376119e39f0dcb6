"""What the gatekeeper can answer."""

from __future__ import annotations

from enum import Enum, auto
from typing import ClassVar

from msgspec import Struct


class Reason(Enum):
    NO_RULE = auto()
    DENY_RULE = auto()
    POLICY = auto()  # No rule allows it, and a policy file does not permit one.
    NOT_PUBLIC = auto()  # The name is allowed, but not the address that it leads to.
    READ_ONLY = auto()
    BROKERED = auto()  # The host is a provider's API, which is reached through the broker.
    EGRESS_LIMIT = auto()
    MODEL_LIMIT = auto()
    OTHER_SERVER_NAME = auto()
    CONNECTED_APP = auto()
    OWN_NAME = auto()  # The host is a name for the sandbox itself.
    KEY = auto()  # The key may not go with this request.
    DATABASE = auto()  # The database is not one of the workspace's own.
    WITHDRAWN = auto()  # The connection's key or forward has been removed or changed.


class Allow(Struct, frozen=True):
    allowed: ClassVar[bool] = True
    rule: str  # The rule that allows it, as the log shows it.
    by_open_preset: bool = False


class Deny(Struct, frozen=True):
    allowed: ClassVar[bool] = False
    reason: Reason
    rule: str  # The cause of the denial, as the log and the agent are told it.
    address: str = ""  # For NOT_PUBLIC: the address that would need an allow rule.


Verdict = Allow | Deny
