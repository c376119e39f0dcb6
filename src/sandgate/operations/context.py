"""Where an operation runs: from the current folder to a workspace and its settings."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sandgate import storage
from sandgate.errors import SandgateError
from sandgate.paths import Home, abbreviated
from sandgate.report import Reporter
from sandgate.workspace import lookup, moved
from sandgate.workspace.model import Workspace

if TYPE_CHECKING:
    from sandgate.config.load import Loaded


class Context:
    """Settings and git are slow to load, and the commonest commands need neither here."""

    def __init__(self, home: Home, reporter: Reporter, folder: Path | None = None) -> None:
        self.home = home
        self.reporter = reporter
        self._folder = folder

    @cached_property
    def folder(self) -> Path:
        """If a project has moved there, its workspaces have followed it by now."""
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
        _, ws = lookup.locate(self.home, self.folder)
        return ws.original if ws else lookup.repository_root(self.folder)

    def find(self, name: str | None) -> Workspace | None:
        return lookup.find(self.home, self.folder, name)

    def workspace(self, name: str | None) -> Workspace:
        try:
            return lookup.require(self.home, self.folder, name)
        except lookup.NoWorkspace as error:
            from sandgate.workspace.lifecycle.orphans import advice_for

            error.add_hint(advice_for(self.home, self.project))
            raise

    def settings_of(self, original: Path | None) -> Loaded:
        from sandgate.config.load import load

        loaded = load(self.home, original)
        for warning in loaded.warnings:
            self.reporter.warn(warning)
        return loaded

    def settings(self) -> Loaded:
        return self.settings_of(self.project)

    def is_first_time(self, topic: str) -> bool:
        """True once for each user."""
        self.home.make(self.home.state)
        with storage.edit(self.home.notes_shown, dict[str, bool]) as shown:
            first = topic not in shown
            shown[topic] = True
        return first
