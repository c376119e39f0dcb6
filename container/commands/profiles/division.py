"""Copies one project's share out of an agent volume that all of a profile's projects shared.

A project's share is its own conversations and the files that they left behind. A project that used
the shared volume also gets the agent's settings from it. The shared volume is only read.
"""

import glob
import json
import os
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from profiles import volume
from profiles.order import Order

_FOLDER = re.compile(rb"/workspace/([\w.-]+)")
# Some agents name a conversation's folder after the workspace's path, with dashes for slashes.
_DASHED_FOLDER = re.compile(r"(?:^|/)-+workspace-([^/]*-[0-9a-f]{6}(?:-[^/]*)?)(?:/|$)")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OPENCODES_DATABASE = ".local/share/opencode/opencode.db"


def _dashed(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", text)


class Project:
    """Tells this project's files from other projects', by the workspace that each file names."""

    def __init__(self, order: Order) -> None:
        self._root, self._slugs = order.source, order.slugs
        self.files: list[str] = []  # The files of this project's conversations.
        self._ids: set[str] = set()

    def has_workspace(self, name: str) -> bool:
        return any(f"{_dashed(name)}-".startswith(f"{_dashed(slug)}-") for slug in self._slugs)

    def is_named_first(self, text: bytes) -> bool | None:
        """Whether the first workspace that the text names is this project's.

        None if it has none.
        """
        found = _FOLDER.search(text)
        return self.has_workspace(found[1].decode()) if found else None

    def lines(self, paths: Iterable[str]) -> Iterator[bytes]:
        for path in paths:
            if os.path.isfile(whole := f"{self._root}/{path}") and not os.path.islink(whole):
                with open(whole, "rb") as file:
                    yield from file

    def owns(self, conversation: str) -> bool | None:
        """Whether a conversation's file or folder is this project's. None if nothing says whose."""
        if named := _DASHED_FOLDER.search(conversation):
            return self.has_workspace(named[1])
        lines = self.lines(volume.files_below(self._root, conversation))
        return next((each for each in map(self.is_named_first, lines) if each is not None), None)

    def claim(self, conversation: str) -> None:
        files = list(volume.files_below(self._root, conversation))
        self.files += files
        self._ids.update(_UUID.findall(" ".join(files)))

    def has_line(self, line: bytes) -> bool:
        verdict = self.is_named_first(line)
        ids = _UUID.findall(line.decode(errors="replace"))
        return not self._ids.isdisjoint(ids) if verdict is None else verdict

    def traces_among(self, paths: list[str]) -> Iterator[str]:
        """The paths that this project's conversations mention, or that hold their ids."""
        yield from (path for path in paths if not self._ids.isdisjoint(_UUID.findall(path)))
        named = {path.rpartition("/")[2]: path for path in paths if not _UUID.search(path)}
        names = re.compile(b"|".join(re.escape(os.fsencode(name)) for name in named))
        for line in self.lines(self.files if named else ()):
            for found in names.finditer(line):
                path = named[os.fsdecode(found[0])]
                if os.fsencode(path) in line:
                    yield path

    def pruned(self, value: Any) -> Any:
        """A JSON value, without the keys and items that are folders of other projects."""

        def is_foreign(text: object) -> bool:
            found = _FOLDER.match(text.encode(errors="replace")) if isinstance(text, str) else None
            return bool(found and not self.has_workspace(found[1].decode()))

        if isinstance(value, dict):
            return {key: self.pruned(each) for key, each in value.items() if not is_foreign(key)}
        if isinstance(value, list):
            return [self.pruned(item) for item in value if not is_foreign(item)]
        return value


def _copy(order: Order, path: str) -> None:
    source, target = f"{order.source}/{path}", f"{order.project}/{path}"
    if not volume.is_direct(order.project, path):
        return
    if os.path.islink(source) or os.path.isfile(source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        volume.remove(order.project, path)
        shutil.copy2(source, target, follow_symlinks=False)


def _copy_settings(order: Order, project: Project, path: str) -> None:
    _copy(order, path)
    content = volume.read(order.project, path) if path.endswith(".json") else None
    with suppress(ValueError, RecursionError):
        whole = json.loads(re.sub(rb"(?m)^\s*//.*", b"", content or b""))
        if (share := project.pruned(whole)) != whole:
            volume.write(order.project, path, json.dumps(share, indent=2).encode())


def _copy_lines(order: Order, project: Project, path: str) -> None:
    if lines := [line for line in project.lines([path]) if project.has_line(line)]:
        volume.write(order.project, path, b"".join(lines))


def _copy_opencodes_database(order: Order, project: Project) -> None:
    names = [_OPENCODES_DATABASE + suffix for suffix in ("", "-wal")]
    if any(os.path.islink(f"{order.source}/{name}") for name in names):
        return
    for name in names:
        _copy(order, name)
    try:
        with closing(
            sqlite3.connect(f"{order.project}/{names[0]}", isolation_level=None)
        ) as database:
            database.create_function(
                "is_ours", 1, lambda text: project.is_named_first(str(text).encode())
            )
            database.execute("PRAGMA foreign_keys = ON")
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            for table, condition in {
                "session": "is_ours(directory) IS NOT 1",
                "workspace": "is_ours(directory) IS NOT 1",
                "project_directory": "is_ours(directory) IS NOT 1",
                "event_sequence": "aggregate_id NOT IN (SELECT id FROM session)",
                "project": "id NOT IN (SELECT project_id FROM session)",
            }.items():
                if table in tables:
                    database.execute(f"DELETE FROM {table} WHERE {condition}")
            database.execute("VACUUM")
    except sqlite3.Error:  # What cannot be divided stays in the old volume.
        for suffix in ("", "-wal", "-shm"):
            volume.remove(order.project, names[0] + suffix)


def _matching(root: str, patterns: Iterable[str]) -> list[str]:
    found = (glob.glob(pattern, root_dir=root, include_hidden=True) for pattern in patterns)
    return sorted(path for paths in found for path in paths if volume.is_direct(root, path))


def copy_share(order: Order) -> None:
    project, root = Project(order), order.source
    conversations, traces = _matching(root, order.conversations), _matching(root, order.traces)
    for conversation in filter(project.owns, conversations):
        project.claim(conversation)
    own_traces = set(project.traces_among(traces))
    for path in (
        *project.files,
        *(file for t in own_traces for file in volume.files_below(root, t)),
    ):
        _copy(order, path)

    divided = {
        file for each in (*conversations, *traces) for file in volume.files_below(root, each)
    }
    imported = tuple(f"{top}/" for top in order.imports)
    for path in volume.files_below(root, ""):
        if path == _OPENCODES_DATABASE:
            _copy_opencodes_database(order, project)
        elif path in divided:
            continue
        elif path.startswith(imported) or not (
            path.endswith(".jsonl") or _DASHED_FOLDER.search(path)
        ):
            if order.inherits_settings:
                _copy_settings(order, project, path)
        # A file of lines from every project, such as the history of prompts.
        elif order.conversations:
            _copy_lines(order, project, path)
        elif project.owns(path) or (order.inherits_settings and project.owns(path) is None):
            # The file may be a conversation of an agent that the settings define.
            _copy(order, path)
    for folder, folders, files in os.walk(order.project):
        for name in (*folders, *files):
            os.lchown(f"{folder}/{name}", *order.user)
