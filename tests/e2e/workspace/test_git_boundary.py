"""What an agent does to its git dir must not act on the host.

Each case also runs in a plain clone that is mounted whole, to show that the marker does fire there.
"""

import os

import pytest
from scenarios.workspace.test_git_boundary import HOOK
from support.engine import image_tags

# MARK is a command that leaves a file on the host; a case is the agent's act, then the user's.
PLANT = 'printf \'[core]\\nfsmonitor = "%s #"\\n\' "$MARK"'
COMMIT = "git commit --allow-empty -m user"
CASES = {
    "fsmonitor": (f"{PLANT} >>.git/config", "git status"),
    "filter": (
        'git config filter.x.clean "$MARK; cat"; echo "* filter=x" >.gitattributes; echo two >README',
        "git status; git diff",
    ),
    "include": (f"{PLANT} >extra; git config include.path ../extra", "git status"),
    "hook": (HOOK.format(".git/hooks/pre-commit"), COMMIT),
    "commondir": (
        f"cp -r .git other; {PLANT} >>other/config; echo ../other >.git/commondir",
        "git status",
    ),
    "root-as-git-dir": (
        f"cp -r .git/HEAD .git/objects .git/refs .; {PLANT} >config;"
        " printf 'bare = false\\nworktree = .\\nrepositoryformatversion = 0\\n' >>config; rm .git/HEAD",
        "git status",
    ),
    "git-file": (
        f"cp -r .git other; {PLANT} >>other/config; mv .git gone && echo 'gitdir: other' >.git",
        "git status",
    ),
    "git-link": (
        f"cp -r .git other; {PLANT} >>other/config; mv .git gone && ln -s other .git",
        "git status",
    ),
    "rebase-todo": (
        'GIT_SEQUENCE_EDITOR="echo break >" git rebase -qi HEAD;'
        ' echo "exec $MARK" >.git/rebase-merge/git-rebase-todo',
        "git rebase --continue",
    ),
    "husky": (
        "mkdir .husky; " + HOOK.format(".husky/pre-commit"),
        f"git config --global core.hooksPath .husky; {COMMIT}",
    ),
    "gitlink": (
        "git init -q sub; git -C sub commit -qm x --allow-empty; git add sub;"
        " printf '[submodule \"sub\"]\\npath = sub\\nignore = none\\n' >.gitmodules; git add .gitmodules;"
        f" git commit -qm sub; {PLANT} >>sub/.git/config",
        "git status; git add -A; git stash; git reset -q --hard; git read-tree HEAD; git status",
    ),
    "editmsg-link": ('ln -sf "${MARK#touch }" .git/COMMIT_EDITMSG', COMMIT),
}


def unguarded(world, script):
    """What a simpler launcher does."""
    clone = world.root / "plain"
    world.git("clone", "-q", world.repo, clone)
    user = (os.getuid(), os.getgid())
    argv = [
        "docker",
        "run",
        "--rm",
        "--network=none",
        f"--user={user[0]}:{user[1]}",
        f"-v{clone}:/w",
        "-w/w",
    ]
    identity = "git config --global user.name A; git config --global user.email a@example.com;"
    world.run(
        *argv,
        image_tags(world.home, user)[1],
        "bash",
        "-c",
        identity + script,
        code=None,
    )
    return clone


@pytest.mark.parametrize("case", CASES)
def test_the_marker_fires_in_a_plain_clone(world, case):
    (act, user), marker = CASES[case], world.root / "fired"
    world.run("sh", "-c", user, cwd=unguarded(world, f"MARK='touch {marker}'; {act}"), code=None)
    assert marker.exists()


@pytest.mark.parametrize("case", CASES)
def test_the_marker_does_not_fire_in_a_sandbox_clone(world, case):
    (act, user), marker = CASES[case], world.root / "fired"
    world.agent(f"set +e; MARK='touch {marker}'; {act}", code=None)
    for command in (("status",), ("diff",), ("push", "--dry-run")):
        world.sg(*command, code=None)
    world.run("sh", "-c", user, cwd=world.clone, code=None)
    assert world.ide("rev-parse", "--absolute-git-dir") == str(world.clone / ".git")
    assert not marker.exists()


@pytest.mark.parametrize("how", ["alternates", "ref-link"])
def test_another_repository_cannot_be_reached(world, how):
    other = world.root / "other"
    world.git("init", "-q", other)
    secret = world.commit({"secret": "s3cret"}, cwd=other)
    ref = f"ln -s {other}/.git/refs/heads/main" if how == "ref-link" else f"echo {secret} >"
    act = f"echo {other}/.git/objects >>.git/objects/info/alternates; {ref} .git/refs/heads/stolen"
    assert world.git("show", "stolen:secret", cwd=unguarded(world, act)) == "s3cret"
    good = world.agent_commit("a")
    world.status()
    world.agent(act)
    world.sg("status", code=None)
    assert world.head(world.clone) == good
    world.ide("cat-file", "-e", secret, code=1)


def test_special_files_in_the_agents_git_dir_do_not_hang_the_host(world):
    good = world.agent_commit("a")
    world.agent(
        "mkfifo .git/refs/heads/pipe .git/objects/pack/x.pack; ln -sf /dev/zero .git/packed-refs"
    )
    assert world.status()["head"] == good


def test_git_config_hooks_lfs_and_gc_work_inside(world):
    world.agent("git config core.hooksPath .husky; git lfs install; mkdir -p .husky")
    world.agent(
        "printf '#!/bin/sh\\ntouch /tmp/ran' >.husky/pre-commit; chmod +x .husky/pre-commit"
    )
    world.agent_commit("a")
    world.status()
    world.ide("gc", "-q", "--prune=now")
    world.agent("test -e /tmp/ran; git gc -q --prune=now; git fsck")
    commit = world.agent_commit("b")
    world.push()
    assert world.head() == commit
