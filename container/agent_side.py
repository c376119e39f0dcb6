"""Tells the host what the agent has. It runs inside, in the workspace, so nothing here is trusted.

Usage: agent_side.py FORM [--sample] [--survey] [--tidy]. It prints one JSON object.

It works through a git dir of Sandgate's own. The agent's config, hooks, excludes and `gc` therefore
have no say, and the files can still be read when the agent's `.git` is broken or gone.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from sandgate.survey import git_dir, pipes, tree
from sandgate.survey.folder import Folder

Json = dict[str, object]
ROOT = os.getcwd()
AGENT = Path(ROOT, ".git")
OWN = Path(os.environ["GIT_DIR"])
INDEX = OWN / "index"
SOURCE = OWN / "source"  # Says which state of the agent's index ours was copied from.
HOME = os.environ["HOME"]
LAST_SAMPLE, FIRST_SIZE, OVERGROWN = OWN / "last-sample", OWN / "first-size", OWN / "overgrown"
SEARCH_DEPTH = 3
SPARE_BYTES = 4 * 1024**2


class Failed(Exception):
    pass


def git(*args: str, stdin: bytes = b"") -> tuple[int, bytes, bytes]:
    done = subprocess.run(["git", *args], input=stdin, capture_output=True, check=False)
    return done.returncode, done.stdout, done.stderr


def git_text(*args: str) -> str:
    code, out, errors = git(*args)
    if code:
        raise Failed(f"git {args[0]} was killed" if code < 0 else os.fsdecode(errors).strip())
    return os.fsdecode(out).strip()


def make_own_git_dir() -> None:
    if (OWN / "ready").exists():
        return
    OWN.mkdir(exist_ok=True)
    git_text("init", "-q", "--template=")
    git_text("config", "core.checkStat", "minimal")
    git_text("config", "core.excludesFile", os.devnull)
    git_text("config", "lfs.storage", str(AGENT / "lfs"))
    (OWN / "objects/info").mkdir(parents=True, exist_ok=True)
    (OWN / "objects/info/alternates").write_text(f"{AGENT / 'objects'}\n")
    (OWN / "shallow").unlink(missing_ok=True)
    (OWN / "shallow").symlink_to(AGENT / "shallow")
    (OWN / "ready").touch()


def remove_own_git_dir() -> None:
    """It holds only copies."""
    subprocess.run(["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', OWN], capture_output=True)


def note_growth(work: str) -> None:
    """Old samples go with the whole git dir, once they cost more than making it again would."""
    if LAST_SAMPLE.exists() and LAST_SAMPLE.read_text() == work:
        return
    LAST_SAMPLE.write_text(work)
    size = sum(file.stat().st_size for file in OWN.glob("objects/*/*"))
    if not FIRST_SIZE.exists():
        FIRST_SIZE.write_text(str(size))
    elif size > 1.5 * int(FIRST_SIZE.read_text()) + SPARE_BYTES:
        OVERGROWN.touch()


def index_stamp() -> str:
    try:
        status = (AGENT / "index").stat()
    except OSError:
        return "none"
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"


def copy_agents_index() -> None:
    """It says which ignored files are tracked, and spares git reading every file again."""
    for shared_part in AGENT.glob("sharedindex.*"):
        shutil.copy2(shared_part, OWN)
    if not (AGENT / "index").is_file():
        raise Failed("the agent has no index")
    INDEX.unlink(missing_ok=True)
    shutil.copy2(AGENT / "index", INDEX)
    INDEX.chmod(0o600)


def commit_index(head: str | None) -> str:
    parents = ("-p", head) if head else ()
    return git_text("commit-tree", "--no-gpg-sign", "-m", "Files", *parents, git_text("write-tree"))


def sample(head: str | None, *, afresh: bool) -> Json:
    """The working files as a commit. Each start is slower than the last, and relies on less."""
    stamp = index_stamp()
    reusable = not afresh and SOURCE.exists() and SOURCE.read_text() == stamp
    starts = ["kept"] if reusable else []
    starts += ["copied", "committed", "empty"] if head else ["copied", "empty"]
    SOURCE.unlink(missing_ok=True)
    problem = ""
    for start in starts:
        try:
            if start == "copied":
                copy_agents_index()
                tree.reveal(git, ROOT)
            elif start != "kept":
                INDEX.unlink(missing_ok=True)
                git_text("read-tree", head if head and start == "committed" else "--empty")
            added = tree.add_all(git)
            work = commit_index(head)
        except (Failed, OSError) as error:
            problem = str(error)
            continue
        if added.plain:
            SOURCE.write_text(stamp)
        note_growth(work)
        return {"work": work, "missed": added.missed}
    return {"problem": problem}


def staged(head: str | None) -> str:
    """The agent's index as a commit, or nothing if it holds what HEAD does."""
    SOURCE.unlink(missing_ok=True)
    try:
        copy_agents_index()
        if head and not git("diff-index", "--cached", "--quiet", head)[0]:
            return ""
        return commit_index(head)
    except (Failed, OSError):  # It is missing or broken, or has conflicts.
        return ""


def worktrees() -> list[str]:
    """Those that the agent's git dir lists, and any in the home that it has forgotten."""
    found = set()
    with suppress(OSError):
        listed = Folder(AGENT)
        for name in listed.names("worktrees"):
            path = listed.read(f"worktrees/{name}/gitdir").strip("\n").removesuffix("/.git")
            found.add(os.path.normpath(AGENT / "worktrees" / name / path))
    for folder, inner, files in os.walk(HOME):
        if ".git" in files and Folder(Path(folder)).read(".git").startswith(f"gitdir: {AGENT}/"):
            found.add(folder)
        too_deep = folder.removeprefix(HOME).count("/") >= SEARCH_DEPTH
        inner[:] = [] if too_deep else [n for n in inner if n[0] != "." and n != "node_modules"]
    return sorted(
        path for path in found if os.path.isdir(path) and not path.startswith(f"{AGENT}/")
    )


def is_clean(worktree: str) -> bool:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    argv = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "--git-dir=.git"]
    argv += ["status", "--porcelain", "--untracked-files=normal"]
    try:
        done = subprocess.run(argv, cwd=worktree, env=env, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return not (done.returncode or done.stdout or done.stderr)


def survey(form: str, head: str | None) -> Json:
    """What neither the agent's refs nor a sample of its files would show."""
    linked = {path: is_clean(path) for path in worktrees()}
    found: Json = {
        "staged": staged(head),
        "clean_worktrees": [path for path, clean in linked.items() if clean],
        "dirty_worktrees": [path for path, clean in linked.items() if not clean],
    }
    if form == "mirrored":
        beside = {str(path) for path in Path(ROOT).parent.iterdir() if path.name != ".sandgate"}
        found["beside"] = sorted(beside - {ROOT, str(OWN), *linked})
        found["nested"] = tree.repositories(ROOT)
    return found


def filled_gitlinks() -> list[str]:
    rows = tree.fields(git("ls-files", "-z", "-s")[1])
    return tree.occupied(ROOT, (row.partition("\t")[2] for row in rows if row[:6] == "160000"))


def report(form: str, options: list[str]) -> Json:
    if "--tidy" in options and OVERGROWN.exists():
        remove_own_git_dir()
    make_own_git_dir()
    INDEX.with_suffix(".lock").unlink(missing_ok=True)  # The host runs one of us at a time.
    found: Json = {}
    head = None
    with suppress(PermissionError):
        listing = git_dir.read(Folder(AGENT))
        if form == "mirrored":
            found["listing"] = listing._asdict()
        if listing.commit and not git("cat-file", "-e", "--", f"{listing.commit}^{{tree}}")[0]:
            head = listing.commit
    surveyed = survey(form, head) if "--survey" in options else None
    if "--sample" in options:
        found |= sample(head, afresh=bool(surveyed))
        found["has_lfs"] = os.path.exists(AGENT / "lfs")
        if surveyed:
            surveyed["gitlinks"] = filled_gitlinks()
    return found | {"survey": surveyed} if surveyed else found


def main() -> None:
    with suppress(OSError):  # Out of the way of an agent's `pkill python`.
        Path("/proc/self/comm").write_text("sandgate-side")
    form, *options = sys.argv[1:]
    try:
        found = report(form, options)
    except (Failed, OSError, ValueError):
        found = {"problem": ""}
    if "problem" in found:  # Our git dir may be what is broken.
        remove_own_git_dir()
        try:
            found = report(form, options)
        except (Failed, OSError) as error:
            found = {"problem": str(error)}
    print(json.dumps(found))


with pipes.removed_if_slow(ROOT):
    main()
