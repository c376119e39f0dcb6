"""What is known about one model call, from which its bill is worked out."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct, field

from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.providers.base import Cost, ModelProvider
from sandgate.gateway.credentials.providers.formats import Format, Report
from sandgate.gateway.usage import Usage


class MeteredCall(Struct, eq=False, kw_only=True):
    key: Key
    provider: ModelProvider
    format: Format
    model: str
    cost: Cost = Cost.TOKENS
    request_size: int = 0
    # The most tokens that the call could use.
    most_input: int = 0
    most_output: int = 0

    report: Report = field(default_factory=Report)
    text_size: int = 0  # Bytes of text in the reply so far.
    is_up_to_date: bool = False  # The report covers all that the reply has held.
    is_charged: bool = False  # The provider has taken the call on.

    recorded: dict[str, Usage] = {}  # What the ledger has of this call, by model.
    on_report: Callable[[MeteredCall], None] = lambda call: None
