"""Real programs from npm that the tests run on this machine."""

import os
import re
import shutil
import subprocess

from support.shared import BUILD_ENV, SHARED, once
from support.world import require

# Taken before any test cleans the environment: npm needs this machine's way to its registry.
NPM = shutil.which("npm")
ENV = BUILD_ENV | {
    name: value
    for name, value in os.environ.items()
    if re.fullmatch(r"(?i)NPM_CONFIG_.*|NODE_EXTRA_CA_CERTS|HOME|PATH", name)
}


def program(package, name):
    require(NPM, "npm")
    prefix = SHARED / re.sub(r"\W", "-", package)
    with once(prefix.name):
        if not (prefix / "ready").exists():
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", prefix]
            subprocess.run([NPM, "install", *options, package], env=ENV, check=True)
            (prefix / "ready").touch()
    return prefix / "node_modules/.bin" / name
