"""Which changes would run on the host, or hide something from a reader. Pure."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from sandgate.base.logs import KEY_SHAPES, mask
from sandgate.config.globs import Globs
from sandgate.config.schema import DEFAULT_HIDE
from sandgate.git.objects import EXECUTABLE, GITLINK, LINK, Change
from sandgate.workspace.review import called_files, manifests
from sandgate.workspace.review.called_files import Called
from sandgate.workspace.review.private import Private


class Finding(Struct, frozen=True, order=True):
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
        " .simple-git-hooks* .gitconfig commitlint.config.* .commitlintrc.*[jt]s",
    ),
    _rule(
        "ide",
        "an IDE can run this when it opens the project",
        ".vscode .idea .run .zed .fleet .devcontainer .devcontainer.json *.code-workspace *.iml"
        " .dir-locals.el .exrc .nvim.lua .nvimrc .vimrc .lazy.lua eslint.config.* .eslintrc.*js"
        " prettier.config.* .prettierrc.*[jt]s stylelint.config.* rust-analyzer.toml buildSrc"
        " build-logic .ruby-lsp .solargraph.yml",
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
        " gradle-wrapper.* **/.mvn sitecustomize.py gradlew gradlew.bat mvnw mvnw.cmd"
        " hatch_build.py pdm_build.py pip.conf uv.toml bunfig.toml .bundle nuget.config"
        " dotnet-tools.json Directory.Build.rsp",
    ),
    _rule(
        "agent-config",
        "an agent on your machine takes hooks, tools or permissions from this",
        ".claude .mcp.json mcp.json .codex .gemini .opencode opencode.json opencode.jsonc .cursor"
        " .qwen .pi .agents **/.github/hooks **/.github/copilot",
    ),
    _rule(
        "agent-instructions",
        "an agent on your machine follows this as instructions",
        "CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md AGENT.md GEMINI.md QWEN.md"
        " .cursorrules .windsurfrules .windsurf .clinerules .roo .junie copilot-instructions.md"
        " **/.github/instructions **/.github/prompts **/.github/agents **/.github/skills",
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
# Joiners and direction marks are normal in emoji and in several writing systems, so they count only
# between ASCII characters. Unicode tag characters are normal only in a flag emoji.
_INVISIBLE = re.compile(
    "[\u202a-\u202e\u2066-\u2069\u200b\u2060-\u2064\u115f\u1160\u3164\uffa0\ufeff]"
    "|(?<![^\0-\x7f])[\u200c-\u200f\u00ad]+(?![^\0-\x7f])"
    "|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2}|[\U000e0000-\U000e007f]"
)
_FLAG_EMOJI = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f")
_SKIPS_CI = re.compile(
    r"(?im)\[(?:skip[ -]\w+|\w+[ -]skip|no ci)\]|^skip-checks: *true|\*\*\*NO_CI\*\*\*"
)


class Project(Struct, frozen=True):
    """The facts about one project that decide which further changes deserve a finding."""

    hooks: Globs = Globs(())  # Paths that the user's git runs or includes.
    called: Called = Called({}, {})
    private: Private = Private()
    registries: Sequence[str] = ()  # The addresses that the sandbox installs packages from.


def invisible(text: str) -> str | None:
    """The first character that a reader would not see, as U+XXXX."""
    match = None if text.isascii() else _INVISIBLE.search(_FLAG_EMOJI.sub("", text))
    return f"U+{ord(match[0][0]):04X}" if match else None


def holds_secret(content: bytes) -> bool:
    return _SECRET.search(content) is not None


def _leaves_tree(path: str, target: str) -> bool:
    parts = target.split("/")
    climbs = next((n for n, part in enumerate(parts) if part not in ("..", ".")), len(parts))
    return (
        target.startswith("/")
        # After a name, which may be another link, `..` could lead anywhere.
        or ".." in parts[climbs:]
        or ".git" in map(str.lower, parts)
        or posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).split("/")[0] == ".."
    )


def _by_content(path: str, old: bytes, new: bytes, project: Project) -> Iterator[tuple[str, str]]:
    name = posixpath.basename(path).lower()
    before, after = manifests.read(path, old), manifests.read(path, new)
    if before.runs != after.runs:
        yield "install-script", "what it runs has changed, and runs when you install or open it"
    usual = set(map(manifests.place_of, project.registries))
    added_sources = after.sources - before.sources
    new_sources = sorted(url for url in added_sources if manifests.place_of(url) not in usual)
    if new_sources:
        yield (
            "dependency",
            f"it fetches code from outside the registries: {mask(new_sources[0][:200])}",
        )
    if name == "head" and re.match(rb"ref:\s*refs/|[0-9a-f]{40}", new):
        yield "repository", "this makes its folder a git repository, whose config git would obey"
    if set(_SECRET.findall(new)) - set(_SECRET.findall(old)):
        yield "secret", "it seems to hold a key or token"
    if b"\0" in new[:8000]:
        if _SOURCE.search(path) or new.startswith(b"#!") or (old and b"\0" not in old[:8000]):
            yield "binary", "a NUL byte makes git hide this file's diff"
    elif not new.isascii():
        known = set(old.decode("utf-8-sig", "replace").split("\n"))
        added = (row for row in new.decode("utf-8-sig", "replace").split("\n") if row not in known)
        if character := invisible("\n".join(added)):
            yield "invisible", f"it has an invisible or bidirectional character ({character})"


def _because_called(path: str, old: bytes, called: Called) -> Iterator[tuple[str, str]]:
    if path in called.files:
        yield "called", f"{called.files[path]} runs this on your machine"
    elif path in called.parts:
        before = called_files.parts_of(path, old.decode(errors="replace"))
        for name, (text, start) in called.parts[path].items():
            if before.get(name) != text and start != path:
                yield "called", f"{start} runs its `{name[:50]}` on your machine"


def examine_commit(
    where: str, content: bytes, own_addresses: set[str], project: Project
) -> Iterator[Finding]:
    """The findings about a commit's message and authors.

    `content` is the whole commit object. `own_addresses` are the user's email addresses, in lower
    case.
    """
    text = content.decode(errors="replace")
    headers, _, message = text.partition("\n\n")
    if holds_secret(content):
        yield Finding(where, "secret", "its message seems to hold a key or token")
    for reason in project.private.reasons("", b"", content):
        yield Finding(where, "secret", reason)
    if character := invisible(text):
        yield Finding(where, "invisible", f"it has an invisible character ({character})")
    for role, person, address in re.findall(r"(?m)^(author|committer) (.*?<(.*?)>)", headers):
        if address.lower() not in own_addresses:
            yield Finding(where, "author", f"its {role} is {person[:200]}, who is not you")
            break
    if marker := _SKIPS_CI.search(message):
        yield Finding(where, "skip-ci", f"`{marker[0]}` in its message keeps CI from checking it")


def examine(change: Change, old: bytes, new: bytes | None, project: Project) -> Iterator[Finding]:
    """The findings about one changed file, given its old and new content.

    `new` is None if the file is too large to read.
    """
    path, mode = change.path, change.new.mode if change.new else None
    reasons = [(kind, reason) for kind, reason, globs in _BY_PATH if path in globs]
    if path in project.hooks:
        reasons.append(("git-hook", "your git settings run or include this file"))
    if mode and not reasons:
        reasons += _because_called(path, old, project.called)
    if mode:
        reasons += (("secret", reason) for reason in project.private.reasons(path, old, new or b""))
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
        reasons += _by_content(path, old, new, project)
    for kind, reason in dict(reasons).items():
        yield Finding(path, kind, reason)
