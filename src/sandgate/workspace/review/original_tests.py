"""Finds the tests that an agent has changed, and their original versions to put back."""

from __future__ import annotations

import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.base.serialization import MALFORMED, Json
from sandgate.config.globs import Globs, exactly
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import Change, TreeEntry

_TESTS = (
    *("test/", "tests/", "__tests__/", "spec/", "e2e/", "*.Tests/", "testdata/", "__snapshots__/"),
    *("test.*", "tests.*", "test_*", "test-*", "*_test.*", "*_tests.*", "*-test.*", "*.test.*"),
    *("*_spec.rb", "*.spec.[cm][jt]s", "*.spec.[jt]s", "*.spec.[jt]sx", "*Test.*", "*Tests.*"),
    *("*.feature", "*.bats"),
)
# These files decide which tests run, so adding one counts as much as changing one.
_TEST_RUNNER_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "noxfile.py"),
    *("/pytest.py", "/pytest/", "/unittest.py", "/unittest/", "sitecustomize.py"),
    *(".rspec", "phpunit.xml*", ".mocharc*", ".npmrc"),
    *("jest.config.*", "vitest.config.*", "playwright.config.*", "ava.config.*"),
)
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile",),
    "rake": ("Rakefile",),
}
_SHELLS = ("sh", "bash", "zsh", "source", ".")
_INTERPRETERS = re.compile(r"python[\d.]*|node|ruby|php|perl")
_CHECKING_NAME = re.compile(r"(?<![a-z])(check|test|verify)s?(?![a-z])", re.IGNORECASE)
_MAX_MANIFEST = 1 << 20


def run_by(check: str) -> list[str]:
    """Patterns for the scripts that the command `check` runs.

    A file that the command only takes as input is left out, since it may be the very file that the
    agent was asked to fix.
    """
    found: list[str] = []
    for command in re.split(r"[;&|()\n]", check):
        words = [word.strip("'\"") for word in command.split() if not re.match(r"-|\w+=", word)]
        program, script = [*words, "", ""][:2]
        found += _TASK_FILES.get(program, ())
        is_checker = _INTERPRETERS.fullmatch(program) and _CHECKING_NAME.search(
            posixpath.basename(script)
        )
        path = posixpath.normpath(script if program in _SHELLS or is_checker else program)
        if (program in _SHELLS or is_checker or "/" in program) and not path.startswith(
            ("/", "..")
        ):
            # Match in any folder, since the command may change its folder first.
            found.append(f"**/{exactly(path).lstrip('/')}")
    return found


def _scripts_run(scripts: Json, check: str) -> set[str]:
    """The names of the npm scripts that test: `test*`, and any that `check` or these call."""
    found, waiting = set[str](), [check, *(name for name in scripts if name.startswith("test"))]
    while waiting:
        named = scripts.keys() & re.findall(r"[\w:-]+", waiting.pop())
        waiting += [scripts[name] for name in named - found]
        found |= named
    return found | {when + name for name in found for when in ("pre", "post")}


def with_test_scripts(old: Json, new: Json, check: str) -> Json:
    """The package.json `new`, with the test scripts and test runners' settings of `old`."""

    def restored(before: Json, after: Json, keys: Collection[str]) -> Json:
        kept = {key: value for key, value in after.items() if key not in keys}
        return kept | {key: value for key, value in before.items() if key in keys}

    before = old.get("scripts", {})
    scripts = restored(before, new.get("scripts", {}), _scripts_run(before, check))
    manifest = restored(old, new, ("jest", "mocha", "ava"))
    return manifest | {"scripts": scripts} if scripts else manifest


def _content(git: HostGit, entry: TreeEntry | None) -> bytes:
    if not entry:
        return b""
    return git.run("cat-file", "blob", entry.id, limit=_MAX_MANIFEST)


def _runner_settings(name: str, text: str) -> object:
    """The part of a general settings file that configures the test runner."""
    if name == "pyproject.toml":
        return tomllib.loads(text).get("tool", {}).get("pytest")
    part = r"^\[tool:pytest\].*?(?=^\[|\Z)" if name == "setup.cfg" else r"\btest\s*:.*"
    return "".join(re.findall(part, text, re.MULTILINE | re.DOTALL)).split()


def _manifest_to_test_with(git: HostGit, change: Change, check: str) -> TreeEntry | None:
    """The version to test with, for a file that may be partly about tests, such as package.json."""
    name = posixpath.basename(change.path)
    if name in ("pyproject.toml", "setup.cfg") or name.startswith("vite.config."):
        texts = (_content(git, entry).decode("utf-8-sig") for entry in (change.old, change.new))
        before, after = (_runner_settings(name, text) for text in texts)
        return change.new if before == after else change.old
    if name != "package.json" or not change.old or not change.new:
        return change.new
    old, new = (json.loads(_content(git, entry)) for entry in (change.old, change.new))
    restored = with_test_scripts(old, new, check)
    if restored == new:
        return change.new
    blob = git.text("hash-object", "-w", "--stdin", stdin=json.dumps(restored).encode())
    return TreeEntry(change.old.mode, blob)


def among(paths: Iterable[str], patterns: Sequence[str]) -> Iterator[str]:
    """Those of the paths that are tests."""
    tests = Globs((*_TESTS, *patterns))
    return (path for path in paths if path in tests)


def to_put_back(
    git: HostGit, old: str, new: str, check: str, patterns: Sequence[str]
) -> tuple[dict[str, TreeEntry | None], dict[str, TreeEntry | None]]:
    """The edits to the tree `new` that would give it the tests of `old`.

    The first mapping gives each changed test or test runner's file the version to put back. The
    second gives each new test None, which removes it.
    """
    tests, runners = Globs((*_TESTS, *patterns)), Globs((*_TEST_RUNNER_FILES, *run_by(check)))
    exempt = Globs(pattern[1:] for pattern in patterns if pattern.startswith("!"))
    changed: dict[str, TreeEntry | None] = {}
    added: dict[str, TreeEntry | None] = {}
    for change in objects.changes(git, old, new):
        path, wanted = change.path, change.new
        if path in exempt:
            continue
        if path in runners or (change.old and path in tests):
            wanted = change.old
        elif path in tests:
            added[path] = None
        else:
            # A malformed manifest is left as it is, and the tools that read it will report the
            # fault.
            with logs.ignoring(SandgateError, *MALFORMED, AttributeError, TypeError):
                wanted = _manifest_to_test_with(git, change, check)
        if wanted != change.new:
            changed[path] = wanted
    return changed, added
