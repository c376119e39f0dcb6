"""Turns the agent's working files into a commit. It runs inside, so nothing here is trusted.

It works through a git dir of Sandgate's own. The agent's config, hooks, excludes and `gc` therefore
have no say, and the files can still be read when the agent's `.git` is broken or gone.
"""

import base64
import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sandgate.base.filetree import git_dir, tree
from sandgate.base.filetree.folder import Folder

Json = dict[str, object]
ROOT = os.getcwd()
AGENT = Path(ROOT, ".git")
OWN = Path(os.environ["GIT_DIR"])
INDEX = OWN / "index"
SOURCE = OWN / "source"  # Holds the stamp of the agent's index that ours was copied from.
LAST_SAMPLE, FIRST_SIZE, OVERGROWN = OWN / "last-sample", OWN / "first-size", OWN / "overgrown"
# SAMPLED_INDEX is the index of the last sample. SAMPLED_AT holds the time at which that sample
# began, and the stamp that the agent's index had then.
SAMPLED_INDEX, SAMPLED_AT = OWN / "sampled-index", OWN / "sampled-at"
MOST_LOOKED_AT_ALONE = 100
RULES_OF_GIT = (".gitignore", ".gitattributes", ".git")
SPARE_BYTES = 4 * 1024**2
LARGEST_SENT_AT_ONCE = 8 * 1024**2


class Failed(Exception):
    pass


class Result(NamedTuple):
    code: int
    out: bytes
    err: bytes


def git(*args: str, stdin: bytes = b"", index: Path = INDEX) -> Result:
    env = os.environ | {"GIT_INDEX_FILE": str(index)}
    done = subprocess.run(["git", *args], input=stdin, capture_output=True, env=env, check=False)
    return Result(done.returncode, done.stdout, done.stderr)


def git_text(*args: str, index: Path = INDEX) -> str:
    code, out, errors = git(*args, index=index)
    if code:
        raise Failed(f"git {args[0]} was killed" if code < 0 else os.fsdecode(errors).strip())
    return os.fsdecode(out).strip()


@contextmanager
def alone() -> Iterator[None]:
    """Locks Sandgate's own git dir, since a checkpoint and a sync may want it at the same time."""
    folder = os.open(OWN.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def make_own_git_dir() -> None:
    if (OWN / "ready").exists():
        INDEX.with_suffix(".lock").unlink(missing_ok=True)
        return
    OWN.mkdir(exist_ok=True)
    git_text("init", "-q", "--template=")
    git_text("config", "core.excludesFile", os.devnull)
    git_text("config", "lfs.storage", str(AGENT / "lfs"))
    (OWN / "objects/info").mkdir(parents=True, exist_ok=True)
    (OWN / "objects/info/alternates").write_text(f"{AGENT / 'objects'}\n")
    (OWN / "shallow").unlink(missing_ok=True)
    (OWN / "shallow").symlink_to(AGENT / "shallow")
    (OWN / "ready").touch()


def remove_own_git_dir() -> None:
    """Removes Sandgate's own git dir. No work is lost, since it holds only copies."""
    subprocess.run(["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', OWN], capture_output=True)


def last_sample() -> str:
    return LAST_SAMPLE.read_text() if LAST_SAMPLE.exists() else ""


def note_growth() -> None:
    """Marks our git dir as overgrown once old samples take up too much of it.

    The next report then removes the whole git dir and makes it again.
    """
    counts = dict(row.split(": ", 1) for row in git_text("count-objects", "-v").split("\n"))
    size = 1024 * (int(counts["size"]) + int(counts["size-pack"]))
    if not FIRST_SIZE.exists():
        FIRST_SIZE.write_text(str(size))
    elif size > 1.5 * int(FIRST_SIZE.read_text()) + SPARE_BYTES:
        OVERGROWN.touch()


def read_agents_refs() -> tuple[git_dir.RefListing | None, str | None]:
    """The agent's refs and the commit of its HEAD. Either is None if it cannot be read."""
    with suppress(PermissionError):
        listing = git_dir.read(Folder(AGENT))
        is_there = (
            listing.commit and not git("cat-file", "-e", "--", f"{listing.commit}^{{tree}}")[0]
        )
        return listing, listing.commit if is_there else None
    return None, None


def index_stamp() -> str:
    try:
        status = (AGENT / "index").stat()
    except OSError:
        return "none"
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"


def copy_agents_index(target: Path = INDEX) -> None:
    """Copies the agent's index to `target`.

    That index says which ignored files are tracked, and spares git from reading every file again.
    """
    for shared_part in AGENT.glob("sharedindex.*"):
        shutil.copy2(shared_part, OWN)
    if not (AGENT / "index").is_file():
        raise Failed("the agent has no index")
    target.unlink(missing_ok=True)
    shutil.copy2(AGENT / "index", target)
    target.chmod(0o600)


def commit_index(head: str | None, index: Path = INDEX) -> str:
    parents = ("-p", head) if head else ()
    files = git_text("write-tree", index=index)
    return git_text("commit-tree", "--no-gpg-sign", "-m", "Files", *parents, files)


def has_other_rules(work: str) -> bool:
    """Whether a .gitignore has changed, so that our index may hold files that are now ignored."""
    before = last_sample()
    if before in ("", work):
        return False
    rules = ("--", ":(glob)**/.gitignore")
    return bool(
        git("--no-literal-pathspecs", "diff-tree", "-r", "--quiet", before, work, *rules)[0]
    )


def sample(head: str | None, *, afresh: bool = False) -> Json:
    """Commits the working files, and returns the commit or else a problem.

    Up to four starting points for our index are tried in turn: the index kept from the last sample,
    a copy of the agent's, HEAD's tree, and an empty one. Each is slower than the one before, and
    relies on less being intact.
    """
    began, stamp = time.monotonic(), index_stamp()
    reusable = not afresh and SOURCE.exists() and SOURCE.read_text() == stamp
    starts = ["kept"] if reusable else []
    starts += ["copied", "committed", "empty"] if head else ["copied", "empty"]
    SOURCE.unlink(missing_ok=True)
    problem = ""
    for start in starts:
        try:
            if start == "copied":
                copy_agents_index()
                tree.clear_skip_marks(git, ROOT)
            elif start != "kept":
                INDEX.unlink(missing_ok=True)
                git_text("read-tree", head if head and start == "committed" else "--empty")
            added = tree.add_all(git)
            work = commit_index(head)
        except (Failed, OSError) as error:
            problem = str(error)
            continue
        if start == "kept" and has_other_rules(work):
            continue
        SAMPLED_AT.unlink(missing_ok=True)
        if added.plain:
            SOURCE.write_text(stamp)
            with suppress(OSError):
                SAMPLED_INDEX.unlink(missing_ok=True)
                os.link(INDEX, SAMPLED_INDEX)
                SAMPLED_AT.write_text(f"{began} {stamp}")
        LAST_SAMPLE.write_text(work)
        return {"work": work, "missed": added.missed}
    return {"problem": problem}


def _sample_changes(head: str | None, changed_at: Mapping[str, float]) -> str | None:
    """A quick sample, which looks only at the paths that have changed since the last sample.

    Returns None if a full sample is needed.
    """
    index = OWN / "checkpoint-index"
    try:
        began, stamp = SAMPLED_AT.read_text().split(" ", 1)
        paths = [path for path, at in changed_at.items() if at >= float(began)]
        has_new_rules = any(os.path.basename(path) in RULES_OF_GIT for path in paths)
        if stamp != index_stamp() or has_new_rules or len(paths) > MOST_LOOKED_AT_ALONE:
            return None
        index.unlink(missing_ok=True)
        os.link(SAMPLED_INDEX, index)
        options = ("-z", "--cached", "--others", "--exclude-standard")
        listed = git("ls-files", *options, "--", *paths, index=index)[1] if paths else b""
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        code, _, errors = git(*update, stdin=listed, index=index)
        return None if code or errors else commit_index(head, index)
    except (Failed, OSError, ValueError):
        return None


def _pack(work: str, known: str) -> bytes:
    """A pack of the objects that `work` adds to `known`. Empty if it is too large, or git fails."""
    argv = ["git", "-c", "pack.window=0", "pack-objects", "-q", "--revs", "--stdout"]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as packing:
        assert packing.stdin and packing.stdout
        with suppress(BrokenPipeError), packing.stdin:
            packing.stdin.write(f"{work}\n^{known}\n^{known}^{{tree}}\n".encode())
        pack = packing.stdout.read(LARGEST_SENT_AT_ONCE)
    return b"" if packing.returncode else pack


def freeze(known: str, changed_at: Mapping[str, float] | None = None) -> Json:
    """A sample for a checkpoint, with a pack of the objects that it adds to the sample `known`.

    The pack goes with the answer, so that the host has the sample before the agent's next command
    can delete the files and the git dirs. `changed_at` has the time of each path's last change, and
    is given only if a watcher has seen every change.
    """
    work = None
    if changed_at is not None and SAMPLED_AT.exists():
        listing, head = read_agents_refs()
        work = _sample_changes(head, changed_at)
    if not work:
        with alone():
            make_own_git_dir()
            listing, head = read_agents_refs()
            found = sample(head)
        if "work" not in found:
            return found
        work = str(found["work"])
    pack = base64.b64encode(_pack(work, known)).decode()
    return {"work": work, "head": listing.head if listing else "", "pack": pack}
