"""The code of earlier releases, from git."""

import subprocess

from support.machine import ROOT

FIRST = "dcefee43ccb1d533c33fb1d4eb9c2de69b8ee174"
# The last in which a profile's projects shared a volume, and only patterns hid a file.
UNDIVIDED = "fadb93916866fb5b5b6c8319ae07a07e3bdcf855"


def unpack(folder, commit=FIRST):
    """Returns the variables that make the installed commands run it."""
    subprocess.run(
        f"git archive {commit} src container | tar -xC {folder}", shell=True, cwd=ROOT, check=True
    )
    return {"PYTHONPATH": str(folder / "src")}
