"""Copies add-ons from their volumes into an image, and pushes the image to a registry."""

from __future__ import annotations

import io
import os
import posixpath
import shutil
import tarfile
from typing import IO

from sandgate.backends.docker import containers, requests, sdk
from sandgate.backends.docker.api import Api
from sandgate.backends.spec import Volume
from sandgate.base import process
from sandgate.base.errors import EngineError
from sandgate.base.report import Reporter
from sandgate.images.addons import Addon
from sandgate.images.bundle import CONTENTS_FILE, Bundle
from sandgate.images.layer import Layer

_HINT = "check the engine's disk"


def _add_file(archive: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size = content.seek(0, os.SEEK_END)
    content.seek(0)
    archive.addfile(member, content)


def _add_addon(api: Api, archive: tarfile.TarFile, bundle: Bundle, addon: Addon) -> None:
    mounts = requests.volume_mounts([Volume(addon.volume, addon.folder, {})], writable=False)
    with (
        containers.unstarted(api, bundle.image, bundle.labels, Mounts=mounts) as name,
        api.download(f"/containers/{name}/archive?path={addon.folder}") as files,
        process.scratch_file() as copy,
    ):
        shutil.copyfileobj(files, copy, 1 << 20)
        _add_file(archive, f"{addon.name}.tar", copy)


def _write_context(api: Api, bundle: Bundle, context: IO[bytes]) -> None:
    """Write the build context, with a layer for each add-on so that nodes can reuse the layers."""
    steps = [f"FROM {bundle.image}"]
    with tarfile.open(fileobj=context, mode="w") as archive:
        for addon in bundle.addons:
            _add_addon(api, archive, bundle, addon)
            steps.append(f"ADD {addon.name}.tar {posixpath.dirname(addon.folder)}/")
        steps.append(f"COPY contents {CONTENTS_FILE}")
        _add_file(archive, "contents", io.BytesIO(bundle.contents))
        _add_file(archive, "Dockerfile", io.BytesIO("\n".join(steps).encode()))
    context.seek(0)


def push(api: Api, bundle: Bundle, repository: str, reporter: Reporter) -> str:
    tag, layer = f"{repository}:{bundle.name}", Layer("", {}, {})
    with (
        reporter.progress("Adding the agent and tools to the image") as show,
        process.scratch_file() as context,
    ):
        _write_context(api, bundle, context)
        sdk.build(api, context, layer, tag, {}, bundle.labels, "none", show, _HINT)
    try:
        sdk.push(api, tag, reporter)
        names = api.call("GET", f"/images/{tag}/json").get("RepoDigests") or ()
    finally:
        api.delete(f"/images/{tag}")
    if not names:
        raise EngineError(
            f"the engine did not say what it pushed as {tag}", "run `sandgate doctor`"
        )
    return f"{repository}@{names[0].rpartition('@')[2]}"
