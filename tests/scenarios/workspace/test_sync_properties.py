"""Seeded walks through everything that the user and the agent can do."""

import random

import pytest
from support.tiers import in_ci
from support.world import committing

from sandgate.cli.main import run


class Walk:
    """Every commit adds a file of its own, so that no step conflicts and all work can be traced."""

    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.in_sandbox, self.files, self.first = set(), set(), world.head()

    def sandgate(self, *argv, codes=(0,)):
        assert run(argv) in codes, argv

    def new_file(self):
        self.files.add(name := f"f{len(self.files)}")
        return name

    def agent_commits(self):
        self.in_sandbox.add(self.world.agent_commit(self.new_file()))

    def agent_commits_again(self):
        self.agent_commits()

    def user_commits_in_the_ide(self):
        self.sandgate("status")
        with self.world.workspace().lock():
            name = self.new_file()
            self.in_sandbox.add(self.world.commit({name: name}, cwd=self.world.clone))
        self.sandgate("status")

    def user_commits(self):
        name = self.new_file()
        self.world.commit({name: name})

    def user_rewrites(self):
        world = self.world
        if world.head() != self.first:
            base = self.random.choice(
                world.git("rev-list", "--first-parent", f"{self.first}^..HEAD~").split()[:3]
            )
            world.git("reset", "-q", "--soft", base)
            world.git("commit", "-q", "--allow-empty", "-m", f"rewritten {len(self.files)}")

    def pull(self):
        self.sandgate("pull")

    def push(self):
        self.sandgate("push", "--yes")

    def push_squashed(self):
        self.sandgate("push", "--yes", "--squash", "-m", "squashed")

    def push_staged(self):
        self.sandgate("push", "--yes", "--no-commit")
        self.world.git("commit", "-qm", "staged", code=None)

    def push_to_a_branch(self):
        self.sandgate("push", "--yes", "--branch", f"b{self.random.randrange(1000)}")

    def push_one(self):
        own = [
            c["id"] for c in self.world.status()["commits"] if not c["subject"].startswith("Merge")
        ]
        if own:
            self.sandgate("push", "--yes", "--pick", self.random.choice(own))

    def push_a_path(self):
        """One commit adds two files, and only a few of all the waiting files may land."""
        world, names = self.world, f"{self.new_file()} {self.new_file()}"
        script = f"touch {names}; git add {names}; git commit -qm 'both {names}'"
        self.in_sandbox.add(world.agent(f"{script}; git rev-parse HEAD"))
        waiting, before = self.waiting_files(), set(world.git("ls-files").split())
        chosen = set(self.random.sample(sorted(waiting), 1 + (len(waiting) > 2)))
        self.sandgate("push", "--yes", *self.random.choice([(), ("--squash",)]), *chosen)
        assert set(world.git("ls-files").split()) == before | chosen
        assert self.waiting_files() == waiting - chosen

    def push_all(self):
        name = self.new_file()
        self.world.sh(committing(name), "-w", "other")
        self.sandgate("push", "--yes", "--all")
        assert (self.world.repo / name).exists() and not self.waiting_files()

    def waiting_files(self):
        return {file["path"] for file in self.world.sg("diff", "--json").json["files"]}

    def undo(self):
        before = self.world.head()
        self.sandgate("undo", "--yes", codes=(0, 1))
        assert before in self.world.git("rev-list", "--all")

    def stop(self):
        self.sandgate("stop")


HELPERS = ("sandgate", "new_file", "waiting_files")
STEPS = [name for name in vars(Walk) if name[0] != "_" and name not in HELPERS]


@pytest.mark.parametrize(("seed", "hidden"), in_ci([(1, False), (2, False), (3, True)], (3, True)))
def test_no_commit_is_lost(world, in_process, seed, hidden):
    in_process(world)
    world.commit({".env" if hidden else "plain": "x"})
    world.sg("up")
    walk = Walk(world, seed)
    steps = STEPS * 3
    walk.random.shuffle(steps)
    for step in steps:
        print(step)
        getattr(walk, step)()
    walk.pull()
    walk.push()
    assert walk.in_sandbox <= set(world.ide("rev-list", "--all").split())
    assert walk.files | {".env" if hidden else "plain"} <= set(world.git("ls-files").split())
    own = [subject for subject in world.subjects() if subject.startswith("agent f")]
    assert len(own) == len(set(own))
    assert world.git("status", "--porcelain") == world.agent("git status --porcelain") == ""
    world.git("fsck", "--strict")
    world.ide("fsck", "--strict")
    world.agent("git fsck --strict")
