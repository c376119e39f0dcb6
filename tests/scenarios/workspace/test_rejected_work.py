"""What the user has taken back stays out, and a push that fails leaves the original as it was.

A sandbox that is stopped needs no engine, so the test commits in the clone.
"""

import os
import random

import pytest

LINES = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture
def world(make_world):
    world = make_world(has_engine=False)
    world.commit({"f": LINES, "h": "h\n", "conflicted": "base\n"}, "base")
    world.sg("init")
    return world


def user(world, script, **options):
    return world.run("sh", "-ec", script, **options).stdout


def agent(world, script, message="work"):
    user(world, f"{script}; git add -A; git commit -qm '{message}'", cwd=world.clone)
    return world.head(world.clone)


def files(world, revision="HEAD"):
    names = set(world.git("ls-tree", "-r", "--name-only", revision).split())
    return names - {"README", ".gitignore", "f", "h", "conflicted"}


def every_byte(world):
    return {path: path.read_bytes() for path in world.repo.rglob("*") if path.is_file()}


CONFLICT = (
    "echo stashed >conflicted; git stash -q; echo later >conflicted; git commit -qam later;"
    " if git stash pop -q; then exit 1; fi"
)


@pytest.mark.parametrize(
    "uncommitted",
    [
        f"{CONFLICT}; head -n 29 f >cut; mv cut f; rm h",
        "rm h",
        "git rm -q h",
        "echo mine >h; git add h; git show HEAD:h >h",
        "git update-index --assume-unchanged f; head -n 29 f >cut; mv cut f",
        ": >new",
    ],
)
@pytest.mark.parametrize("how", [(), ("--no-commit",)])
def test_a_refused_push_changes_no_byte(world, uncommitted, how):
    agent(world, "echo more >>f; echo more >>h; echo new >new")
    user(world, uncommitted)
    before = every_byte(world)
    world.push(*how, code=1)
    assert every_byte(world) == before
    user(world, "git update-index --no-assume-unchanged f; git reset -q --hard; git clean -fq")
    world.push(*how)
    assert (world.repo / "h").read_text() == "h\nmore\n"


def test_a_refused_undo_changes_no_byte(world):
    agent(world, "echo more >>f; echo more >>h")
    world.push()
    (world.repo / "h").unlink()
    before = every_byte(world)
    assert "uncommitted changes to h" in world.sg("undo", "--yes", code=1).stderr
    assert every_byte(world) == before
    world.git("restore", "h")
    world.sg("undo", "--yes")


def test_a_sparse_checkout_is_no_deletion(world):
    world.commit({"far/away": "old\n"})
    world.pull()
    world.git("sparse-checkout", "set", "near")
    agent(world, "echo new >far/away")
    world.push()
    assert world.git("show", "HEAD:far/away") == "new" and not (world.repo / "far").exists()


TAKE_BACK = {"revert": "git revert --no-edit HEAD", "drop": "git reset -q --hard HEAD~"}


@pytest.mark.parametrize("take_back", TAKE_BACK)
@pytest.mark.parametrize("then", ["push", "pull", "branch", "old branch", "base", "evil merge"])
def test_a_picked_commit_stays_out(world, take_back, then):
    world.git("branch", "old")
    agent(world, "echo a >a", "a")
    world.commit({"u": "u\n"})
    world.pull()
    if then == "evil merge":
        user(world, "echo e >evil; git add evil; git commit -q --amend --no-edit", cwd=world.clone)
    picked = agent(world, "echo c >c", "c")
    world.push("--pick", picked)
    user(world, TAKE_BACK[take_back])
    assert "c" not in [file["path"] for file in world.sg("diff", "--json").json["files"]]
    if then == "pull":
        world.pull()
    if then == "base":
        world.git("switch", "-qc", "next")
        world.pull("--branch", "next")
    branch = {"branch": "new", "old branch": "old"}.get(then)
    world.push(*(["--branch", branch] if branch else []))
    assert files(world, branch or "HEAD") == {"a", "u", *(["evil"] if then == "evil merge" else [])}


@pytest.mark.parametrize("take_back", TAKE_BACK)
@pytest.mark.parametrize("moved", [False, True])
def test_picking_it_again_lands_it(world, take_back, moved):
    picked = agent(world, "echo c >c")
    if moved:
        world.commit({"u": "u\n"})
    world.push("--pick", picked)
    assert "Nothing to push" in world.push("--pick", picked).stderr
    user(world, TAKE_BACK[take_back])
    world.push("--pick", picked)
    assert "c" in files(world)


@pytest.mark.parametrize(
    ("sorting", "wanted"),
    [
        ("git rm -qf junk", "one\ntwo\n"),
        ("git rm -qf junk; echo one >new; git add new", "one\n"),
        ("git rm -qf junk; echo mine >new; git add new", "mine\n"),
    ],
)
@pytest.mark.parametrize("pulls", [False, True])
def test_what_is_left_out_of_a_staged_push_stays_out(world, sorting, wanted, pulls):
    agent(world, "printf 'one\\ntwo\\n' >new; echo junk >junk")
    world.push("--no-commit")
    user(world, f"{sorting}; git commit -qm mine")
    agent(world, "echo next >next")
    if pulls:
        world.pull()
    world.push()
    assert files(world) == {"new", "next"} and (world.repo / "new").read_text() == wanted


def test_a_push_waits_until_a_staged_one_is_sorted_out(world):
    agent(world, "echo a >a; echo junk >junk")
    world.push("--no-commit")
    world.git("rm", "-qf", "junk")
    agent(world, "echo b >b")
    assert "still staged, without junk" in world.push("--no-commit", code=1).stderr
    world.git("commit", "-qm", "mine")
    world.push()
    assert files(world) == {"a", "b"}


def test_the_users_own_edit_after_discarding_a_staged_push_rejects_nothing(world):
    agent(world, "echo more >>f; echo a >a")
    world.push("--no-commit")
    user(world, "git reset -q --hard; (echo top; cat f) >g; mv g f; git commit -qam mine")
    world.push()
    assert files(world) == {"a"}


@pytest.mark.parametrize(
    ("taking", "wanted"),
    [
        ("git merge -q --squash review; git rm -qf junk; git commit -qm merged", {"a"}),
        ("git merge -q review; git reset -q --hard HEAD~2", set()),
        ("git cherry-pick review; git revert --no-edit HEAD", {"a"}),
        ("git switch -q review; git rm -q a junk; echo z >z; git add z; git commit -qm tidy;"
         " git switch -q main; git merge -q --squash review; git commit -qm merged", {"z"}),
        ("true", {"a", "junk"}),
    ],
)  # fmt: skip
def test_what_is_rejected_of_a_branch_stays_out_of_the_base(world, taking, wanted):
    agent(world, "seq 5 >a", "a")
    agent(world, "echo junk >junk", "junk")
    world.push("--branch", "review")
    user(world, taking)
    agent(world, "echo next >next", "next")
    world.push()
    assert files(world) == wanted | {"next"}


def test_the_agents_own_rebase_brings_nothing_back(world):
    agent(world, "echo c >c", "c")
    world.push("--squash")
    user(world, "git reset -q --hard HEAD~")
    agent(world, "echo d >d", "d")
    tip = world.commit({"u": "u\n"})
    user(world, f"git fetch -q {world.repo} main; git rebase -q {tip}", cwd=world.clone)
    world.push()
    assert files(world) == {"d", "u"}


def test_a_shared_line_does_not_pass_for_a_merged_branch(world):
    agent(world, "echo 'import os' | tee -a f >>h")
    world.push("--branch", "review")
    user(world, "(echo 'import os'; cat f) >g; mv g f; git commit -qam unrelated")
    world.push()
    assert world.git("show", "HEAD:h") == "h\nimport os"


def test_a_conflicting_edit_after_a_reset_is_the_users_own(world):
    agent(world, "echo a >a; echo theirs >>f")
    world.push("--no-commit")
    user(world, "git reset -q --hard; echo mine >>f; git commit -qam mine")
    assert "conflict" in world.push(code=1).stderr


@pytest.mark.parametrize(
    ("how", "taking", "wanted"),
    [
        ("--branch=review", "git merge -q --squash review; git rm -qf junk", "a"),
        ("--no-commit", "git rm -qf junk; git mv a b", "b"),
    ],
)
def test_a_small_part_counts_even_under_another_name(world, how, taking, wanted):
    agent(world, "seq 5 >a; seq 100 140 >junk")
    world.push(how)
    user(world, f"{taking}; git commit -qm mine")
    agent(world, "echo next >next", "next")
    world.push()
    assert files(world) == {wanted, "next"}


@pytest.mark.parametrize("take_back", TAKE_BACK)
@pytest.mark.parametrize("branch", ["old", "new"])
def test_what_was_taken_back_stays_off_another_branch(world, take_back, branch):
    world.git("branch", "old")
    agent(world, "echo junk >junk", "junk")
    world.push()
    user(world, TAKE_BACK[take_back])
    agent(world, "echo next >next", "next")
    world.push("--branch", branch)
    assert files(world, branch) == {"next"}


@pytest.mark.parametrize("take_back", TAKE_BACK)
def test_rejected_work_that_the_agent_folds_into_a_new_commit_needs_consent(world, take_back):
    agent(world, "echo junk >junk", "junk")
    world.push()
    user(world, TAKE_BACK[take_back])
    user(world, "echo b >b; git add b; git commit -q --amend --no-edit", cwd=world.clone)
    assert [file["path"] for file in world.push("--dry-run", "--json").json["files"]] == ["b"]
    user(world, "git commit -q --amend -m both --date '1 hour ago'", cwd=world.clone)
    assert "brings back a change" in world.push(code=1).text
    world.push("--accept-flagged")
    assert files(world) == {"b", "junk"}


class Walk:
    """Each change is one new file or one edited line, so that the right result is a set."""

    def __init__(self, world, seed):
        self.world, self.random, self.number = world, random.Random(seed), 0
        self.waiting, self.wanted, self.rejected = [], set(), set()
        self.free_lines = list(range(0, 30, 3))

    def _name(self, kind):
        self.number += 1
        return f"{kind}{self.number}"

    def present(self, revision="HEAD"):
        edited = [
            w for w in self.world.git("show", f"{revision}:f").split() if w.startswith("edit")
        ]
        return {*files(self.world, revision), *edited}

    def uncommitted(self):
        listed = self.world.git("status", "--porcelain")
        held = [(self.world.repo / name) for name in ("h", "README", "conflicted", "mine")]
        return listed, [path.read_bytes() if path.exists() else None for path in held]

    def agent_commits(self):
        names, script = [self._name("file"), self._name("file")], "true"
        if self.free_lines and self.random.random() < 0.5:
            names[1] = self._name("edit")
            script = f"sed 's/^line {self.free_lines.pop()}$/{names[1]}/' f >g; mv g f"
        script += "".join(f"; echo {name} >{name}" for name in names if name.startswith("file"))
        agent(self.world, script, names[0])
        self.waiting.append(names)

    def user_commits(self):
        name = self._name("own")
        user(self.world, f"echo {name} >{name}; git add {name}; git commit -qm {name} {name}")
        self.wanted.add(name)

    def pulls(self):
        self.world.pull()

    def _landed(self, changes):
        self.waiting = [names for names in self.waiting if names not in changes]
        self.wanted |= {name for names in changes for name in names}

    def _reject(self, names):
        self.rejected |= set(names)
        self.wanted -= set(names)

    def _commit_without(self, name, *options):
        if name.startswith("edit"):
            script = f"sed 's/^{name}$/the users own/' f >g; mv g f; git add f"
        else:
            script = f"git rm -qf {name}"
        user(self.world, f"{script}; git commit -q --allow-empty {' '.join(options)}")
        self._reject([name])

    def pushes(self):
        if not self.waiting:
            self.agent_commits()
        how = self.random.choice(["", "--squash", "--rebase", "--pick", "--no-commit", "--branch"])
        changes, world = list(self.waiting), self.world
        if how == "--pick":
            changes = [self.random.choice(changes)]
            subject = f"--grep=^{changes[0][0]}$"
            world.push(how, world.ide("log", "-1", "--format=%H", subject))
        elif how == "--branch":
            branch = self._name("review")
            world.push(how, branch)
            user(world, f"git merge -q --squash {branch}; git commit -qm merged")
        else:
            world.push(*filter(None, [how]))
        self._landed(changes)
        if how == "--no-commit":
            self._commit_without(self.random.choice(changes[-1]), "-m", "sorted")

    def _last_change(self):
        return self.present() - self.present("HEAD~")

    def _is_at_own_work(self):
        if self.world.subjects()[0] == "base":
            return False
        return self._last_change() and not self.present("HEAD~") - self.present()

    def reverts(self):
        if self._is_at_own_work():
            self._reject(self._last_change())
            is_merge = len(self.world.git("log", "-1", "--format=%P").split()) > 1
            self.world.git("revert", "--no-edit", *(["-m", "1"] if is_merge else []), "HEAD")

    def drops(self):
        if self._is_at_own_work() and not self.present("HEAD~") & self.rejected:
            self._reject(self._last_change())
            self.world.git("reset", "-q", "--keep", "HEAD~")

    def amends(self):
        if self._is_at_own_work():
            name = self.random.choice(sorted(self._last_change()))
            self._commit_without(name, "--amend", "--no-edit")

    def pushes_mid_conflict(self):
        self.agent_commits()
        blob = self.world.git("rev-parse", "HEAD:conflicted")
        stages = "".join(f"100644 {blob} {stage}\tconflicted\n" for stage in (1, 2, 3))
        self.world.git("update-index", "--index-info", stdin=f"0 {blob}\tconflicted\n{stages}")
        user(self.world, "cp f ../whole; head -n 29 ../whole >f")
        before = every_byte(self.world)
        self.world.push(code=1)
        assert every_byte(self.world) == before
        user(self.world, "cp ../whole f; git add conflicted")


STEPS = ["agent_commits"] * 3 + ["pushes"] * 4 + ["pulls"] * 2
STEPS += ["user_commits", "reverts", "drops", "amends", "pushes_mid_conflict"]
WALKS = int(os.environ.get("REJECTION_WALKS", "4"))


@pytest.mark.parametrize("seed", range(WALKS))
def test_no_rejected_change_returns_and_no_uncommitted_file_changes(world, seed):
    walk = Walk(world, seed)
    if seed % 2:
        user(world, "rm h; echo editing >>README; echo mine >mine")
    dirty = walk.uncommitted()
    for step in [*walk.random.choices(STEPS, k=30), "pushes"]:
        print(step)
        getattr(walk, step)()
        assert walk.present() == walk.wanted and walk.uncommitted() == dirty
    assert walk.wanted
