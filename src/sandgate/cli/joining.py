"""The offer to give one agent several repositories, for a start in a folder that holds them."""

from __future__ import annotations

import re
from pathlib import Path

from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.paths import abbreviated
from sandgate.base.text import count, printable
from sandgate.cli import first_start, output
from sandgate.cli.options import context
from sandgate.cli.output import say
from sandgate.config.members import MOST_MEMBERS
from sandgate.operations.context import Context
from sandgate.operations.proposal import joining, project


def _choose(found: list[Path]) -> list[Path]:
    say(f"This folder holds {len(found)} repositories. One agent can work on several of them.")
    for number, folder in enumerate(found, 1):
        say(printable(folder.name), f"{number:>4}  ")
    answer = output.ask("Which should it get? Type their numbers, the main one first, or `all`.")
    if answer in ("", "no", "n", "q"):
        raise SandgateError("cancelled; nothing changed", code="cancelled")
    known = {str(number): folder for number, folder in enumerate(found, 1)}
    known |= {folder.name.lower(): folder for folder in found if folder.name not in known}
    words = re.split(r"[,\s]+", answer.strip(", "))
    if answer != "all" and (unknown := [word for word in words if word not in known]):
        raise UsageError(f"'{unknown[0]}' is not on the list", "start again, and type such as: 2 1")
    chosen = found if answer == "all" else list(dict.fromkeys(known[word] for word in words))
    if len(chosen) > MOST_MEMBERS + 1:
        raise UsageError(f"a sandbox holds at most {MOST_MEMBERS + 1} repositories", "choose fewer")
    return chosen


def offer(caller: Context, *, yes: bool) -> Context:
    """Returns the context to start in: that of the main repository, if the user has chosen one."""
    found = [] if caller.project else joining.repositories_in(caller.folder)
    if len(found) < 2:
        return caller
    if yes or not output.can_ask():
        raise SandgateError(
            f"{abbreviated(caller.folder)} is not a git repository, but holds {count(len(found), 'folder')} that are",
            f"start in one of them; to give one agent several, {joining.how_to_add(found[0], found[1:3])}",
            code="no_workspace",
        )
    lead, *members = _choose(found)
    there = context(lead)
    if not members or set(members) == set(there.settings().settings.with_):
        return there
    say(f"That is a setting of {printable(lead.name)}, where the agent starts.")
    if not project.has_own_settings(there, lead):
        is_accepted = first_start.ask(there, joining.propose(there, lead, members))
    elif is_accepted := output.agrees(
        f"Add `{joining.line_for(members).strip()}` to its .sandgate.yaml, and trust that?",
        usually=True,
    ):
        joining.add_to_settings(there, lead, members)
    if not is_accepted:
        raise SandgateError("cancelled; nothing changed", code="cancelled")
    return there
