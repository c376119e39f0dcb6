"""Finds the project's files that run when the user commits, installs or opens it. Pure.

The search begins at start files: hooks, manifests and editors' tasks. It follows what they call or
import. A file that a command only takes as input, as a linter or a test runner does, is not
followed.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from sandgate.config.globs import Globs
from sandgate.workspace.review import manifests

# The start files: commands or programs that some tool runs without being asked.
_START_FILES = Globs(
    (
        *(".husky", ".githooks", ".git-hooks", ".hooks", "git-hooks/", "githooks/", ".huskyrc*"),
        *(".pre-commit-config.y*ml", "lefthook*.y*ml", ".lefthook*", ".overcommit.yml"),
        *(".lintstagedrc*", "lint-staged.config.*", ".simple-git-hooks*"),
        *(".envrc", ".envrc.*", "mise.toml", ".mise.toml", "**/.vscode/tasks.json"),
        *("**/.claude/settings*.json", ".mcp.json", "**/.gemini/settings.json"),
        *("**/.qwen/settings.json", "**/.cursor/*.json", "**/.codex/*.toml", "**/.codex/*.json"),
        *("/setup.py", "hatch_build.py", "pdm_build.py", "build.rs", "extconf.rb", ".pnpmfile.*js"),
        *("Gemfile", "eslint.config.*", "prettier.config.*", "commitlint.config.*"),
    ),
    ignore_case=True,
)
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TASK_FILES = {"just": "justfile", "rake": "Rakefile", "task": "Taskfile.yml"}
_INTERPRETERS = (
    r"(?:ba|z|da)?sh|source|source_env\w*|\.|node|tsx|ts-node|zx|bun|deno|python[\d.]*|ruby|php"
    r"|perl|pwsh|java|run|exec|env|npx"
)
_COMMAND_START = (
    r"""^|[;&|(`@]|\b(?:then|do|else|if)\s|\b(?:entry|run|command|cmd|script|enter)["']?\s*[:=]"""
)
_CALL = re.compile(
    rf"(?:{_COMMAND_START}|(?<![\w./-])(?:{_INTERPRETERS})(?=[\s\"']))"
    r"""(?:[\s"',\[\]{}:]|\bargs\b|-[\w=-]+\s|\w+=\S*\s)*+(?=([\w./$@{}+-]+))""",
    re.MULTILINE,
)
# A variable that stands for a folder, such as "$(dirname "$0")/" or ${workspaceFolder}/. Its value
# is unknown, so the rest of the path is tried in each likely folder.
_FOLDER_VARIABLE = re.compile(r"""(?:\$\([^()]*(?:\([^()]*\))?[^()]*\)|\$\{[^}]*\}|\$\w+)["']?/""")
_IMPORTS = {
    r"\.[cm]?[jt]sx?": r"""(?:\brequire|\bimport|\bfrom)[\s(]*["'](\.[^"']+)""",
    r"\.rb|Gemfile|Rakefile": r"""\b(?:require_relative|require|load|eval_gemfile)[\s(]*["']([^"']+)""",
    r"\.php": r"""\b(?:require|include)(?:_once)?\b[^"';]*["']/?([^"']+)""",
    r"\.rs": r"""\bmod\s+(\w+)\s*;|(?:#\[path\s*=|include!\()\s*"([^"]+)""",
}
# A path in a program's text is only data, unless the program can run or load a file by its name.
_PROGRAM = re.compile(r"\.(?:[cm]?[jt]sx?|py|rs)\Z")
_LIST_OF_COMMANDS = re.compile(r"lint-?staged|git-hooks|huskyrc")
_STARTS_PROCESSES = re.compile(
    r"child_process|execa|shelljs|cross-spawn|tinyexec|\bzx\b|Bun\.|Deno\.|subprocess|runpy"
    r"|Command::|\b(?:exec|spawn|system|popen)\w*\("
)
_PYTHON_IMPORT = re.compile(r"(?m)^\s*(?:from\s+([\w.]+)\s+)?import\s+\(?([\w., ]+)")
_ENDINGS = (
    *("", ".js", ".cjs", ".mjs", ".ts", ".py", ".rb", ".rs", "/index.js", "/index.ts"),
    *("/__init__.py", "/__main__.py", "/mod.rs", "/main.go"),
)
_MOST_FOLLOWED = 2000


class Called(Struct, frozen=True):
    files: dict[str, str]  # Maps each file that runs to the start file that leads to it.
    # Files of which only named parts run, such as a Makefile's targets. Maps the path and then the
    # part's name to the part's text and the start file that leads to it.
    parts: dict[str, dict[str, tuple[str, str]]]


def make_recipes(text: str) -> dict[str, str]:
    """Map each target of a Makefile to its recipe, with its prerequisites on the first line."""
    rules = re.findall(r"(?m)^([^\s:=#][^:=#\n]*):(?!=)(.*(?:\n(?:\t.*|(?=\n)))*)", text)
    recipes: dict[str, str] = {}
    for targets, recipe in rules:
        for target in targets.split():
            recipes[target] = recipes.get(target, "") + recipe.rstrip()
    return recipes


def parts_of(path: str, text: str) -> dict[str, str]:
    return manifests.scripts_of(text) if path.endswith(".json") else make_recipes(text)


def _python_modules(text: str) -> Iterator[str]:
    for package, names in _PYTHON_IMPORT.findall(text):
        relative = package.lstrip(".")
        up = "../" * (len(package) - len(relative) - 1)
        for name in (part.split()[0] for part in names.split(",") if part.strip()):
            steps = [*filter(None, relative.split(".")), *name.split(".")]
            yield from (up + "/".join(steps[: length + 1]) for length in range(len(steps)))


class _Search:
    def __init__(
        self, paths: Collection[str], read: Callable[[list[str]], Mapping[str, bytes]]
    ) -> None:
        self._paths, self._read = paths, read
        self._waiting: list[str] = []
        self.found = Called({}, {})

    def _text(self, path: str) -> str:
        return self._read([path]).get(path, b"").decode(errors="replace")

    def _reach(self, name: str, folders: Iterable[str], start: str) -> None:
        if name.startswith("**/"):
            candidates = [path for path in self._paths if fnmatchcase(f"/{path}", name[1:])]
        else:
            stems = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
            candidates = [stem + ending for stem in stems for ending in _ENDINGS]
        for path in candidates:
            if path in self._paths and path not in self.found.files:
                self.found.files[path] = start
                self._waiting.append(path)

    def _reach_part(self, path: str, name: str, parts: Mapping[str, str], start: str) -> None:
        reached = self.found.parts.setdefault(path, {})
        if name in reached or name not in parts:
            return
        reached[name], text = (parts[name], start), parts[name]
        if not path.endswith(".json"):
            prerequisites, _, text = text.partition("\n")
            for target in prerequisites.split():
                self._reach_part(path, target, parts, start)
        self.follow_commands(text.replace("$(MAKE)", "make"), [posixpath.dirname(path)], start)

    def _follow_runners(self, text: str, folder: str, start: str) -> None:
        for name in ("package.json", "composer.json"):
            path = posixpath.normpath(posixpath.join(folder, name))
            scripts = manifests.scripts_of(self._text(path))
            for script in manifests.npm_scripts_named(scripts, text):
                self._reach_part(path, script, scripts, start)
        for arguments in re.findall(r"(?<![\w./-])make\b([^;&|\n]*)", text):
            for path in (posixpath.normpath(posixpath.join(folder, name)) for name in _MAKEFILES):
                recipes = make_recipes(self._text(path))
                named = recipes.keys() & re.findall(r"[\w./-]+", arguments)
                for target in named or [name for name in recipes if name[0] != "."][:1]:
                    self._reach_part(path, target, recipes, start)

    def follow_commands(self, text: str, folders: list[str], start: str) -> None:
        text = _FOLDER_VARIABLE.sub("./", re.sub(r"(?m)^\s*#.*", "", text).replace('\\"', '"'))
        moves = re.findall(r"(?:\bcd|\s-C|--prefix|--cwd)[ =]+[\"']?([\w./-]+)", text)
        folders = list({*folders, *(posixpath.join(here, to) for here in folders for to in moves)})
        for word in set(_CALL.findall(text)):
            if "/" in word or "." in word.strip("."):
                self._reach(word, folders, start)
            elif word in _TASK_FILES:
                self._reach(_TASK_FILES[word], folders, start)
        # Node runs a script whose name is given without its extension.
        for module in re.findall(r"\bnode\s+(\w[\w-]*)", text):
            self._reach(module, folders, start)
        for module in re.findall(r"\bpython[\d.]*\s+-m\s*([\w.]+)", text):
            self._reach(module.replace(".", "/"), folders, start)
        for folder in folders:
            self._follow_runners(text, folder, start)

    def follow_file(self, path: str, text: str, start: str) -> None:
        folder, first_line = posixpath.dirname(path), text.partition("\n")[0]
        interpreter = first_line if first_line.startswith("#!") else ""
        if path.endswith(".py") or "python" in interpreter:
            for module in _python_modules(text):
                self._reach(module, [folder, "", "src"], start)
        kind = f"{path}.js" if "node" in interpreter else path
        for ending, pattern in _IMPORTS.items():
            if re.search(rf"(?:{ending})\Z", kind):
                for found in re.finditer(pattern, text):
                    self._reach(found[found.lastindex or 0], [folder], start)
        is_program = _PROGRAM.search(kind) and not _LIST_OF_COMMANDS.search(path)
        if not is_program or _STARTS_PROCESSES.search(text):
            self.follow_commands(text, [folder, posixpath.dirname(folder), ""], start)

    def follow_manifest(self, path: str, content: bytes) -> None:
        parts, folders = manifests.read(path, content), [posixpath.dirname(path)]
        if parts.commands:
            self.follow_commands("\n".join(parts.commands), folders, path)
        for script in parts.scripts:
            self._reach(script, folders, path)

    def finish(self) -> Called:
        while self._waiting and len(self.found.files) < _MOST_FOLLOWED:
            batch, self._waiting = self._waiting, []
            for path, content in self._read(batch).items():
                self.follow_file(path, content.decode(errors="replace"), self.found.files[path])
        return self.found


def find(
    paths: Collection[str],
    read: Callable[[list[str]], Mapping[str, bytes]],
    own_hooks: Mapping[str, bytes],
) -> Called:
    """Search the project's `paths` for the files that run without being asked.

    `read` returns the contents of those of the given files that exist. `own_hooks` are the hooks
    and commands that the user's git runs in the original, by name.
    """
    search = _Search(paths, read)
    for name, content in own_hooks.items():
        search.follow_file(name, content.decode(errors="replace"), name)
    for path, content in read([p for p in paths if manifests.can_run_files(p)]).items():
        search.follow_manifest(path, content)
    for path, content in read([path for path in paths if path in _START_FILES]).items():
        search.follow_file(path, content.decode(errors="replace"), path)
    return search.finish()
