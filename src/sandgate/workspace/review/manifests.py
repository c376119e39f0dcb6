"""What a package manager's or build tool's file runs, and where it fetches from. Pure.

Each reader returns the parts of a file that matter, so that two versions can be compared. An
ordinary change, such as a new dependency from the usual registry, changes neither part.
"""

from __future__ import annotations

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

_NPM_LIFECYCLE = re.compile(
    r"(?:pre|post)?(?:install|prepare|pack|dependencies)|prepublish|pnpm:.*"
)
_NPM_HOOK_KEYS = ("husky", "simple-git-hooks", "lint-staged", "gitHooks", "pre-commit")
_NPM_DEPENDENCY_KEYS = re.compile(r"(?i).*dependencies|overrides|resolutions|packageManager")
# An address, or npm's short form for a repository on GitHub.
_NPM_ADDRESS = re.compile(
    r".*://.*|(?:git|github|gitlab|bitbucket|gist)[:@+].*|\w[\w.-]*/[\w.-]+(?:#.*)?"
)
_ADDRESS = re.compile(r"(?:[\w+]+://|\bgit@)[^\s\"'<>,)\]]+")
_LOCKED_LINE = re.compile(
    r"(?im)^(?!\s*#).*\b(?:resolved|resolution|tarball|source|remote|url|registry|git)\b.*$"
)
# The keys of a JSON lock file that hold only funding and documentation links, and no downloads.
_DOCUMENTATION_KEYS = (
    "funding",
    "support",
    "authors",
    "homepage",
    "_readme",
    "deprecated",
    "description",
)
# The usual registries. The ones for npm and Python are not listed, because they are read from the
# image: see `findings.Project.registries`.
_USUAL_HOSTS = re.compile(
    r"rubygems\.org|index\.crates\.io|github\.com/rust-lang/crates\.io-index|api\.nuget\.org"
)
_STRING = r"""(?:"[^"$#\\]*"|'[^'\\]*')"""
_PLAIN_GEMFILE_LINE = re.compile(
    rf"(?:gem|ruby|\w+\.add_\w*dependency)[ (]*{_STRING}"
    rf"(?:, *(?:(?:require|groups?|platforms?): *)?(?:{_STRING}|false|:\w+|%i\[[\w ]*\]|\[[:\w, ]*\]))*\)?"
    rf"|(?:group|platforms?) [:\w, ]+ do|end|gemspec|\w+\.(?:version|summary|description) *= *{_STRING}"
)
_PLAIN_GRADLE_LINE = re.compile(
    r"\w*(?:[iI]mplementation|[aA]pi|[cC]ompileOnly|[rR]untimeOnly|include)"
    rf"[ (]*(?:(?:platform|project)\()?(?:{_STRING}|libs(?:\.\w+)+)\)*"
    rf"|(?:version|group|description|versionName|versionCode) *=? *(?:{_STRING}|\d+)"
    r"|dependencies *\{|\}"
)


class Parts(Struct, frozen=True):
    # What runs at an install or an import, in any form that can be compared between two versions.
    runs: Any = None
    sources: frozenset[str] = frozenset()  # Addresses, other than the usual registries.
    commands: tuple[str, ...] = ()  # Shell commands that the manifest runs.
    scripts: tuple[str, ...] = ()  # Files that the manifest runs, relative to its folder.


def _strings_in(value: Any, skipped: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from () if key in skipped else _strings_in(item, skipped)
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item, skipped)


def _value_at(table: Any, path: str) -> Any:
    for key in path.split("."):
        table = table.get(key) if isinstance(table, Mapping) else None
    return table


def _addresses(*texts: str) -> frozenset[str]:
    found = (address for text in texts for address in _ADDRESS.findall(text))
    return frozenset(a for a in found if not _USUAL_HOSTS.fullmatch(place_of(a)))


def place_of(address: str) -> str:
    """The host in an address.

    For a host such as GitHub, where anybody can publish, the repository is included.
    """
    host, *path = re.split(r"[/:#?]", re.sub(r"^[\w+]+://(?:[^/@]*@)?|^git@", "", address))
    is_shared = re.search(r"github|gitlab|bitbucket", host)
    repository = path[1:3] if host == "api.github.com" else path[:2]
    return "/".join([host, *repository]).removesuffix(".git") if is_shared else host


def _lock_file(text: str) -> Parts:
    """Read a lock file.

    Its addresses change with each version of a package, so only their hosts and repositories are
    compared.
    """
    # Bun's lock file looks like JSON, but has trailing commas.
    if text.lstrip().startswith("{") and not re.search(r",\s*\}", text):
        lines = list(_strings_in(json.loads(text), _DOCUMENTATION_KEYS))
    else:
        lines = _LOCKED_LINE.findall(text)
    return Parts(sources=frozenset(map(place_of, _addresses(*lines))))


def _composer_lock(text: str) -> Parts:
    """Read a composer.lock, leaving out the packages that come through Packagist.

    Each of those is fetched from its author's own repository, so a new address is nothing unusual.
    """
    lock = json.loads(text or "{}")
    packages = [*lock.get("packages", []), *lock.get("packages-dev", [])]
    others = [p for p in packages if "packagist.org" not in p.get("notification-url", "")]
    addresses = _addresses(*_strings_in([[p.get("source"), p.get("dist")] for p in others]))
    return Parts(sources=frozenset(map(place_of, addresses)))


def npm_scripts_named(scripts: Mapping[str, str], command: str) -> set[str]:
    """The scripts that a command runs through a package manager, with their pre/post scripts."""
    runners = r"\b(?:npm|pnpm|yarn|bun|composer|run-[sp]|npm-run-all|turbo|node --run)\b[^;&|\n]*"
    words = {
        word for call in re.findall(runners, command) for word in re.findall(r"[\w:*-]+", call)
    }
    # A Composer script calls another as `@name`.
    words |= set(re.findall(r"^@([\w:-]+)", command, re.MULTILINE))
    named = {name for name in scripts if any(fnmatchcase(name, word) for word in words)}
    return named | {when + name for name in named for when in ("pre", "post")} & scripts.keys()


def scripts_of(text: str) -> dict[str, str]:
    """The scripts of a package.json or a composer.json, by name."""
    try:
        scripts = json.loads(text)["scripts"]
        return {name: "\n".join(_strings_in(script)) for name, script in scripts.items()}
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        return {}


def _with_callees(scripts: Mapping[str, str], steps: dict[str, str]) -> dict[str, str]:
    while called := npm_scripts_named(scripts, "\n".join(steps.values())) - steps.keys():
        steps |= {name: scripts[name] for name in called}
    return steps


def _package_json(text: str) -> Parts:
    manifest, scripts = json.loads(text or "{}"), scripts_of(text)
    steps = {name: script for name, script in scripts.items() if _NPM_LIFECYCLE.fullmatch(name)}
    steps |= {
        f" {key}": "\n".join(_strings_in(manifest[key]))
        for key in _NPM_HOOK_KEYS
        if key in manifest
    }
    steps = _with_callees(scripts, steps)
    lists = [value for key, value in manifest.items() if _NPM_DEPENDENCY_KEYS.fullmatch(key)]
    versions = _strings_in([*lists, _value_at(manifest, "pnpm.overrides")])
    may_build = (
        manifest.get("trustedDependencies"),
        _value_at(manifest, "pnpm.onlyBuiltDependencies"),
    )
    return Parts(
        [steps, may_build],
        frozenset(version for version in versions if _NPM_ADDRESS.fullmatch(version)),
        tuple(steps.values()),
    )


def _composer_json(text: str) -> Parts:
    manifest, scripts = json.loads(text or "{}"), scripts_of(text)
    steps = {name: script for name, script in scripts.items() if re.match("pre-|post-", name)}
    steps = _with_callees(scripts, steps)
    classes = re.findall(r"(\w+)::\w+", "\n".join(steps.values()))
    return Parts(
        [steps, _value_at(manifest, "config.allow-plugins")],
        _addresses(*_strings_in(manifest.get("repositories"))),
        tuple(steps.values()),
        tuple(f"**/{name}.php" for name in classes),
    )


def _pyproject(text: str) -> Parts:
    manifest = tomllib.loads(text)
    requires = _strings_in(_value_at(manifest, "build-system.requires"))
    hooks = [
        _value_at(manifest, "tool.hatch.build.hooks"),
        _value_at(manifest, "tool.hatch.metadata.hooks"),
    ]
    targets = _value_at(manifest, "tool.hatch.build.targets") or {}
    hooks += [target["hooks"] for target in targets.values() if "hooks" in target]
    hooks += [_value_at(manifest, f"tool.{key}") for key in ("poetry.build", "setuptools.cmdclass")]
    pdm = _value_at(manifest, "tool.pdm.scripts") or {}
    steps = [script for name, script in pdm.items() if re.match("pre_|post_", name)]
    backend, folders = (
        _value_at(manifest, f"build-system.{key}") for key in ("build-backend", "backend-path")
    )
    modules = [
        f"{folder}/{str(backend).split(':')[0].replace('.', '/')}" for folder in folders or ()
    ]
    lists = [
        *(
            _value_at(manifest, f"project.{key}")
            for key in ("dependencies", "optional-dependencies")
        ),
        *(
            _value_at(manifest, key)
            for key in ("dependency-groups", "build-system.requires", "tool.uv")
        ),
        *(
            _value_at(manifest, f"tool.poetry.{key}")
            for key in ("dependencies", "dev-dependencies", "group", "source")
        ),
        _value_at(manifest, "tool.pdm.source"),
    ]
    return Parts(
        [
            backend,
            folders,
            sorted(re.split(r"[^\w.-]", name)[0] for name in requires),
            hooks,
            steps,
        ],
        _addresses(*_strings_in(lists)),
        tuple(_strings_in(steps)),
        (*modules, *(path for path in _strings_in(hooks) if path.endswith(".py"))),
    )


def _cargo(text: str) -> Parts:
    manifest = tomllib.loads(text)
    build = _value_at(manifest, "package.build")
    is_macro = bool(_value_at(manifest, "lib.proc-macro") or _value_at(manifest, "lib.proc_macro"))
    scripts = [build] if isinstance(build, str) else []
    scripts += [_value_at(manifest, "lib.path") or "src/lib.rs"] if is_macro else []
    return Parts(
        [build, is_macro, sorted(manifest.get("build-dependencies", {}))],
        _addresses(*_strings_in(manifest, ("package", "metadata", "badges"))),
        scripts=tuple(scripts),
    )


def _code_lines(text: str, comment: str) -> list[str]:
    lines = (re.sub(rf"(?:^|\s){comment}[^\"']*$", "", line).strip() for line in text.splitlines())
    return [line for line in lines if line and not line.startswith(comment)]


def _list_of_packages(text: str) -> Parts:
    return Parts(sources=_addresses(*_code_lines(text, "#")))


def _setup_cfg(text: str) -> Parts:
    options = "\n".join(re.findall(r"(?ms)^\[options.*?(?=^\[|\Z)", text))
    steps = re.findall(r"(?m)^(?:cmdclass|setup_requires)\b.*(?:\n[ \t]+.*)*", options)
    return Parts(steps, _addresses(*_code_lines(options, "#")))


def _go_mod(text: str) -> Parts:
    return Parts(sources=frozenset(re.findall(r"=>\s*(\w\S*)", text)))


def _ruby(text: str) -> Parts:
    """Read a Gemfile or a gemspec.

    Bundler runs these files as Ruby, so any line but a plain declaration counts as code that runs.
    """
    lines = [line for line in _code_lines(text, "#") if not _PLAIN_GEMFILE_LINE.fullmatch(line)]
    return Parts(
        [
            line
            for line in lines
            if not re.fullmatch(r"source ['\"]https://rubygems.org/?['\"]", line)
        ]
    )


def _gradle(text: str) -> Parts:
    """Read a Gradle script, which an IDE runs when it imports the project."""
    lines = [line for line in _code_lines(text, "//") if not _PLAIN_GRADLE_LINE.fullmatch(line)]
    return Parts(lines, scripts=tuple(re.findall(r"apply\W+from\W+([\w./-]+)", text)))


def _elements(text: str, names: str) -> list[str]:
    pattern = rf"(?is)<(?:{names})\b[^>]*/>|<({names})\b.*?</\1\s*>"
    return [" ".join(found[0].split()) for found in re.finditer(pattern, text)]


def _pom(text: str) -> Parts:
    steps = _elements(text, "plugin|extension")
    return Parts(
        [re.sub(r"<version>[^<]*</version>", "", step) for step in steps],
        _addresses(*_elements(text, "repository|pluginRepository")),
    )


def _msbuild(text: str) -> Parts:
    steps = _elements(text, "Target|UsingTask|Import|Analyzer|P(?:re|ost)BuildEvent|Sdk")
    commands = re.findall(r'Command="([^"]*)"', text)
    return Parts(steps, _addresses(*_elements(text, r"Restore\w*Sources")), tuple(commands))


_READERS: dict[str, Callable[[str], Parts]] = {
    r"package\.json": _package_json,
    r"composer\.json": _composer_json,
    r"composer\.lock": _composer_lock,
    r"pyproject\.toml": _pyproject,
    r"setup\.cfg": _setup_cfg,
    r"cargo\.toml": _cargo,
    r"go\.(?:mod|work)": _go_mod,
    r"gemfile|gems\.rb|.*\.gemspec": _ruby,
    r".*\.gradle(?:\.kts)?": _gradle,
    r"pom\.xml": _pom,
    r".*\.(?:(?:cs|fs|vb)proj|props|targets)": _msbuild,
    r".*(?:requirements|constraints).*\.(?:txt|in)|pipfile|environment\.ya?ml|pnpm-workspace\.yaml": _list_of_packages,
    r".*\.lock|(?:package-lock|npm-shrinkwrap)\.json|pnpm-lock\.yaml|pylock.*\.toml": _lock_file,
}
_NAMES = re.compile("|".join(f"({names})" for names in _READERS))


def _reader(path: str) -> Callable[[str], Parts] | None:
    folder, name = posixpath.split(path.lower())
    if posixpath.basename(folder) == "requirements" and name.endswith((".txt", ".in")):
        return _list_of_packages
    found = _NAMES.fullmatch(name)
    return list(_READERS.values())[found.lastindex - 1] if found and found.lastindex else None


def is_known(path: str) -> bool:
    return bool(_reader(path))


def can_run_files(path: str) -> bool:
    return _reader(path) in (_package_json, _composer_json, _pyproject, _cargo, _gradle, _msbuild)


def read(path: str, content: bytes) -> Parts:
    """What the manifest at `path` runs and fetches. The result is empty for any other file."""
    reader = _reader(path)
    try:
        return reader(content.decode("utf-8-sig")) if reader else Parts()
    except (ValueError, AttributeError, TypeError, RecursionError):
        # The manifest's own tool may accept what cannot be parsed here, so any change to it counts.
        return Parts(content)
