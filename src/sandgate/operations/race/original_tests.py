"""Finds the tests that an entry has changed, and puts the original ones back."""

from __future__ import annotations

import json
import posixpath
import re
import tomllib
from collections.abc import Sequence

from sandgate.config.globs import Globs
from sandgate.errors import SandgateError
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change, Entry
from sandgate.serialization import MALFORMED, Json

_TESTS = (
    *("test/", "tests/", "__tests__/", "spec/", "specs/", "e2e/", "*.Tests/"),
    *("testdata/", "__snapshots__/", "test.*", "tests.*", "test_*", "test-*"),
    *("*_test.*", "*_tests.*", "*-test.*", "*.test.*", "*_spec.*", "*.spec.*"),
    *("*Test.*", "*Tests.*", "*Spec.*", "*.feature", "*.bats"),
)
# These decide which tests run, so a new one counts as much as a changed one.
_RUNNERS = Globs(
    (
        *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "noxfile.py"),
        *("/pytest.py", "/unittest.py", "sitecustomize.py", ".rspec", "phpunit.xml*", ".mocharc*"),
        *("jest.config.*", "vitest.config.*", "playwright.config.*", "ava.config.*"),
    )
)
_READ_BY = {"make": ("Makefile", "GNUmakefile"), "just": ("justfile",), "rake": ("Rakefile",)}
_CHECKING_SCRIPT = re.compile(r"check|test|verify|lint|\bci\b|\.sh$", re.IGNORECASE)
_MAX_MANIFEST = 1 << 20


def named_by(check: str) -> set[str]:
    """Files that the command runs. One that it merely names may be the very file to fix."""
    words = re.findall(r"[\w./-]+", check)
    scripts = {posixpath.normpath(word) for word in words if _CHECKING_SCRIPT.search(word)}
    return scripts | {file for word in words for file in _READ_BY.get(word, ())}


def with_test_scripts(old: Json, new: Json, check: str) -> Json:
    """A package.json that keeps its new dependencies, but runs the tests as before."""
    words = re.findall(r"[\w:-]+", check)
    before, scripts = old.get("scripts", {}), dict(new.get("scripts", {}))
    for name in {*before, *scripts}:
        main = re.sub(r"^(pre|post)", "", name)
        is_run = main.startswith("test") or main in words or name in words
        if is_run and name in before:
            scripts[name] = before[name]
        elif is_run and main != name and main in before:  # It would run beside the original.
            del scripts[name]
    runners = ("jest", "mocha", "ava")
    kept = {key: value for key, value in new.items() if key not in runners}
    kept |= {key: old[key] for key in runners if key in old}
    return kept | {"scripts": scripts} if scripts else kept


def _content(git: HostGit, entry: Entry | None) -> bytes:
    if not entry:
        return b""
    return git.run("cat-file", "blob", entry.id, limit=_MAX_MANIFEST)


def _pytest_settings(git: HostGit, entry: Entry | None) -> object:
    return tomllib.loads(_content(git, entry).decode("utf-8-sig")).get("tool", {}).get("pytest")


def _manifest_to_judge(git: HostGit, change: Change, check: str) -> Entry | None:
    """For a file that is only partly about the tests."""
    name = posixpath.basename(change.path)
    if name == "pyproject.toml":
        is_same = _pytest_settings(git, change.old) == _pytest_settings(git, change.new)
        return change.new if is_same else change.old
    if name != "package.json" or not change.old or not change.new:
        return change.new
    old, new = (json.loads(_content(git, entry)) for entry in (change.old, change.new))
    restored = with_test_scripts(old, new, check)
    if restored == new:
        return change.new
    blob = git.text("hash-object", "-w", "--stdin", stdin=json.dumps(restored).encode())
    return Entry(change.old.mode, blob)


def to_put_back(
    git: HostGit, old: str, new: str, check: str, patterns: Sequence[str]
) -> dict[str, Entry | None]:
    """What each changed test is to be while the entry is judged. New tests stay."""
    tests, scripts = Globs((*_TESTS, *patterns)), named_by(check)
    exempt = Globs(pattern[1:] for pattern in patterns if pattern.startswith("!"))
    found = {}
    for change in objects.changes(git, old, new):
        path, wanted = change.path, change.old
        if path in exempt:
            continue
        if not (path in _RUNNERS or (change.old and (path in tests or path in scripts))):
            try:
                wanted = _manifest_to_judge(git, change, check)
            except (SandgateError, *MALFORMED, AttributeError, TypeError):  # Its tools will say so.
                wanted = change.new
        if wanted != change.new:
            found[path] = wanted
    return found
