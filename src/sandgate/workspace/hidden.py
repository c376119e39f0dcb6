"""Records the paths that a sandbox's snapshots leave out, and explains them to the user. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sandgate.base.text import list_briefly, printable, quoted
from sandgate.config.globs import Globs, exactly
from sandgate.workspace.history import HistoryRecord

_MOST_RECORDED = 200
_MOST_SUGGESTED = 20
COST = "snapshots in place of history, so no earlier log, blame or tags"


def paths(history: HistoryRecord) -> list[str]:
    """The paths that snapshots have left out, and that the present rules still hide."""
    hide = Globs(history.hiding)
    return [path for path in history.hidden or () if path in hide]


def record(history: HistoryRecord, found: Iterable[str]) -> None:
    history.hidden = sorted({*paths(history), *found})[:_MOST_RECORDED]


def is_outdated(history: HistoryRecord) -> bool:
    """Whether a rule or a sparse checkout may have changed, so that a new snapshot might hold more."""
    return history.uses_snapshots and (history.is_sparse or history.hidden != paths(history))


def exception_line(hidden: Sequence[str]) -> str:
    patterns = [f"!{exactly(path)}" for path in hidden[:_MOST_SUGGESTED]]
    return printable(f"hide: {quoted(patterns)}")


def way_out(hidden: Sequence[str], flag: str) -> str:
    """Tell the user how to stop hiding these paths.

    The line for the settings file comes last and alone, so that it can be copied.
    """
    return (
        f"If no version of {'it' if len(hidden) == 1 else 'them'} has ever held a secret, add this line to"
        f" .sandgate.yaml, then run `sandgate trust` and `sandgate recreate{flag}`:"
        f"\n{exception_line(hidden)}"
    )


def explain(hidden: Sequence[str], flag: str) -> str:
    return f"`hide` keeps {list_briefly(hidden)} out, and the sandbox has {COST}. {way_out(hidden, flag)}"
