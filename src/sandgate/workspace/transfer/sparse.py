"""Originals that are partial clones, and so lack the content of some files.

The sandbox gets what the user has checked out. Like hidden files, the rest is left out of its
snapshots, and put back into its commits at a push.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from sandgate.base.errors import SandgateError
from sandgate.git import objects
from sandgate.git.commands import GitError, HostGit, as_lines
from sandgate.git.objects import GITLINK
from sandgate.workspace.original import Original


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders = {path.rpartition("/")[0] for path in paths}
    return folders | {str(above) for folder in folders for above in PurePosixPath(folder).parents}


def _download(original: Original, blobs: Collection[str]) -> None:
    """Fetches the blobs in one request. Git would fetch them too, but one at a time."""
    promisors = (key for key in original.config if key.endswith(".promisor"))
    remote = next(promisors, "origin").removeprefix("remote.").removesuffix(".promisor")
    options = ("--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
    unnegotiated = original.git.using(
        GIT_CONFIG_COUNT="1",
        GIT_CONFIG_KEY_0="fetch.negotiationAlgorithm",
        GIT_CONFIG_VALUE_0="noop",
    )
    try:
        unnegotiated.run("fetch", *options, "--", remote, stdin=as_lines(blobs))
    except GitError as error:
        raise SandgateError(
            f"the original is a partial clone, and cannot download files of this branch: {error.cause}",
            "check the branch out there once, and try again",
        ) from None


def outside_checkout(
    original: Original, bridge: HostGit, tip: str, given: Iterable[str]
) -> set[str]:
    """The paths of `tip` that the sandbox is not to get. The others are downloaded if need be.

    `given` are commits of the sandbox's. A file that it has there stays, whatever the user has
    checked out since.
    """
    if not original.partial:
        return set()
    files = objects.listing(bridge, tip)
    blobs = {path: entry.id for path, entry in files.items() if entry.mode != GITLINK}
    present = objects.measure(bridge, blobs.values())
    absent = {path for path, blob in blobs.items() if blob not in present}
    if not absent:
        return set()
    rows = original.git.fields("ls-files", "-z", "-t")
    skipped = {row[2:] for row in rows if row[0] == "S"}
    skipped_folders = _folders_of(skipped) - _folders_of(row[2:] for row in rows if row[0] != "S")
    outside = skipped & files.keys()
    outside |= {path for path in absent - skipped if _folders_of([path]) & skipped_folders}
    for commit in objects.existing(bridge, given):
        outside -= objects.listing(bridge, commit).keys()
    if absent - outside:
        _download(original, {blobs[path] for path in absent - outside})
    return outside
