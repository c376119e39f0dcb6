"""The commands that install a project's dependencies, as its lock files and manifests suggest.

The commands are made of fixed words and of paths, and hold no other text from the project.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from msgspec import Struct

from sandgate.images.toolchains.project_files import ProjectFolder

_FOR_TESTS = ("dev", "test", "tests", "testing")
_NO_PART = re.compile(
    r"(?i)[._].*|docs?|examples?|samples?|demos?|bench\w*|fixtures?|vendor|tests?|tools?|site|website"
)
_MOST_PARTS = 4


class Install(Struct, frozen=True):
    command: str
    tool: str = ""  # What runs the command, if the image lacks it.


def _for_node(folder: ProjectFolder) -> Install | None:
    if not folder.has("package.json"):
        return Install("deno install --frozen", "deno") if folder.has("deno.lock") else None
    frozen = "--immutable" if folder.has(".yarnrc.yml") else "--frozen-lockfile"
    by_lock = {
        "pnpm-lock.yaml": Install("pnpm install --frozen-lockfile", "pnpm"),
        "yarn.lock": Install(f"yarn install {frozen}", "yarn"),
        "bun.lock*": Install("bun install --frozen-lockfile", "bun"),
        "package-lock.json": Install("npm ci"),
        "npm-shrinkwrap.json": Install("npm ci"),
    }
    locked = next((install for lock, install in by_lock.items() if folder.first_of(lock)), None)
    sections = ("dependencies", "devDependencies", "workspaces")
    if locked or not any(folder.json("package.json", section) for section in sections):
        return locked
    if str(folder.json("package.json", "packageManager")).startswith("pnpm"):
        return Install("pnpm install --no-lockfile", "pnpm")
    return Install("npm install --no-package-lock")


def _for_tests_in(folder: ProjectFolder, *keys: str) -> list[str]:
    named = folder.toml("pyproject.toml", *keys)
    return [name for name in _FOR_TESTS if isinstance(named, dict) and name in named]


def _for_python(folder: ProjectFolder) -> Install | None:
    extras = _for_tests_in(folder, "project", "optional-dependencies")
    groups = "".join(f" --group {name}" for name in _for_tests_in(folder, "dependency-groups"))
    if folder.has("uv.lock"):
        return Install("uv sync --frozen" + "".join(f" --extra {name}" for name in extras) + groups)
    if folder.has("poetry.lock"):
        return Install("poetry install", "poetry")
    if folder.has("pdm.lock"):
        return Install("pdm sync", "pdm")
    if folder.has("Pipfile.lock"):
        return Install("pip install pipenv && pipenv sync --dev")
    forms = ("requirements[-_]{}.txt", "{}[-_]requirements.txt", "requirements/{}.txt")
    patterns = (form.format(name) for name in _FOR_TESTS for form in forms)
    wanted = [f"-r {file}" for file in folder.matching("requirements.txt", *patterns)]
    if folder.has("setup.py") or folder.toml("pyproject.toml", "project"):
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    if groups:  # Debian's pip is too old for groups.
        return Install(
            " ".join(["uv pip install --python python3 --prefix ~/.local", *wanted]) + groups
        )
    return Install(" ".join(["pip install", *wanted])) if wanted else None


def _if_has(file: str, command: str, tool: str) -> Callable[[ProjectFolder], Install | None]:
    return lambda folder: Install(command, tool) if folder.has(file) else None


_ECOSYSTEMS = (
    _for_node,
    _for_python,
    _if_has("Gemfile", "bundle install", "ruby"),
    _if_has("composer.json", "composer install --no-interaction", "php"),
    _if_has("go.sum", "go mod download", "go"),
    _if_has("Cargo.lock", "cargo fetch --locked", "rust"),
    _if_has(
        "mix.lock", "mix local.hex --force && mix local.rebar --force && mix deps.get", "elixir"
    ),
)


class _Committed(ProjectFolder):
    """A folder as the sandbox has it, without the files that git does not track."""

    def __init__(self, root: Path, below: str, tracked: Collection[str]) -> None:
        super().__init__(root, below, [])
        self._tracked = tracked

    def has(self, file: str) -> bool:
        return self.name_of(file) in self._tracked and super().has(file)


def find(root: Path, tracked: Collection[str]) -> Iterator[Install]:
    """For each language, the root's command. Failing that, those of the top folders, such as web/.

    Only the latter name their tool, since the root's tools are found at each start anyway.
    """
    tops = {path.partition("/")[0] for path in tracked if path.count("/") == 1}
    parts = sorted(name for name in tops if name.isprintable() and not _NO_PART.fullmatch(name))
    for ecosystem in _ECOSYSTEMS:
        if at_root := ecosystem(_Committed(root, "", tracked)):
            yield Install(at_root.command)
            continue
        found = {
            name: each for name in parts if (each := ecosystem(_Committed(root, name, tracked)))
        }
        for name, each in found.items() if len(found) <= _MOST_PARTS else ():
            yield Install(f"(cd {shlex.quote(f'./{name}')} && {each.command})", each.tool)
