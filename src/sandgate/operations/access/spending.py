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


def of_workspace(context: Context, ws: Workspace) -> Spent:
    by_model, limits = (
        usage.read(ws.paths).by_model,
        context.settings_for(ws).settings.limits,
    )
    return Spent(usage.total(by_model.values()), by_model, limits)
