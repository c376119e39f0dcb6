"""`pull --resolve`: pulls, and hands a conflict to the agent."""

from __future__ import annotations

from sandgate.base.errors import SandgateError
from sandgate.base.text import list_briefly
from sandgate.git.merges import Conflict
from sandgate.operations.context import Context
from sandgate.operations.steering import tell
from sandgate.operations.steering.tell import Told
from sandgate.workspace.model import Workspace
from sandgate.workspace.transfer.pull import command_to_resolve

_MOST_NAMED = 50


def hand_over(context: Context, ws: Workspace, conflict: Conflict) -> Told:
    """Ask the agent to resolve the conflict that a pull has just met."""
    ws = ws.reread()  # The pull may have changed its base.
    where = f" in {list_briefly(conflict.paths, _MOST_NAMED)}" if conflict.paths else ""
    branch = f"In {ws.prefix}, the branch" if ws.lead else "The branch"
    text = (
        f"{branch} {ws.base} has moved on, and your commits conflict with it{where}. Commit any"
        f" work in progress, run `{command_to_resolve(ws, conflict)}`, and resolve the conflicts so"
        " that the changes of both sides do what they were meant to. Then commit the result."
    )
    try:
        return tell.tell(context, ws.read_lead(), text)
    except SandgateError as error:
        error.cause = f"{conflict.cause}, and the agent cannot be told: {error.cause}"
        raise
