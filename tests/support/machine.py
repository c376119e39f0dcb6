"""Where the checkout and the programs that the tests run are."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
BIN = Path(sys.executable).parent
# `scripts/test-versions` chooses another git and Node.
TOOLS = "".join(f"{os.path.dirname(path)}:" for path in map(shutil.which, ("git", "node")) if path)
PATH = f"{BIN}:{TOOLS}/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/opt/homebrew/bin"
