"""What a workspace has spent on models."""

from __future__ import annotations

from msgspec import Struct

from sandgate.config.schema import Limits
from sandgate.gateway import usage
from sandgate.gateway.usage import Usage
from sandgate.operations.context import Context
from sandgate.workspace.model import Workspace


class Spent(Struct):
    total: Usage
    by_model: dict[str, Usage]
    limits: Limits
    uncounted_calls: int
    estimated_calls: int
    assumed_prices: list[str]


def of_workspace(context: Context, ws: Workspace) -> Spent:
    ledger = usage.read(ws.paths)
    return Spent(
        usage.total(ledger.by_model.values()),
        ledger.by_model,
        context.settings_for(ws).settings.limits,
        ledger.uncounted_calls,
        ledger.estimated_calls,
        ledger.assumed_prices,
    )
