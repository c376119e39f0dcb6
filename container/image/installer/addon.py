"""Installs an agent or a tool into its volume, unless it is there, and prints what it holds.

Its one argument is an `Addon` of `sandgate.images.addons`, as JSON. It runs as root in a
container of its own, which has that volume and no other.
"""

import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import conda
import versions

RUNTIME = "/opt/sandgate/runtime/bin"
ADDON = json.loads(sys.argv[1])
FOLDER = Path(ADDON["folder"])
COMMANDS = FOLDER / "commands"  # Only these go on PATH, and not those of what it depends on.
RECEIPT = FOLDER / "installed.json"
DOWNLOADED = FOLDER / "downloaded"  # By download.sh, which runs no install scripts.


def output(*argv: str) -> str:
    done = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{shlex.join(argv[:2])} exited with {done.returncode}")
    return done.stdout


def choose(available: Iterable[str]) -> str:
    package, least, below = ADDON["packages"][0], ADDON["least"], ADDON["below"]
    releases = versions.releases(available)
    if not releases:
        sys.exit(f"the registry has no {package} for this kind of processor")
    return releases[versions.nearest(releases, least, below)]


def from_npm(*, is_downloaded: bool) -> dict[str, str]:
    first, *others = ADDON["packages"]
    if ADDON["least"] or ADDON["below"]:
        listed = output("npm", "view", first, "versions", "--json")
        first += "@" + choose(re.findall(r'"(.*)"', listed))
    place = ["--global", "--prefix", str(FOLDER), "--globalconfig", "/usr/local/etc/npmrc"]
    place += ["--no-fund", "--no-audit", "--no-update-notifier"]
    if is_downloaded:
        output("npm", "rebuild", *place)
    else:
        print(f"Downloading {first}", file=sys.stderr, flush=True)
        output("npm", "install", *place, first, *others)
    for program in (FOLDER / "bin").glob("*"):
        with program.open("rb") as file:
            is_script = re.match(rb"#!.*\bnode\b", file.readline(200))
        if is_script and ADDON["own_node"]:
            (COMMANDS / program.name).write_text(f'#!/bin/sh\nexec {RUNTIME}/node {program} "$@"\n')
            (COMMANDS / program.name).chmod(0o755)
        else:
            (COMMANDS / program.name).symlink_to(program)
    names = (re.sub(r"(?<=.)@.*", "", package) for package in ADDON["packages"])
    manifests = {name: FOLDER / "lib/node_modules" / name / "package.json" for name in names}
    return {name: json.loads(file.read_bytes())["version"] for name, file in manifests.items()}


def is_needed(package: str) -> bool:
    if ADDON["alone"]:
        return package in ADDON["packages"]
    return not package.startswith(tuple(ADDON["without"]))


def from_conda() -> dict[str, str]:
    first, *others = ADDON["packages"]
    version = choose(conda.available(first))
    conda.install([f"{first}=={version}", *others], FOLDER, is_needed)
    for pattern in ADDON["commands"]:
        for program in FOLDER.glob(pattern):
            (COMMANDS / program.name).symlink_to(program)
    return {first: version}


def install() -> None:
    # Only `npm install` goes on without an optional package that fails to compile.
    is_downloaded = DOWNLOADED.exists() and not any(FOLDER.rglob("binding.gyp"))
    DOWNLOADED.unlink(missing_ok=True)
    for left in [] if is_downloaded else FOLDER.iterdir():  # By an attempt that was cut short.
        shutil.rmtree(left) if left.is_dir() and not left.is_symlink() else left.unlink()
    COMMANDS.mkdir()
    installed = {}  # With no registry, its script copies it from this image.
    if ADDON["registry"] == "npm":
        installed = from_npm(is_downloaded=is_downloaded)
    elif ADDON["registry"] == "conda":
        installed = from_conda()
    os.environ["PATH"] = f"{COMMANDS}:{os.environ['PATH']}"
    sources = re.findall(r"https?://\S+", output("sh", "-ec", ADDON["script"]))
    output("chmod", "-R", "a+rX", str(FOLDER))
    output("sync", "--file-system", str(FOLDER))  # No crash may leave a receipt for less than all.
    draft = RECEIPT.with_suffix(".draft")
    draft.write_text(json.dumps({"versions": installed, "sources": sources}))
    draft.replace(RECEIPT)


os.environ["PATH"] = f"{RUNTIME}:{os.environ['PATH']}"
os.chdir(FOLDER)
if ADDON["registry"] == "conda" and not RECEIPT.exists():
    conda.library()
fcntl.flock(os.open(FOLDER, os.O_RDONLY), fcntl.LOCK_EX)  # Another user may be installing it.
if not RECEIPT.exists():
    install()
print(RECEIPT.read_text())
