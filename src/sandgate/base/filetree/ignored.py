"""The ignored files that may be somebody's work, such as a database or the results of a run."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from sandgate.base.filetree import desktop_files
from sandgate.base.filetree.tree import Attempt, fields

# Dependencies, caches and build output, which a command makes again.
_GENERATED_NAMES = """
    node_modules bower_components vendor Pods .yarn .pnpm-store .npm .bundle .venv venv .tox .nox
    .eggs __pypackages__ __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache
    .import_linter_cache .gradle .kotlin .dart_tool .terraform .turbo .parcel-cache .vite .angular
    .next .nuxt .svelte-kit .astro .docusaurus .eslintcache .zig-cache zig-out .build .stack-work
    build _build dist dist-newstyle target obj deps coverage htmlcov .coverage .nyc_output
"""
_GENERATED = frozenset(_GENERATED_NAMES.split())
_GENERATED_ENDINGS = (".pyc", ".pyo", ".o", ".class", ".tsbuildinfo", ".egg-info")
_MARKS_OF_A_CACHE = ("pyvenv.cfg", "CACHEDIR.TAG")


def _is_generated(name: str) -> bool:
    return name in _GENERATED or name.endswith(_GENERATED_ENDINGS) or desktop_files.includes(name)


def listed(git: Attempt) -> list[str]:
    """Every ignored path. A folder with only ignored files is listed in place of those files."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    paths = fields(git("ls-files", *options).out)
    return [path.rstrip("/") for path in paths]


def _files_at(root: str, path: str) -> Iterator[tuple[str, str]]:
    waiting = [path]
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            status = os.lstat(f"{root}/{path}")
            if stat.S_ISREG(status.st_mode):
                yield path, f"{status.st_size} {status.st_mtime_ns}"
            elif stat.S_ISDIR(status.st_mode):
                names = os.listdir(f"{root}/{path}")
                if not any(mark in names for mark in _MARKS_OF_A_CACHE):
                    waiting += (f"{path}/{name}" for name in names if not _is_generated(name))


def possible_work(git: Attempt, root: str) -> Iterator[tuple[str, str]]:
    """Each ignored file that may be work, with a stamp that changes when the file does."""
    for path in listed(git):
        if not any(map(_is_generated, path.split("/"))):
            yield from _files_at(root, path)
