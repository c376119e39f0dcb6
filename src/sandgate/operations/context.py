"""Where an operation runs: from the current folder to a workspace and its settings."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sandgate.base import storage
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home, abbreviated
from sandgate.base.report import Reporter
from sandgate.base.text import nearest
from sandgate.workspace import lookup, moved
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.loaded import LoadedSettings


class Context:
    """What an operation starts from: Sandgate's home, a reporter and the current folder.

    The modules for settings and git are imported inside the methods. They are slow to load, and the
    commonest commands need neither here.
    """

    def __init__(self, home: Home, reporter: Reporter, folder: Path | None = None) -> None:
        self.home = home
        self.reporter = reporter
        self._folder = folder

    @cached_property
    def folder(self) -> Path:
        """The folder that the command was run in.

        If the folder is in a repository that has been moved, that repository's workspaces are first
        pointed to its new place.
        """
        try:
            folder = self._folder or Path.cwd()
        except FileNotFoundError:
            raise SandgateError(
                "the current folder no longer exists", "change to another"
            ) from None
        for former in {ws.original for ws in moved.follow(self.home, folder)}:
            self.reporter.note(
                f"this repository has moved from {abbreviated(former)}; its workspaces follow it"
            )
        return folder

    @property
    def project(self) -> Path | None:
        """The original that the folder belongs to, whether or not it has a workspace."""
        siblings, ws = lookup.locate(self.home, self.folder)
        ws = ws or next(iter(siblings), None)
        return ws.original if ws else lookup.repository_root(self.folder)

    def project_workspaces(self) -> list[Workspace]:
        """The project's workspaces."""
        if not self.project:
            raise SandgateError("this is not a git repository", "change to your project's folder")
        return lookup.locate(self.home, self.folder)[0]

    def _repair_record(self, name: str | None) -> None:
        unreadable = lookup.unreadable(self.home)
        if unreadable:
            from sandgate.operations import repair

            repair.repair_requested_record(
                self.home, unreadable, self.folder, self.project, name, self.reporter
            )

    def _finish_interrupted(self, ws: Workspace) -> Workspace:
        for member in ws.read_members():
            self._finish_interrupted(member)
        if not ws.needs_upgrade and not ws.paths.base_journal.exists():
            return ws
        from sandgate.operations import repair

        return repair.finish_interrupted(ws, self.reporter)

    def find(self, name: str | None) -> Workspace | None:
        """For a command about a sandbox. A member stands for its lead, whose sandbox it is in."""
        ws = self.find_repository(name)
        return ws.read_lead() if ws else None

    def workspace(self, name: str | None) -> Workspace:
        """As `find`, but there must be one."""
        ws = self.repository(name)
        lead = ws.read_lead()
        if ws.lead and not name and not self.folder.is_relative_to(ws.clone):
            raise lookup.NoWorkspace(
                f"this project has no sandbox of its own, and is a member of {abbreviated(lead.original)}'s",
                f"for that sandbox, run this there or pass `-w {ws.name}`; `sandgate init` makes one",
            )
        return lead

    def find_repository(self, name: str | None) -> Workspace | None:
        """For a command about files and commits, which a member has for itself."""
        ws = lookup.find(self.home, self.folder, name)
        if not ws:
            self._repair_record(name)
            ws = lookup.find(self.home, self.folder, name)
        return self._finish_interrupted(ws) if ws else None

    def repository(self, name: str | None) -> Workspace:
        try:
            return self.find_repository(name) or self._finish_interrupted(
                lookup.require(self.home, self.folder, name)
            )
        except lookup.NoWorkspace as error:
            from sandgate.workspace.lifecycle.orphans import advice_for

            error.add_hint(advice_for(self.home, self.project))
            raise

    def optional_workspace(self, name: str | None) -> Workspace | None:
        """Find the workspace for a command that can do without. A wrong name gets a note."""
        ws = self.find(name)
        if name and not ws:
            self.reporter.note(f"there is no workspace '{name}'{self.name_suggestion(name)}")
        return ws

    def name_suggestion(self, name: str) -> str:
        """Suggest a similar name, to end a message about a workspace that does not exist."""
        siblings, _ = lookup.locate(self.home, self.folder)
        close = nearest(name, (ws.name for ws in siblings), likeness=0.7)
        return f"; did you mean `-w {close}`?" if close else ""

    def _with_warnings(self, loaded: LoadedSettings) -> LoadedSettings:
        for warning in loaded.warnings:
            self.reporter.warn(warning)
        return loaded

    def settings_of(self, original: Path | None) -> LoadedSettings:
        from sandgate.config.load import load

        return self._with_warnings(load(self.home, original))

    def settings_for(self, ws: Workspace) -> LoadedSettings:
        from sandgate.workspace.settings import settings_for

        return self._with_warnings(settings_for(ws))

    def settings(self) -> LoadedSettings:
        return self.settings_of(self.project)

    def has_happened(self, topic: str) -> bool:
        """Whether `is_first_time` has been called with this topic."""
        return topic in (storage.read_unless_damaged(self.home.notes_shown, dict[str, bool]) or {})

    def is_first_time(self, topic: str) -> bool:
        """True only for the first call ever with this topic, so that a note is shown once."""
        self.home.make(self.home.state)
        if storage.read_unless_damaged(self.home.notes_shown, dict[str, bool]) is None:
            self.home.notes_shown.unlink(missing_ok=True)
        with storage.edit(self.home.notes_shown, dict[str, bool]) as shown:
            first = topic not in shown
            shown[topic] = True
        return first
