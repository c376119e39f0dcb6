"""Which changes would run on the host, or hide something from a reader. Pure."""

from __future__ import annotations

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from sandgate.config.globs import Globs
from sandgate.config.schema import DEFAULT_HIDE
from sandgate.git.objects import EXECUTABLE, GITLINK, LINK, Change
from sandgate.logs import KEY_SHAPES


class Finding(NamedTuple):
    path: str
    kind: str
    reason: str


def _rule(kind: str, reason: str, patterns: str) -> tuple[str, str, Globs]:
    return kind, reason, Globs(patterns.split(), ignore_case=True)


_BY_PATH = (
    _rule(
        "git-hook",
        "git hooks run on your machine when you commit or check out",
        ".husky .githooks .git-hooks .hooks git-hooks/ githooks/ .pre-commit-config.y*ml"
        " lefthook*.y*ml .lefthook* .huskyrc* .lintstagedrc* lint-staged.config.* .overcommit.yml"
        " .simple-git-hooks* .gitconfig",
    ),
    _rule(
        "ide",
        "an IDE can run this when it opens the project",
        ".vscode .idea .run .zed .fleet .devcontainer .devcontainer.json *.code-workspace *.iml"
        " .dir-locals.el .exrc .nvim.lua .nvimrc .vimrc .lazy.lua",
    ),
    _rule(
        "shell",
        "your shell can run this when you enter the folder",
        ".envrc .envrc.* .direnv .mise.toml .mise.*.toml mise.toml mise.*.toml .mise .autoenv*",
    ),
    _rule(
        "ci",
        "CI runs this, with your secrets",
        "**/.github/workflows **/.github/actions .gitlab-ci.yml **/.gitlab/ci .circleci .buildkite"
        " Jenkinsfile azure-pipelines.y*ml .travis.yml bitbucket-pipelines.yml .drone.yml .ci"
        " .woodpecker* **/.forgejo/workflows **/.gitea/workflows cloudbuild.y*ml",
    ),
    _rule(
        "install-script",
        "a package manager runs or obeys this at install",
        "setup.py build.rs binding.gyp extconf.rb *.pth .npmrc .yarnrc .yarnrc.yml .pnpmfile.*js"
        " **/.yarn/plugins **/.yarn/releases **/.cargo/config **/.cargo/config.toml node_modules"
        " gradle-wrapper.* **/.mvn sitecustomize.py",
    ),
    _rule(
        "agent-config",
        "an agent on your machine takes hooks, tools or permissions from this",
        ".claude .mcp.json mcp.json .codex .gemini .opencode opencode.json opencode.jsonc .cursor"
        " .qwen .pi .agents **/.github/hooks **/.github/copilot",
    ),
    _rule("sandgate", "this changes the sandbox's own settings", ".sandgate.yaml .sandgate.yml"),
    _rule("git-attributes", "attributes can run filters and hide diffs", ".gitattributes"),
    _rule("git-modules", "this chooses where submodules are fetched from", ".gitmodules"),
    _rule("lfs-config", "this chooses the server that LFS files go to and come from", ".lfsconfig"),
)
_SECRET_FILES = Globs(DEFAULT_HIDE, ignore_case=True)
_SOURCE = re.compile(
    r"\.(?:[cm]?[jt]sx?|py|rb|go|rs|java|kt|cs|c|cc|cpp|h|php|pl|lua|(?:ba|z)?sh|ps1|ya?ml|toml"
    r"|json|html|sql|mk)\Z|(?:^|/)(?:makefile|dockerfile)\Z",
    re.IGNORECASE,
)
_SECRET = re.compile(KEY_SHAPES.encode())
# Joiners and direction marks belong in emoji and in several scripts, so they count only between
# ASCII characters. Tag characters are ordinary only in a flag.
_INVISIBLE = re.compile(
    "[\u202a-\u202e\u2066-\u2069\u200b\u2060-\u2064\u115f\u1160\u3164\uffa0\ufeff]"
    "|(?<![^\0-\x7f])[\u200c-\u200f\u00ad]+(?![^\0-\x7f])"
    "|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2}|[\U000e0000-\U000e007f]"
)
_FLAG_EMOJI = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f")
_LIFECYCLE = re.compile(r"(?:pre|post)?(?:install|prepare|pack|dependencies)|prepublish|pnpm:.*")


def invisible(text: str) -> str | None:
    """The first character that a reader would not see, as U+XXXX."""
    match = None if text.isascii() else _INVISIBLE.search(_FLAG_EMOJI.sub("", text))
    return f"U+{ord(match[0][0]):04X}" if match else None


def holds_secret(content: bytes) -> bool:
    return _SECRET.search(content) is not None


def _install_steps(name: str, content: bytes) -> Any:
    """The parts of a manifest that run at install."""
    try:
        if name == "pyproject.toml":
            manifest = tomllib.loads(content.decode("utf-8-sig"))
            hatch = manifest.get("tool", {}).get("hatch", {}).get("build", {})
            return [manifest.get("build-system", {}).get("backend-path"), hatch.get("hooks")]
        if name == "cargo.toml":
            return tomllib.loads(content.decode("utf-8-sig")).get("package", {}).get("build")
        manifest = json.loads(content or b"{}")
        scripts = manifest.get("scripts") or {}
        if name == "composer.json":
            return {key: value for key, value in scripts.items() if re.match("pre-|post-", key)}
        steps = {key: value for key, value in scripts.items() if _LIFECYCLE.fullmatch(key)}
        # A step may call another script by name.
        steps |= {key: value for key, value in scripts.items() if f"run {key}" in str(steps)}
        return [steps, *map(manifest.get, ("husky", "simple-git-hooks", "lint-staged"))]
    except (ValueError, AttributeError, TypeError, RecursionError):
        return content  # What cannot be read here may still be read by the package manager.


def _leaves_tree(path: str, target: str) -> bool:
    parts = target.split("/")
    climbs = next((n for n, part in enumerate(parts) if part not in ("..", ".")), len(parts))
    return (
        target.startswith("/")
        or ".." in parts[climbs:]  # Through another link, this could end anywhere.
        or ".git" in map(str.lower, parts)
        or posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).split("/")[0] == ".."
    )


def _by_content(path: str, old: bytes, new: bytes) -> Iterator[tuple[str, str]]:
    name = posixpath.basename(path).lower()
    manifests = ("package.json", "composer.json", "pyproject.toml", "cargo.toml")
    if name in manifests and _install_steps(name, old) != _install_steps(name, new):
        yield "install-script", "its install scripts changed, and they run at your next install"
    if name == "head" and re.match(rb"ref:\s*refs/|[0-9a-f]{40}", new):
        yield "repository", "this makes its folder a git repository, whose config git would obey"
    if set(_SECRET.findall(new)) - set(_SECRET.findall(old)):
        yield "secret", "it seems to hold a key or token"
    if b"\0" in new[:8000]:
        if _SOURCE.search(path) or new.startswith(b"#!") or (old and b"\0" not in old[:8000]):
            yield "binary", "a NUL byte makes git hide this file's diff"
    elif not new.isascii():
        before = set(old.decode("utf-8-sig", "replace").split("\n"))
        added = (row for row in new.decode("utf-8-sig", "replace").split("\n") if row not in before)
        if character := invisible("\n".join(added)):
            yield "invisible", f"it has an invisible or bidirectional character ({character})"


def examine(change: Change, old: bytes, new: bytes | None, hooks: Globs) -> Iterator[Finding]:
    """`new` is None for a file too large to read. `hooks` are paths that the user's git runs."""
    path, mode = change.path, change.new.mode if change.new else None
    reasons = [(kind, reason) for kind, reason, globs in _BY_PATH if path in globs]
    if path in hooks:
        reasons.append(("git-hook", "your git settings run or include this file"))
    if mode == EXECUTABLE and (not change.old or change.old.mode != EXECUTABLE):
        reasons.append(("executable", "it is a new executable"))
    if mode and path in _SECRET_FILES:
        reasons.append(("secret", "files of this name nearly always hold secrets"))
    if mode and (invisible(path) or re.search(r"[\0-\x1f\x7f]", path)):
        reasons.append(("invisible", "its name has a control or invisible character"))
    if mode == GITLINK:
        reasons.append(("repository", "it points to a commit of a nested repository"))
    elif new is None:
        reasons.append(("large", "it is too large to check"))
    elif mode == LINK:
        target = new.decode(errors="replace")
        if _leaves_tree(path, target) or target in _SECRET_FILES:
            reasons.append(("link", f"it links to {target[:200]}, outside the tracked files"))
    elif mode:
        reasons += _by_content(path, old, new)
    for kind, reason in dict(reasons).items():
        yield Finding(path, kind, reason)
