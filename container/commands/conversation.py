"""Copies an agent's latest conversation in one folder, so that it can be resumed in another.

The argument is a `CopyRequest` of `sandgate/agents/conversations.py`, as JSON. The program exits with 3
if there is no conversation to copy.
"""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

ORDER = json.loads(sys.argv[1])
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
OLD_ROOT = re.compile(re.escape(ORDER["old_root"]) + r"(?![\w-])")
# An object with one of these fields holds a model's signed reasoning. It is copied unchanged, since
# the provider would refuse it otherwise.
SIGNED = {"signature", "thinkingSignature", "thoughtSignature"}


def start_of(file: Path) -> str:
    with file.open(errors="replace") as text:
        return text.read(1 << 18)


def latest() -> Path:
    files = Path.home().glob(ORDER["pattern"])
    for file in sorted(files, key=lambda found: -found.stat().st_mtime):
        start = start_of(file)
        if ORDER["mark"] in start and '"subagent"' not in start.partition("\n")[0]:
            return file
    sys.exit(3)


def moved(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, str):
        return names.get(value) or OLD_ROOT.sub(lambda _: ORDER["new_root"], value)
    if isinstance(value, list):
        return [moved(item, names) for item in value]
    if isinstance(value, dict) and not SIGNED & value.keys():
        return {key: moved(item, names) for key, item in value.items()}
    return value


def copy_lines(source: Path, target: Path, names: dict[str, str]) -> None:
    with source.open("rb") as lines, target.open("w") as copy:
        for line in lines:
            with suppress(ValueError):  # The agent is still writing that line.
                print(json.dumps(moved(json.loads(line), names), separators=(",", ":")), file=copy)


def main() -> None:
    source = latest()
    old = UUID.findall(f"{source} {start_of(source)}")[0]
    # Only the end of the id changes, since its start may encode a time.
    new = old[:-12] + os.urandom(6).hex()
    target = Path(str(source).replace(old, new))
    if ORDER["destination"]:
        target = Path.home() / ORDER["destination"] / target.name
    names = {old: new, **ORDER["names"]}
    if source.parent.name == old:  # The conversation has a folder to itself.
        shutil.copytree(source.parent, target.parent, ignore=shutil.ignore_patterns("*.lock"))
        for notes in target.parent.glob("*.yaml"):
            notes.write_text(moved(notes.read_text(), {}).replace(old, new))
    target.parent.mkdir(parents=True, exist_ok=True)
    copy_lines(source, target, names)


main()
