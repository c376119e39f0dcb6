"""The instructions, skills and rules for agents that a project's git ignores, and so leaves behind."""

from __future__ import annotations

import re
from collections.abc import Collection

from sandgate.base.logs import KEY_SHAPES
from sandgate.config.globs import Globs
from sandgate.config.schema import Settings
from sandgate.workspace.original import Original

_PLACES = (
    *("CLAUDE.local.md", "CLAUDE.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md", "QWEN.md"),
    *(f".claude/{name}" for name in ("CLAUDE.md", "settings.json", "settings.local.json")),
    *(f".claude/{name}" for name in ("skills", "commands", "agents", "rules", "hooks")),
    *(".agents/skills", ".codex/skills", ".codex/rules", ".gemini/commands", ".gemini/skills"),
    ".github/copilot-instructions.md",
)
_MOST_FILES, _MOST_BYTES = 500, 1024**2
# People keep keys under `env` in an agent's settings, whatever shape those have.
_NAMED_SECRET = re.compile(r'(?i)"\w*(?:key|token|secret|password)\w*"\s*:\s*"[^"$]{8,}"')


def _is_safe(original: Original, name: str) -> bool:
    path = original.path / name
    if path.resolve() != path or not path.is_file() or path.stat().st_size > _MOST_BYTES:
        return False
    text = path.read_text(errors="replace")
    has_named_secret = name.endswith(".json") and _NAMED_SECRET.search(text)
    return not (has_named_secret or re.search(KEY_SHAPES, text))


def find(original: Original, settings: Settings) -> tuple[list[str], list[str]]:
    """Entries for `copy`, and the files that stay out since they may hold a key or are links."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
    there = [place for place in _PLACES if (original.path / place).exists()]
    covered = Globs([*(f"/{name}" for name in settings.copy), *settings.hide])
    ignored = original.git.fields(*listing, *there) if there else []
    files = [name for name in ignored if name not in covered][:_MOST_FILES]
    unsafe = [name for name in files if not _is_safe(original, name)]
    entries = []
    for place in there:
        inside = {name for name in files if f"{name}/".startswith(f"{place}/")} - {*unsafe}
        entries += [place] if inside and _is_all_of(original, place, inside) else sorted(inside)
    return entries, unsafe


def _is_all_of(original: Original, place: str, files: Collection[str]) -> bool:
    return sum(not path.is_dir() for path in (original.path / place).rglob("*")) == len(files)
