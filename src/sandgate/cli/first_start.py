"""The two questions of a project's first start: its settings, and whether hidden files are fixtures."""

from __future__ import annotations

from sandgate.base.text import list_briefly, quoted
from sandgate.cli.output import agrees, console, say
from sandgate.cli.show_approval import show_devcontainer
from sandgate.operations.context import Context
from sandgate.operations.proposal import project
from sandgate.operations.proposal.project import Proposal


def show(proposal: Proposal) -> None:
    if proposal.settings:
        say("From the project's files, Sandgate proposes this .sandgate.yaml:", style="bold")
        say(proposal.text.rstrip(), "  ")
    if proposal.devcontainer:
        show_devcontainer(proposal.devcontainer)
    for note in proposal.notes:
        console.note(note)


def _question(proposal: Proposal) -> str:
    if not proposal.settings:
        return "Trust the dev container?"
    return (
        "Write these settings, and trust both?" if proposal.devcontainer else "Write and trust it?"
    )


def ask(caller: Context, proposal: Proposal) -> bool:
    """Shows the proposal, and returns whether the user has accepted it."""
    show(proposal)
    if not (proposal.settings or proposal.devcontainer):
        return False
    # A dev container's build has an open network, so Enter alone does not approve one.
    is_accepted = agrees(_question(proposal), usually=not proposal.devcontainer)
    if is_accepted:
        project.accept(caller, proposal)
    else:
        say("`sandgate init` proposes it again.")
    caller.is_first_time(f"proposal {proposal.original}")
    return is_accepted


def offer_settings(caller: Context) -> None:
    """Makes the proposal once for each project. Without a terminal, it only points to `init`."""
    original = caller.project
    if not original:
        return
    if project.has_own_settings(caller, original):
        files = project.agent_files_left_behind(original, caller.settings())
        if files and caller.is_first_time(f"agent files {original} {files}"):
            console.note(
                f"git ignores {list_briefly(files)}, so the agent lacks that; add `copy: {quoted(files)}`"
                " to .sandgate.yaml and run `sandgate trust`"
            )
    elif console.can_ask():
        if not caller.has_happened(f"proposal {original}"):
            ask(caller, project.make(caller, original))
    elif caller.is_first_time(f"unasked proposal {original}"):
        settings = project.make(caller, original).settings
        if settings:
            wanted = list_briefly([f"`{key}`" for key in settings])
            left = (
                f", and {list_briefly(settings['copy'])} stays behind" if "copy" in settings else ""
            )
            console.note(
                f"this project has no settings{left}; `sandgate init` proposes its {wanted}"
            )
