"""Installs Sandgate outside the checkout, as a user would."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.machine import ROOT

# Taken before any test cleans the environment: pip needs this machine's way to its index.
PIP_ENV = {
    k: v for k, v in os.environ.items() if k.startswith("PIP_") or k.lower().endswith("_proxy")
}
PIP_ENV |= {"PATH": os.defpath}


def pip(venv, *argv):
    subprocess.run([venv / "bin/pip", "-q", *argv], env=PIP_ENV, check=True)


def install_for_everyone():
    """With the system's Python, since the one that runs the tests may be in root's home."""
    venv = Path(tempfile.gettempdir()) / "sandgate-tests-wheel"
    sources = sorted(
        p
        for top in ("src", "container")
        for p in (ROOT / top).rglob("*.*")
        if p.is_file() and p.suffix != ".pyc"
    )
    stamp = venv / hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    if not stamp.exists():
        subprocess.run(["/usr/bin/python3", "-m", "venv", venv], check=True)
        shutil.rmtree(venv / "dist", ignore_errors=True)
        pip(venv, "wheel", "--no-deps", "-w", venv / "dist", ROOT)
        (wheel,) = (venv / "dist").iterdir()
        pip(venv, "install", wheel)
        pip(venv, "install", "--force-reinstall", "--no-deps", wheel)
        stamp.touch()
    return venv
