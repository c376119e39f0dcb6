"""A seeded walk through what the agent, the user and crashes can do to a workspace.

Everything written is a token of its own. A token may vanish only when a flag names the loss, or when
somebody deletes it before Sandgate has seen it. After that, a checkpoint must hold it.
For a long run, give this file and `--walks 20` to `scripts/test`.
"""

import os
import random
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

from sandgate.sandbox.client.connection import Control
from sandgate.workspace.checkpoints.store import Checkpoints

STEPS = 50
TOKEN = re.compile(r"token-\d+-")
COMMON = "".join(f"line {number}\n" for number in range(20))
GC = "git reflog expire --expire=now HEAD; git gc -q --prune=now"
HISTORY = "git --no-pager log -p -m --format= --ignore-missing {} $(git log -g --format=%H refs/stash 2>/dev/null) --"
# What a person would find in the clone. Sandgate's working copies of the agent's side do not count.
KEPT = "HEAD --branches --glob=refs/sandgate/saved --glob=refs/sandgate/replaced"
FILES = "grep -rhs --exclude-dir=.git --exclude-dir=sandgate-review token- ."
IN_CLONE = f"{HISTORY.format(KEPT)}; {FILES}; git grep --cached -h token-"
SECRET = "never-goes-in"
# The blob of each file that is not ignored, as either side has it.
BLOBS = """export GIT_INDEX_FILE=$(mktemp -u) GIT_OBJECT_DIRECTORY=$(mktemp -d)
git add -A --ignore-errors 2>/dev/null; git ls-files -s; rm -rf $GIT_INDEX_FILE $GIT_OBJECT_DIRECTORY"""
# Closed paths are opened for a moment, and closed again.
INSIDE = f"""
echo opened
closed=$(find . -name .git -prune -o -perm 000 -print 2>/dev/null)
chmod u+rwx $closed 2>/dev/null; {FILES} ~/w*; chmod 000 $closed 2>/dev/null
{{ grep -rs {SECRET} .. ~; git cat-file --batch-all-objects --batch | grep -a {SECRET}; }} 2>/dev/null
[ "$1" = files ] || {{ {HISTORY.format("--all")}; git grep --cached -h token-; }} 2>/dev/null
exit 0
"""


def action(weight=1):
    def mark(method):
        method.weight = weight
        return method

    return mark


class Walk:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.made, self.only_staged = 0, set()
        self.live = set()  # Work that must be where a person would look for it.
        self.seen = set()  # What a sync is known to have seen.
        self.retired = set()  # What was deleted after that, and must be in a checkpoint at least.

    def step(self):
        actions = [found for found in vars(Walk).values() if hasattr(found, "weight")]
        (chosen,) = self.random.choices(actions, [found.weight for found in actions])
        print(f"== {chosen.__name__}")
        chosen(self)

    def token(self):
        self.made += 1
        return f"token-{self.made}-"

    def tokens(self, script, folder):
        return set(TOKEN.findall(self.world.run("sh", "-c", script, cwd=folder, code=None).stdout))

    def in_original(self):
        return self.tokens(HISTORY.format("--all"), self.world.repo)

    def inside(self, what="all"):
        done = self.sandgate("shell", stdin=f"set -- {what}\n{INSIDE}")
        assert done.stdout.startswith("opened\n") and SECRET not in done.stdout, done.text
        return set(TOKEN.findall(done.stdout))

    def everywhere(self):
        found = self.inside() | self.in_original()
        # A file that is on its way from one side to the other is still on the first.
        return found | self.tokens(IN_CLONE, self.world.clone)

    def in_checkpoints(self):
        ws = self.world.workspace()
        with ws.lock():
            commits = [each.commit for each in Checkpoints(ws).newest_first]
            objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(ws.paths.checkpoint_objects)}
            grep = ("git", "grep", "-h", "token-", *commits)
            found = self.world.run(*grep, cwd=ws.clone, env=objects, code=None)
        assert found.returncode in (0, 1), found.text
        return set(TOKEN.findall(found.stdout))

    def check(self, *, may_retire=False):
        """With `may_retire`, the last step may have put work into a checkpoint, and nowhere else."""
        present = self.everywhere()
        if may_retire:
            self.retired |= self.live - present
            self.live &= present
        assert not self.live - present, sorted(self.live - present)
        missing = self.retired - present - self.in_checkpoints()
        assert not missing, sorted(missing)

    def deleted(self, tokens):
        self.retired |= tokens & self.live & self.seen
        self.live -= tokens

    def forget_the_workspace(self):
        self.retired, self.seen = set(), set()

    def sandgate(self, *argv, **options):
        """If it names a lock that a killed git left on the host, do as it says."""
        for _ in range(5):
            done = self.world.sg(*argv, code=None, **options)
            print(f"sandgate {' '.join(argv)}: {done.returncode}\n{done.stderr}", end="")
            locks = re.findall(rf"{self.world.root}/\S+\.lock", done.stderr)
            if not (done.returncode and locks):
                break
            Path(locks[0]).unlink(missing_ok=True)
        return done

    def agent(self, write, then=""):
        """`write` puts each T, a new token, in a file. Git may well refuse what follows."""
        first, second = self.token(), self.token()
        script = f"{write}; echo written; set +e; {then}"
        script = re.sub(r"\bT\b", first, script).replace("T2", second).replace("NAME", first[6:-1])
        if not Control.of(self.world.workspace()):
            assert not self.sandgate("up").returncode
        if "written" in self.world.agent(script, code=None):
            self.live |= set(TOKEN.findall(script))

    # The agent

    @action(4)
    def agent_commits(self):
        self.agent("echo T >fNAME", "git add fNAME; git commit -qm NAME fNAME")

    @action(2)
    def agent_commits_to_the_common_file(self):
        self.agent("echo T >>common", "git commit -qm NAME common")

    @action(2)
    def agent_leaves_a_file(self):
        self.agent(self.random.choice(["mkdir -p d; echo T >d/fNAME", "echo T >>common"]))

    @action()
    def agent_stages_and_edits(self):
        self.agent("echo T >fNAME; git add fNAME; echo T2 >fNAME")

    @action()
    def agent_stashes(self):
        self.agent("echo T >fNAME", "git add fNAME; git stash -q -- fNAME")

    @action()
    def agent_commits_on_a_branch(self):
        tree = (
            "$(printf '100644 blob %s\\tf\\n' $(echo T | git hash-object -w --stdin) | git mktree)"
        )
        self.agent(f"git branch bNAME $(git commit-tree -m NAME -p HEAD {tree} || echo none)")

    @action()
    def agent_makes_a_worktree(self):
        place = self.random.choice(["~/wNAME", "trees/wNAME"])
        commit = self.random.choice(["", f"git -C {place} add f; git -C {place} commit -qm NAME"])
        self.agent(f"git worktree add -q --detach {place}; echo T >{place}/f", commit)

    @action()
    def agent_makes_a_nested_repository(self):
        commit = self.random.choice(["", "git -C nNAME add f; git -C nNAME commit -qm NAME"])
        self.agent("git init -q nNAME; echo T >nNAME/f", commit)

    @action(1.5)
    def agent_destroys_its_files(self):
        """It spares the closed files, whose tokens the look would miss."""
        self.agent(":")
        destroy = self.random.choice(["git reset -q --hard", "git clean -fdqe 'c*'", "rm -f f* u*"])
        look = f"{FILES}; git grep --cached -h token-"
        said = self.world.agent(f"set +e; {look}; echo ==; {destroy}; echo ==; {look}", code=None)
        before, _, after = (set(TOKEN.findall(part)) for part in f"{said}\n".split("==\n"))
        self.deleted(before - after)

    @action(0.5)
    def agent_lifts_the_ignore_rules(self):
        self.agent(":", ": >.gitignore")

    @action()
    def agent_collects_garbage(self):
        self.agent(":", GC)

    @action()
    def agent_begins_a_rebase(self):
        """Only on a branch: otherwise the agent's own `gc` would drop the commits."""
        rebase = "GIT_SEQUENCE_EDITOR='sed -i 1abreak' git rebase -qif origin/main"
        self.agent(":", f"git symbolic-ref -q HEAD && {rebase}")

    @action(3)
    def agent_ends_a_rebase(self):
        self.agent(":", "GIT_EDITOR=true git rebase --continue || git rebase --quit")

    @action()
    def agent_leaves_a_lock(self):
        self.agent(
            ":", f"touch .git/{self.random.choice(['index', 'HEAD', 'refs/heads/main'])}.lock"
        )

    @action()
    def agent_closes_something(self):
        closed = self.random.choice(["cNAME/f", "cNAME", "."])
        self.agent("mkdir cNAME; echo T >cNAME/f", f"chmod 000 {closed}")

    @action(0.7)
    def agent_removes_its_git_dir(self):
        """With it, the agent deletes whatever only git held."""
        self.agent("echo T >fNAME", self.random.choice(["rm -rf .git", "rm -f .git/HEAD"]))
        clone = self.tokens(HISTORY.format(KEPT), self.world.clone)
        self.retired &= self.in_checkpoints()
        self.live &= self.inside("files") | self.in_original() | clone | self.users_files()

    def users_files(self):
        return {token for token in self.live if any(self.world.clone.glob(f"u{token}"))}

    # The user

    def user_writes(self, folder, *, commit):
        name = f"u{(token := self.token())}"
        if self.random.random() < 0.5:
            (folder / name).write_text(f"{token}\n")
        else:
            name, common = "common", folder / "common"
            text = common.read_text() if common.exists() else ""
            # At its end, the line is where the agent writes too.
            is_at_end = folder != self.world.repo and self.random.random() < 0.3
            common.write_text(f"{text}{token}\n" if is_at_end else f"{token}\n{text}")
        self.live.add(token)
        if commit:
            self.world.run(
                "sh", "-c", f"git add {name}; git commit -qm user {name}", cwd=folder, code=None
            )

    @action(2)
    def user_commits(self):
        self.user_writes(self.world.repo, commit=True)
        self.live -= self.tokens(FILES, self.world.repo) - self.in_original()  # If git refused.

    def users_git(self, script):
        """It takes no lock of Sandgate's, and git may well refuse it."""
        staged = self.only_staged & self.tokens("git grep --cached -h token-", self.world.clone)
        done = self.world.run("sh", "-c", script, cwd=self.world.clone, code=None)
        self.retired -= staged - self.tokens(IN_CLONE, self.world.clone)  # Their own git's doing.
        return done

    def user_deletes(self, script):
        """A sync may bring a file between the look and the deletion, so the agent's count too."""
        before = self.tokens(FILES, self.world.clone) | self.tokens(
            "git grep --cached -h token-", self.world.clone
        )
        self.users_git(script)
        after = self.tokens(IN_CLONE, self.world.clone)
        self.deleted(before - after)
        self.sandgate("status")
        self.check(may_retire=True)

    @action(4)
    def user_works_in_the_clone(self):
        self.user_writes(self.world.clone, commit=self.random.random() < 0.4)

    @action(2)
    def user_discards(self):
        self.user_deletes(self.random.choice(["git restore .", "git clean -fdq", "rm -f f*"]))

    @action()
    def user_stages_and_edits(self):
        staged, later = self.token(), self.token()
        done = self.users_git(
            f"echo {staged} >u{later}; git add u{later}; added=$?; echo {later} >u{later}; exit $added"
        )
        self.live.add(later)
        if not done.returncode:
            self.retired.add(staged)  # Only the index has it, until a checkpoint does.
            self.only_staged.add(staged)

    @action(1.5)
    def user_stashes_or_pops(self):
        self.user_deletes(
            self.random.choice(["git stash -q", "git stash apply -q || git reset -q"])
        )

    @action(1.5)
    def user_switches_branch(self):
        name = self.random.choice(["main", "main", "mine"])
        self.users_git(f"git switch -q {name} || git switch -qc {name}")

    @action()
    def user_writes_an_ignored_file(self):
        name = self.random.choice([".env", "ignored/key"])
        self.world.write({name: SECRET}, self.world.clone)

    @action(1.5)
    def rewind(self):
        listed = self.sandgate("rewind", "--list", "--json")
        if not listed.returncode:
            ids = [each["id"] for each in listed.json["checkpoints"][:8]]
            choice = self.random.choice([*ids, "mine", "agent"])
            self.sandgate("rewind", choice, *self.random.choice([(), ("common",)]), "--yes")
            self.check(may_retire=True)

    @action()
    def user_collects_garbage(self):
        with self.world.workspace().lock():
            for folder in (self.world.repo, self.world.clone):
                self.world.run("sh", "-c", GC, cwd=folder, code=None)

    def blobs(self, text):
        rows = (row.split("\t") for row in text.splitlines())
        return {path: meta.split()[1] for meta, path in rows if not meta.startswith("160000")}

    def check_equal(self, status):
        """Every path at which the two sides differ must be named."""
        if not Control.of(self.world.workspace()) or not status["complete"]:
            return
        if any(word in " ".join(status["unsaved"]) for word in ("unfinished", "read", "refused")):
            return
        users = self.blobs(self.users_git(BLOBS).stdout)
        agents = self.blobs(self.world.agent(f"set +e; {BLOBS}"))
        differing = {path for path in users | agents if users.get(path) != agents.get(path)}
        named = " ".join(status["warnings"])
        assert not [path for path in differing if path not in named], (differing, named)
        if "agent lacks" not in named:
            assert self.world.agent("git rev-parse HEAD") == status["head"]

    @action(5)
    def status(self):
        in_clone = self.tokens(FILES, self.world.clone)
        done = self.sandgate("status", "--json")
        if not done.stdout:
            return
        if not done.json["unsaved"]:
            assert not self.live - self.in_original()
        if "unfinished" not in " ".join(done.json["unsaved"]):
            self.seen |= in_clone | self.tokens(FILES, self.world.clone)
        self.check_equal(done.json)

    @action(2)
    def pull(self):
        self.sandgate("pull")

    @action(3)
    def push(self):
        flags = self.random.choice(["", "--squash", "common", "--all", *["--commit-all"] * 2])
        self.sandgate("push", "--yes", "--accept-flagged", *flags.split())

    @action(0.5)
    def undo(self):
        self.sandgate("undo", "--yes")

    @action()
    def reset(self):
        self.sandgate("reset")
        self.check(may_retire=True)

    @action(2)
    def recreate(self):
        refusal = self.sandgate("recreate")
        self.check()
        if refusal.returncode:
            assert "would lose work" in refusal.stderr
        if refusal.returncode and self.random.random() < 0.7:
            assert not self.sandgate("recreate", "--discard-work").returncode
            self.live &= self.everywhere()
            self.retired &= self.in_checkpoints()
            assert not self.sandgate("status").returncode

    @action(1.5)
    def rm(self):
        if not self.sandgate("rm").returncode:
            assert not self.live - self.in_original()
            self.forget_the_workspace()
        elif self.random.random() < 0.3:
            assert not self.sandgate("rm", "--discard-work").returncode
            self.live &= self.in_original()
            self.forget_the_workspace()
        assert not self.sandgate("init").returncode

    @action(2)
    def stop(self):
        assert not self.sandgate("stop").returncode

    @action()
    def shell(self):
        self.check()

    # Crashes

    @action(1.5)
    def the_supervisor_is_killed(self):
        self.agent_commits()
        time.sleep(self.random.random())
        os.killpg(self.world.supervisor(), signal.SIGKILL)

    @action(0.5)
    def the_container_is_killed(self):
        self.agent_leaves_a_file()
        for found in self.world.labelled():
            self.world.engine.remove_container(found["Id"])
        self.sandgate("stop")

    @action(2)
    def a_command_is_killed(self):
        commands = (
            "pull",
            "push --yes --accept-flagged --commit-all",
            "push --yes --accept-flagged --commit-all common",
            "undo --yes",
            "recreate",
            "reset",
            "rewind 1 --yes",
            "status",
        )
        command, number = (
            self.random.choice(commands),
            self.random.choice([signal.SIGKILL, signal.SIGINT]),
        )
        print(command, number.name)
        child = self.world.spawn("sandgate", *command.split(), start_new_session=True)
        time.sleep(0.15 + self.random.random() ** 2 * 1.5)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, number)
        child.wait()
        self.check(may_retire=command.startswith(("reset", "rewind")))


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("first_walk")
    metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("walks")))


def test_nothing_written_is_gone_and_a_shell_opens(world, seed):
    world.commit({"common": COMMON})
    world.sg("init")
    walk = Walk(world, seed)
    for _ in range(STEPS):
        walk.step()
    walk.check()
    walk.status()
    walk.rm()
