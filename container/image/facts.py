"""Prints, as JSON, where this image's package managers download from, and what it has.

Its arguments are the programs to look for.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

RUNTIME = Path("/opt/sandgate/runtime/bin")


def output(*argv: str) -> str:
    if not shutil.which(argv[0]):
        return ""
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout


def python_sources() -> list[str]:
    found = re.findall(r"index-url='(.*)'", output("pip", "config", "list"))
    uv = Path("/etc/uv/uv.toml")
    if uv.exists():
        found += [index["url"] for index in tomllib.loads(uv.read_text()).get("index", [])]
    if found:
        return " ".join(found).split()
    default = (
        "from pip._internal.models.index import PyPI as i; print(i.url, i.file_storage_domain)"
    )
    index, files = output(sys.executable, "-c", default).split()
    return [index, f"https://{files}"]


def other_sources() -> list[str]:
    """Each has a default of its own, which need not be npm's."""
    managers = [name for name in ("npm", "yarn", "pnpm") if shutil.which(name)]
    answers = [output(name, "config", "get", "registry") for name in managers]
    answers.append(
        output("/usr/bin/apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    )
    return re.findall(r"https?://\S+", " ".join(answers))


def version_of(path: str) -> str | None:
    asking = {"go": "version", "javac": "-version"}.get(os.path.basename(path), "--version")
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run([path, asking], stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, timeout=60)
        said = done.stdout.decode(errors="replace").rpartition("Elixir")[
            2
        ]  # It names Erlang first.
        found = re.search(r"\d+(?:\.\d+)+", said.replace("javac 1.", "javac "))
        return found[0] if found and not done.returncode else None
    return None


def version_if_stock(name: str, path: str) -> str | None:
    """None for a program that the user's own settings have put there."""
    if os.path.realpath(path) != os.path.realpath(RUNTIME / name):
        return None
    return version_of(path) or ""


def programs() -> dict[str, str | None]:
    found = {name: shutil.which(name) for name in sys.argv[1:]}
    return {name: version_if_stock(name, path) for name, path in found.items() if path}


def versions(programs_found: dict[str, str | None]) -> dict[str, str | None]:
    installed = json.loads(output("npm", "ls", "--global", "--json") or "{}")
    found = {name: each.get("version") for name, each in installed.get("dependencies", {}).items()}
    found["postgresql-client"] = "".join(output("pg_dump", "--version").split()[2:3]) or None
    for name in filter(shutil.which, sys.argv[1:]):
        if name == "node" or programs_found[name] is None:
            found[name] = version_of(name)
    return found


with ThreadPoolExecutor() as pool:  # Each of these programs is slow to start.
    of_python, of_others = pool.submit(python_sources), pool.submit(other_sources)
    present = programs()
    facts: dict[str, object] = {"versions": versions(present), "programs": present}
print(json.dumps(facts | {"sources": sorted({*of_python.result(), *of_others.result()})}))
