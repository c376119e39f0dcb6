"""Which of several workspaces were removed, and why the others were not."""

from __future__ import annotations

from sandgate.base.text import list_briefly
from sandgate.cli import output
from sandgate.cli.output import say
from sandgate.operations.workspaces.remove import Cleared


def show_cleared(cleared: Cleared, *, as_json: bool) -> None:
    if as_json:
        output.show_json(cleared)
    for name, reasons in cleared.kept.items():
        say(f"Kept '{name}': {list_briefly(reasons, 2)}")
    say(f"Removed {', '.join(cleared.removed)}." if cleared.removed else "Nothing was removed.")
