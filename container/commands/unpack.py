"""Unpacks the archive on stdin so that each file arrives whole, or not at all.

Usage: unpack.py FOLDER SIZE keep|replace [OBSOLETE...]

SIZE is the archive's size in bytes, which reveals an archive that was cut short. `keep` or
`replace` says what happens to a file that exists already. The OBSOLETE files are removed just
before the new files take their places.
"""

import os
import subprocess
import sys
from contextlib import suppress

folder, size, existing, *obsolete = sys.argv[1:]
draft = os.path.join(folder, ".sandgate-arriving")


def clear() -> None:
    if os.path.lexists(draft):
        subprocess.run(["sh", "-c", 'chmod -R u+rwX "$1"; rm -rf "$1"', "sh", draft], check=True)


def has_arrived(files: str) -> bool:
    argv, received = ["tar", "-x", "--no-same-owner", "-C", files], 0
    with suppress(BrokenPipeError), subprocess.Popen(argv, stdin=subprocess.PIPE) as tar:
        assert tar.stdin
        while data := os.read(0, 1 << 20):
            received += tar.stdin.write(data)
    return not tar.returncode and received == int(size)


def move(source: str, target: str) -> None:
    if os.path.isdir(source) and not os.path.islink(source) and os.path.isdir(target):
        for name in os.listdir(source):
            move(os.path.join(source, name), os.path.join(target, name))
    elif existing == "replace":
        os.replace(source, target)
    elif not os.path.lexists(target):
        with suppress(PermissionError):  # Go's cache has read-only folders.
            os.rename(source, target)


clear()
os.makedirs(f"{draft}/files")
with open(f"{draft}/.gitignore", "w") as ignored:
    ignored.write("*\n")
try:
    if not has_arrived(f"{draft}/files"):
        sys.exit("the files did not arrive whole")
    for path in obsolete:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, path))
    move(f"{draft}/files", folder)
except OSError as error:
    sys.exit(str(error))
finally:
    clear()
