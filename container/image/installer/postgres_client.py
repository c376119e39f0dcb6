"""Installs the newest Postgres client programs from conda-forge, while the image is built.

`pg_dump` refuses a server that is newer than itself, and Debian's is several versions behind.
Only the programs and the libraries that they load are kept.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import conda

PROGRAMS = ("psql", "pg_dump", "pg_dumpall", "pg_restore", "pg_isready", "createdb", "dropdb")
FOLDER = Path("/opt/postgres-client")


def keep(program: Path, prefix: Path) -> None:
    """It looks for its libraries in `../lib`, so it works in any folder."""
    loaded = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    for library in re.findall(rf"=> ({re.escape(str(prefix))}\S+)", loaded):
        shutil.copy(library, FOLDER / "lib")
    kept = shutil.copy(program, FOLDER / "bin")
    subprocess.run([kept, "--version"], check=True)
    link = Path("/usr/local/bin", program.name)
    link.unlink(missing_ok=True)
    link.symlink_to(kept)


conda.library()
with tempfile.TemporaryDirectory() as scratch:
    prefix = Path(scratch)
    conda.install(["postgresql"], prefix)
    conda.remove_downloads()
    for part in ("bin", "lib"):
        (FOLDER / part).mkdir(parents=True, exist_ok=True)
    for name in PROGRAMS:
        keep(prefix / "bin" / name, prefix)
