"""Copies the programs that Sandgate runs in a sandbox, with all that they load, to /own.

An agent can replace the system's files with `sudo`, or wreck them. These copies stay read-only,
and use nothing of the system, so a sync or a shell works whatever has become of it.

A few paths are compiled into the loader, the C library and git. Each is overwritten with a path of
the same length, which is why the folder's name has three letters.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

OWN = Path("/own")
BIN, LIB = OWN / "bin", OWN / "lib"
LOADER = LIB / "ld.so"
PROGRAMS = ("bash", "dash", "git", "git-lfs", "find", "xargs", "grep", "sed", "tar", "gzip")
UNUSED_MODULES = shutil.ignore_patterns(
    *("test", "config-*", "ensurepip", "lib2to3", "distutils", "pydoc_data", "sitecustomize*")
)
MOVED_PATHS = {
    b"/usr/lib/": b"/own/lib/",
    b"\0/lib/": b"\0/own/",
    b"/usr/share/git-core": b"/own/share/git-core",
    b"/etc/ld.so": b"/own/ld.so",
    b"/bin/sh": b"/own/sh",
}


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


def move_paths(file: Path) -> None:
    content = file.read_bytes()
    for old, new in MOVED_PATHS.items():
        content = content.replace(old, new)
    file.write_bytes(content)


def copy_programs() -> None:
    of_coreutils = re.findall(r"^(?:/usr)?/bin/(.+)", output("dpkg", "-L", "coreutils"), re.M)
    for name in (*PROGRAMS, *of_coreutils):
        shutil.copy(shutil.which(name, path="/usr/bin:/bin") or name, BIN)
    shutil.copy(sys.executable, BIN / "python3")


def copy_data() -> None:
    modules = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(modules, LIB / modules.name, ignore=UNUSED_MODULES)
    shutil.copytree("/usr/share/git-core/templates", OWN / "share/git-core/templates")
    shutil.copytree("/usr/lib/locale/C.utf8", LIB / "locale/C.utf8")
    # Git converts text with these. Their cache holds the system's paths.
    converters = f"{sysconfig.get_config_var('MULTIARCH')}/gconv"
    without_cache = shutil.ignore_patterns("*.cache")
    shutil.copytree(f"/usr/lib/{converters}", LIB / converters, ignore=without_cache)


def copy_libraries(system_loader: str) -> None:
    loaded = output("ldd", *BIN.iterdir(), *LIB.glob("python*/lib-dynload/*.so"))
    # The C library loads libgcc only when a thread is cancelled, so `ldd` does not list it.
    libgcc = output("gcc", "-print-file-name=libgcc_s.so.1").strip()
    for library in {libgcc, *re.findall(r"=> (/\S+)", loaded)}:
        shutil.copy(library, LIB)
    shutil.copy(system_loader, LOADER)


def use_own_loader(program: Path, system_loader: str) -> None:
    old = system_loader.encode()
    program.write_bytes(program.read_bytes().replace(old, bytes(LOADER).ljust(len(old), b"\0"), 1))
    # This kind of search path comes before LD_LIBRARY_PATH, which may lead to another C library.
    # patchelf damages programs in Go, and git-lfs is never run with the user's variables.
    if program.name != "git-lfs":
        output("patchelf", "--force-rpath", "--set-rpath", LIB, program)


def link_names() -> None:
    (BIN / "sh").symlink_to("dash")
    (OWN / "sh").symlink_to("bin/dash")
    # The relay runs under this name, so that an agent's `pkill python` misses it.
    (BIN / "sandgate-relay").symlink_to("python3")
    (LIB / "git-core").mkdir()
    for name in ("git", "git-upload-pack", "git-receive-pack"):
        (LIB / "git-core" / name).symlink_to(BIN / "git")


shutil.rmtree(OWN, ignore_errors=True)  # The parent image may itself be built on Sandgate's.
os.makedirs(BIN)
loader = output("patchelf", "--print-interpreter", sys.executable).strip()
copy_programs()
copy_data()
copy_libraries(loader)
for each in BIN.iterdir():
    use_own_loader(each, loader)
for each in (LOADER, LIB / "libc.so.6", BIN / "git", *LIB.glob("libcrypto.*")):
    move_paths(each)
link_names()
