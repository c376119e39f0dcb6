"""Installs from conda-forge, with conda's own library."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

UV = "/opt/sandgate/runtime/bin/uv"
_AGAIN = "SANDGATE_HAS_RATTLER"
_CACHE = Path(tempfile.gettempdir(), "conda")
Result = TypeVar("Result")


def library() -> Any:
    """The image does not carry it, so the first call starts this program again, with it."""
    if _AGAIN not in os.environ:
        sys.stdout.flush()
        options = ["--quiet", "--no-cache", "--no-project", "--python", sys.executable]
        argv = [UV, "run", *options, "--with", "py-rattler>=0.30,<0.31", *sys.argv]
        os.execve(UV, argv, os.environ | {_AGAIN: "1"})
    import rattler

    return rattler


def _channel() -> str:
    return os.environ.get("CONDA_MIRROR") or "conda-forge"


def _wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        return asyncio.run(work)
    except Exception as error:  # The library's errors have no base class of their own.
        sys.exit(f"{_channel()}: {error}")


def available(package: str) -> set[str]:
    rattler = library()
    gateway = rattler.Gateway(cache_dir=_CACHE / "index")
    platforms = [f"linux-{os.uname().machine.removeprefix('x86_')}", "noarch"]
    found = _wait_for(gateway.query([_channel()], platforms, [package], recursive=False))
    return {str(record.version) for records in found for record in records}


def install(specs: Sequence[str], prefix: Path, is_needed: Callable[[str], bool] = bool) -> None:
    """For glibc 2.28, so that it runs on any image. `is_needed` can leave packages out."""
    rattler = library()
    glibc = rattler.PackageName("__glibc"), rattler.Version("2.28"), rattler.BuildString("0")
    machine = [found.into_generic() for found in rattler.VirtualPackage.detect()]
    machine = [found for found in machine if found.name.normalized != "__glibc"]
    machine.append(rattler.GenericVirtualPackage(*glibc))

    async def run() -> None:
        gateway = rattler.Gateway(cache_dir=_CACHE / "index")
        solved = await rattler.solve([_channel()], specs, gateway=gateway, virtual_packages=machine)
        kept = [found for found in solved if is_needed(found.name.normalized)]
        size = sum(found.size or 0 for found in kept) >> 20
        print(f"Downloading {len(kept)} packages, {size} MB", file=sys.stderr, flush=True)
        await rattler.install(kept, prefix, _CACHE / "packages", show_progress=False)

    _wait_for(run())


def remove_downloads() -> None:
    shutil.rmtree(_CACHE)
