"""What parallel workers share."""

import os
import tempfile
from pathlib import Path

from sandgate.base import locks

SHARED = Path(tempfile.gettempdir()) / f"sandgate-tests-{os.getuid()}"


# What an image build may need of this machine: the way to the package registries.
BUILD_ENV = {k: v for k, v in os.environ.items() if k.lower().endswith("_proxy")}


def once(name):
    """For set-up that parallel workers share."""
    SHARED.mkdir(exist_ok=True)
    return locks.hold_while_alive(SHARED / f"{name}.lock")
