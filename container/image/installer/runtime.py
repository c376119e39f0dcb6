"""Installs all that the installer and the agents run, for an image that may have none of it."""

import shutil
from pathlib import Path

import conda

FOLDER = Path("/opt/sandgate/runtime")
PACKAGES = (
    *("python=3.13", "pip", "uv", "nodejs=22", "git", "git-lfs", "tmux", "jq", "ripgrep"),
    *("bash", "coreutils", "findutils", "grep", "sed", "tar", "gzip", "procps-ng"),
    *("curl", "less", "nano", "openssh", "socat", "fd-find"),
)

conda.library()
shutil.rmtree(FOLDER)  # It holds links to this image's own programs.
conda.install(PACKAGES, FOLDER)
conda.remove_downloads()
