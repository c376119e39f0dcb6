"""A diff, as text in the user's pager."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from sandgate.base.text import printable
from sandgate.cli import output
from sandgate.cli.show_commits import stat_lines
from sandgate.git.commands import host_environment
from sandgate.operations.commits.diff import Diff

_STYLES = {"d": "bold", "@": "cyan", "+": "green", "-": "red"}


def _lines(found: Diff, *, stat: bool) -> Iterator[str]:
    where = f", in {printable(found.original.path.name)}" if found.prefix else ""
    for part in found.parts:
        yield output.paint(part.heading + where, "yellow", sys.stdout)
        if stat:
            yield from stat_lines(part.files, prefix=found.prefix)
            continue
        yield from (printable(line, keep="\t") for line in found.messages(part))
        for line in found.patch(part):
            yield output.paint(printable(line, keep="\t"), _STYLES.get(line[:1], ""), sys.stdout)


def _page(lines: Iterable[str], found: Diff) -> None:
    text = (f"{line}\n" for line in lines)
    pager = found.pager() if sys.stdout.isatty() else None
    if not pager or pager == "cat":
        sys.stdout.writelines(text)
        return
    env = {"LESS": "FRX", **host_environment()}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(
            pager, shell=True, stdin=subprocess.PIPE, text=True, env=env, cwd=found.original.path
        ) as shown,
    ):
        assert shown.stdin
        shown.stdin.writelines(text)


def show_diff(found: Sequence[Diff], *, stat: bool = False) -> None:
    _page((line for each in found for line in _lines(each, stat=stat)), found[0])
    sys.stdout.flush()
