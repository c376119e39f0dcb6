"""Makes the proposal for a project's .sandgate.yaml, and carries it out."""

from __future__ import annotations

from pathlib import Path

import yaml
from msgspec import Struct

from sandgate.base.errors import SandgateError
from sandgate.base.paths import project_settings
from sandgate.base.serialization import Json
from sandgate.base.text import list_briefly
from sandgate.config import load, trust
from sandgate.config.globs import Globs
from sandgate.config.loaded import LoadedSettings
from sandgate.config.reader import read_layer
from sandgate.images.toolchains import installs
from sandgate.operations import settings as approvals
from sandgate.operations.context import Context
from sandgate.operations.proposal import agent_files, compose
from sandgate.operations.settings import DevcontainerApproval
from sandgate.workspace.original import Original


class Proposal(Struct, frozen=True):
    original: Path
    settings: Json
    devcontainer: DevcontainerApproval | None  # One that has not been trusted yet.
    notes: list[str]

    @property
    def text(self) -> str:
        return yaml.safe_dump(self.settings, sort_keys=False, width=1000) if self.settings else ""


def _new_devcontainer(
    context: Context, original: Path, notes: list[str]
) -> DevcontainerApproval | None:
    record = trust.read(context.home, original)
    try:
        return (
            None if record and record.devcontainer else approvals.devcontainer_of(context, original)
        )
    except SandgateError as error:
        notes.append(f"the dev container cannot be used: {error.summary}")
        return None


def _settings_for(
    original: Original, loaded: LoadedSettings, notes: list[str], *, has_setup: bool
) -> Json:
    settings, proposed = loaded.settings, dict[str, object]()
    hide = Globs(settings.hide)
    tracked = {path for path in original.git.fields("ls-files", "-z") if path not in hide}
    found = [] if has_setup else list(installs.find(original.path, tracked))
    if found:
        proposed["setup"] = " && ".join(each.command for each in found)
    tools = sorted({each.tool for each in found if each.tool})
    if tools and tuple(settings.image.tools) == ("auto",):
        proposed["image"] = {"tools": ["auto", *tools]}
    can_have_services = not (settings.services or settings.runtime or settings.containers.enabled)
    of_compose = compose.Found()
    if can_have_services:
        of_compose = compose.find(original.path, tracked, notes)
    if of_compose.services:
        proposed["services"] = of_compose.services
    if of_compose.left_out:
        left_out = list_briefly(of_compose.left_out)
        notes.append(
            f"{of_compose.file} also has {left_out}; add what the tests need to `services`"
        )
    entries, unsafe = agent_files.find(original, settings)
    if entries:
        proposed["copy"] = entries
    if unsafe:
        notes.append(f"{list_briefly(unsafe)} may hold a key, or be a link, and so stays out")
    return proposed


def has_own_settings(context: Context, original: Path) -> bool:
    record = trust.read(context.home, original)
    return bool(load.project_file(original) or (record and record.has_settings))


def make(context: Context, original: Path) -> Proposal:
    """For a project that has no settings of its own. The proposal may be empty."""
    loaded, notes = load.load(context.home, original), list[str]()
    container = _new_devcontainer(context, original, notes)
    has_setup = bool(loaded.settings.setup or (container and container.found.setup))
    proposed = _settings_for(Original(original), loaded, notes, has_setup=has_setup)
    return Proposal(original, proposed, container, notes)


def accept(context: Context, proposal: Proposal) -> None:
    """Writes and trusts exactly what was shown."""
    path, content = project_settings(proposal.original), proposal.text.encode()
    if content:
        read_layer(path, content)  # A file that would be refused is not written.
        with path.open("xb") as file:
            file.write(content)
        written = load.project_file(proposal.original)
        if written and written.content == content:
            approvals.trust_settings(context, proposal.original, written)
    if proposal.devcontainer:
        approvals.trust_devcontainer(context, proposal.original, proposal.devcontainer)


def agent_files_left_behind(original: Path, loaded: LoadedSettings) -> list[str]:
    entries, _ = agent_files.find(Original(original), loaded.settings)
    return entries
