"""Versions of programs that Debian lacks, from conda-forge."""

import os
import re
import shutil
import subprocess

from support.shared import BUILD_ENV, SHARED, once
from support.world import require

# Taken before any test cleans the environment: micromamba needs this machine's way to the channel.
MICROMAMBA = shutil.which("micromamba")
ENV = BUILD_ENV | {
    name: value
    for name, value in os.environ.items()
    if re.fullmatch(r"(MAMBA|CONDA).*|SSL_CERT_FILE|CURL_CA_BUNDLE|HOME|PATH", name)
}


def install(spec):
    """Returns its prefix, which every user can read."""
    require(MICROMAMBA, "micromamba")
    prefix = SHARED / re.sub(r"\W", "-", spec)
    with once(prefix.name):
        if not (prefix / "ready").exists():
            options = ["--quiet", "--yes", "--always-copy", "--channel", "conda-forge"]
            subprocess.run(
                [MICROMAMBA, "create", *options, "-p", prefix, spec], env=ENV, check=True
            )
            (prefix / "ready").touch()
    return prefix
