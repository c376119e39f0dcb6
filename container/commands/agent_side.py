"""The sandbox's side of a sync. It runs inside, in the workspace, so nothing here is trusted.

It prints one JSON object. Usage:
  agent_side.py report [--survey] [-- SHOWN...]   the agent's refs and files
  agent_side.py write                             makes the changes that stdin lists
  agent_side.py freeze KNOWN                      a sample for a checkpoint
  agent_side.py ignored                           the ignored files that matter
"""

import functools
import itertools
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import sampling
from sampling import AGENT, OWN, ROOT, Failed, Json, git

from sandgate.base.filetree import ignored, pipes, tree
from sandgate.base.filetree.folder import Folder
from sandgate.base.filetree.writing import Write, Writer

HOME = os.environ["HOME"]
SEARCH_DEPTH = 3
# One more than the host's limit, so that the host can tell that the list was cut short.
MOST_IGNORED_IN_A_SURVEY = 201
STAGING = OWN / "staging"
WRITER = Writer(functools.partial(git, index=STAGING / "index"), ROOT, str(STAGING))


def staged(head: str | None) -> str:
    """The agent's index as a commit, or "" if the index matches HEAD or cannot be committed."""
    index = OWN / "staged-index"
    try:
        index.with_suffix(".lock").unlink(missing_ok=True)
        sampling.copy_agents_index(index)
        if head and not git("diff-index", "--cached", "--quiet", head, index=index)[0]:
            return ""
        return sampling.commit_index(head, index)
    except (Failed, OSError):  # The index is missing or broken, or has conflicts.
        return ""


def worktrees() -> list[str]:
    """The worktrees that the agent's git dir lists, and any in the home that it no longer lists."""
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


def filled_gitlinks() -> list[str]:
    rows = tree.fields(git("ls-files", "-z", "-s")[1])
    return tree.occupied(ROOT, (row.partition("\t")[2] for row in rows if row[:6] == "160000"))


def survey(head: str | None) -> Json:
    """Looks for work that neither the agent's refs nor a sample of its files would show."""
    linked = {path: is_clean(path) for path in worktrees()}
    folder = Path(ROOT).parent
    beside = {
        str(path)
        for path in folder.iterdir()
        # Sandgate links the name of each of several repositories to its tree.
        if path.name != ".sandgate" and not (path.is_symlink() and path.readlink().parent == folder)
    }
    return {
        "staged": staged(head),
        "clean_worktrees": [path for path, clean in linked.items() if clean],
        "dirty_worktrees": [path for path, clean in linked.items() if not clean],
        "beside": sorted(beside - {ROOT, str(OWN), *linked}),
        "nested": tree.repositories(ROOT),
        "gitlinks": filled_gitlinks(),
        "ignored": dict(
            itertools.islice(ignored.possible_work(git, ROOT), MOST_IGNORED_IN_A_SURVEY)
        ),
    }


def sample_shown(paths: list[str]) -> str:
    """The files at the paths that the `show` setting names, as a commit."""
    index, listed = OWN / "shown-index", OWN / "shown-paths"
    present = [path for path in paths if os.path.lexists(path)]
    index.with_suffix(".lock").unlink(missing_ok=True)
    if not listed.exists() or listed.read_text() != json.dumps(present):
        index.unlink(missing_ok=True)
        listed.write_text(json.dumps(present))
    if present:
        git("add", "-A", "--force", "--ignore-errors", "--", *present, index=index)
    return sampling.commit_index(None, index)


def report_once(shown: list[str], *, with_survey: bool) -> Json:
    sampling.make_own_git_dir()
    before = sampling.last_sample()
    listing, head = sampling.read_agents_refs()
    found = sampling.sample(head, afresh=with_survey) | {"has_lfs": os.path.exists(AGENT / "lfs")}
    if listing:
        found["listing"] = listing._asdict()
    if shown:
        found["shown"] = sample_shown(shown)
    if with_survey:
        found["survey"] = survey(head)
    if sampling.last_sample() != before:
        sampling.note_growth()
    return found


def report(words: list[str]) -> Json:
    shown = words[words.index("--") + 1 :] if "--" in words else []
    with_survey = words[:1] == ["--survey"]
    with suppress(OSError):
        WRITER.recover()
    with suppress(Failed, OSError, ValueError):
        if not sampling.OVERGROWN.exists():
            found = report_once(shown, with_survey=with_survey)
            if "problem" not in found:
                return found
    # Sandgate's own git dir may be what is broken, or may have grown too large.
    sampling.remove_own_git_dir()
    return report_once(shown, with_survey=with_survey)


def blocker(path: str) -> str:
    """The path that blocks a new file: `path` itself, or a file or link in place of a parent."""
    steps = (*reversed(Path(path).parents[:-1]), Path(path))
    return next((str(step) for step in steps if step.is_symlink() or step.is_file()), path)


def write() -> Json:
    writes = [Write(*fields) for fields in json.load(sys.stdin)]
    refused = set(WRITER.write(writes))
    blockers = {blocker(w.path) for w in writes if w.path in refused and not w.old}
    asked = "".join(f"./{path}\0" for path in blockers if os.path.lexists(path))
    command = ("--no-literal-pathspecs", "check-ignore", "-z", "--stdin")
    in_the_way = tree.fields(git(*command, stdin=os.fsencode(asked))[1]) if asked else []
    in_the_way = [path.removeprefix("./") for path in in_the_way]
    # A folder that is to become a file may have only ignored files left.
    if folders := tuple(f"{path}/" for path in blockers - {*in_the_way} if os.path.isdir(path)):
        in_the_way += [path for path in ignored.listed(git) if f"{path}/".startswith(folders)]
    return {"refused": sorted(refused), "ignored": in_the_way}


def answer(action: str, words: list[str]) -> Json:
    if action == "freeze":
        return sampling.freeze(words[0])
    with sampling.alone():
        if action == "write":
            return write()
        if action == "ignored":
            # This updates our index, which tells which ignored files are tracked.
            found = report([])
            return (
                found if "problem" in found else {"ignored": dict(ignored.possible_work(git, ROOT))}
            )
        return report(words)


def main() -> None:
    # Rename the process, so that an agent's `pkill python` does not end it.
    with suppress(OSError):
        Path("/proc/self/comm").write_text("sandgate-side")
    try:
        found = answer(sys.argv[1], sys.argv[2:])
    except (Failed, OSError) as error:
        found = {"problem": str(error)}
    print(json.dumps(found))


with pipes.removed_if_slow(ROOT):
    main()
