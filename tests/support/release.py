"""The code of the first release, from git."""

import subprocess

from support.world import ROOT

COMMIT = "dcefee43ccb1d533c33fb1d4eb9c2de69b8ee174"


def unpack(folder):
    """Returns the variables that make the installed commands run it."""
    subprocess.run(
        f"git archive {COMMIT} src container | tar -xC {folder}", shell=True, cwd=ROOT, check=True
    )
    return {"PYTHONPATH": str(folder / "src")}
