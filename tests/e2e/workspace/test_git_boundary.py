"""What an agent does to its git dir must not act on the host.

Each case also runs in a plain clone that is mounted whole, to show that the marker does fire there.
"""

import os
import subprocess

import pytest
from support.engine import image_tags

from sandgate.sandbox.client.connection import Control
from sandgate.workspace.sync import quarantine
from sandgate.workspace.sync.syncing import sync

# MARK is a command that leaves a file on the host; a case is the agent's act, then the user's.
PLANT = 'printf \'[core]\\nfsmonitor = "%s #"\\n\' "$MARK"'
HOOK = "printf '#!/bin/sh\\n%s\\n' \"$MARK\" >{0}; chmod +x {0}"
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


def test_a_host_only_commit_is_not_sent_to_an_agent_that_names_it(world):
    world.sg("up")
    world.write({"README": "private\n"}, world.clone)
    private = world.ide("stash", "create")
    world.ide("checkout", "README")
    world.agent(f"echo {private} >.git/refs/heads/stolen")
    assert "refused refs/heads/stolen" in world.status()["warnings"][0]
    world.commit({"u": "u"})
    world.pull()
    world.agent(f"git cat-file -e {private}", code=1)


def test_a_malformed_branch_does_not_block_the_others(world):
    world.agent(
        "blob=$(echo x | git hash-object -w --stdin);"
        "tree=$(printf '100644 blob %s\\t.git\\n' $blob | git mktree);"
        "git update-ref refs/heads/bad $(git commit-tree -m bad $tree)"
    )
    good = world.agent_commit("a")
    assert "refused refs/heads/bad" in world.push().stderr
    assert world.head() == good
    world.agent("git symbolic-ref HEAD refs/heads/bad")
    assert "were refused" in world.push(code=1).stderr


def test_special_files_in_the_agents_git_dir_do_not_hang_the_host(world):
    good = world.agent_commit("a")
    world.agent(
        "mkfifo .git/refs/heads/pipe .git/objects/pack/x.pack; ln -sf /dev/zero .git/packed-refs"
    )
    assert world.status()["head"] == good


def test_a_gutted_git_dir_is_reported_and_can_be_rebuilt(world):
    commit = world.agent_commit("a")
    world.status()
    world.agent("rm -rf .git/*")
    assert "recreate" in world.sg("status", code=1).stderr
    world.sg("rm", code=1)
    world.sg("recreate")
    assert world.agent("git rev-parse HEAD") == commit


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


def test_only_committed_work_of_one_branch_enters(world):
    world.git("switch", "-qc", "private")
    branch = world.commit({"private": "x"})
    world.git("switch", "-q", "main")
    world.write({"README": "stashed", ".env": "secret"})
    world.git("stash")
    stash = world.git("rev-parse", "stash")
    everything = world.agent("git cat-file --batch-all-objects --batch-check; ls -A")
    assert world.head() in everything
    assert not any(hidden in everything for hidden in (branch, stash, ".env"))


def test_a_push_runs_no_hook_and_spares_ignored_files(world):
    marker = world.root / "fired"
    world.git("config", "core.hooksPath", "tools")
    world.agent(
        f"MARK='touch {marker}'; mkdir tools; {HOOK.format('tools/post-merge')}; git add .; git commit -qm hook"
    )
    assert "your git settings run" in world.push(code=1).stderr
    world.push("--accept-flagged")
    assert not marker.exists()
    world.write({".env": "mine"})
    world.agent_commit(".env")
    assert "uncommitted changes to .env" in world.push("--accept-flagged", code=1).stderr
    assert (world.repo / ".env").read_text() == "mine"
    world.status()
    world.git("pull", "-q", world.clone, "main")  # The control.
    assert marker.exists() and (world.repo / ".env").read_text() == ".env\n"


def test_nested_repositories_are_warned_of(world):
    world.agent("mkdir -p src/deep; git init -q src/deep/repo; git init -q --bare ignored/bare")
    assert "nested repositories: src/deep/repo" in world.sg("status").stderr
    assert not (world.clone / "src").exists() and not (world.clone / "ignored").exists()


def test_too_many_refs_are_refused(world):
    world.sg("up")
    with world.workspace().lock():  # Or a sync could take the first few thousand.
        world.agent("seq 10001 | sed 's#.*#create refs/heads/b& HEAD#' | git update-ref --stdin")
    assert "over 10,000 refs" in world.push(code=1).stderr
    assert world.ide("branch") == "* main"


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_OBJECTS", "MAX_FILES"])
def test_an_offer_over_a_ceiling_is_refused_and_one_under_it_is_taken(world, monkeypatch, limit):
    world.sg("up")
    ws = world.workspace()
    with ws.lock():
        world.agent("seq 300 | while read n; do echo $n >f$n; done; git add .; git commit -qm many")
        with monkeypatch.context() as patch:
            patch.setattr(quarantine, limit, 200)
            assert (
                "more than Sandgate takes"
                in sync(ws, Control.of(ws)).state.branches.refused["HEAD"]
            )
        assert sync(ws, Control.of(ws)).state.branches.refused == {}
    assert world.subjects(world.clone)[0] == "many"


def test_a_forged_loose_object_is_not_taken(world):
    world.sg("up")
    with world.workspace().lock():
        world.agent(
            "echo real >f; git add f; git commit -qm f; at() { echo .git/objects/${1:0:2}/${1:2}; };"
            " cp -f $(at $(echo forged | git hash-object -w --stdin)) $(at $(git rev-parse HEAD:f))"
        )
    assert "were refused" in world.push(code=1).stderr
    assert subprocess.run(["git", "fsck"], cwd=world.clone, capture_output=True).returncode == 0
