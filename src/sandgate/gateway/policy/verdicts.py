"""What the gatekeeper can answer."""

from __future__ import annotations

from enum import Enum, auto
from typing import ClassVar

from msgspec import Struct


class Reason(Enum):
    NO_RULE = auto()
    DENY_RULE = auto()
    NOT_PUBLIC = auto()  # The name is allowed, but not the address that it leads to.
    READ_ONLY = auto()
    BROKERED = auto()  # It is a provider's API, which is reached through the broker.
    EGRESS_LIMIT = auto()
    MODEL_LIMIT = auto()
    OTHER_SERVER_NAME = auto()
    CONNECTED_APP = auto()
    OWN_NAME = auto()  # Inside, it means the sandbox itself.
    KEY = auto()  # The key may not go with this request.
    DATABASE = auto()  # It is not one of the workspace's own.
    WITHDRAWN = auto()  # What the connection was opened under has gone.


class Allow(Struct, frozen=True):
    allowed: ClassVar[bool] = True
    rule: str  # For the log.
    by_open_preset: bool = False


class Deny(Struct, frozen=True):
    allowed: ClassVar[bool] = False
    reason: Reason
    rule: str  # For the log, and for the agent.
    address: str = ""  # For NOT_PUBLIC: the one that needs a rule.


Verdict = Allow | Deny
