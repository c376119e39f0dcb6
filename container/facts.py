"""Prints, as JSON, where this image's package managers download from and what they installed."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path


def output(*argv: str) -> str:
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
    index, files = output("/usr/bin/python3", "-c", default).split()
    return [index, f"https://{files}"]


def other_sources() -> list[str]:
    """Each has a default of its own, which need not be npm's."""
    managers = [name for name in ("npm", "yarn", "pnpm") if shutil.which(name)]
    answers = [output(name, "config", "get", "registry") for name in managers]
    answers.append(
        output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    )
    return re.findall(r"https?://\S+", " ".join(answers))


installed = json.loads(output("npm", "ls", "--global", "--json")).get("dependencies", {})
versions = {name: package.get("version") for name, package in installed.items()}
versions["postgresql-client"] = "".join(output("pg_dump", "--version").split()[2:3])
sources = sorted({*python_sources(), *other_sources()})
print(json.dumps({"sources": sources, "versions": versions}))
