"""A repository's own tools, inside."""

import shutil

from support.shared import BUILD_ENV
from support.world import require


def test_husky_installs_and_runs_inside_only(world):
    world.env |= BUILD_ENV
    world.configure(network={"presets": ["packages"]})
    world.agent(
        "npm init -y; npm install husky; npx husky init; echo 'touch ran' >.husky/pre-commit"
    )
    world.agent("git commit -qm inside --allow-empty; rm ran")
    world.status()
    world.ide("commit", "-qm", "on the host", "--allow-empty")
    assert not (world.clone / "ran").exists()


def test_lfs(world):
    require(shutil.which("git-lfs"), "git-lfs")
    world.git("lfs", "install", "--skip-repo")
    world.commit({".gitattributes": "*.bin filter=lfs -text\n", "one.bin": "one"})
    assert world.agent("cat one.bin; git status --short") == "one"
    world.commit({"two.bin": "two"})
    world.pull()
    assert world.agent("cat two.bin") == "two"
    world.agent_commit("three.bin", "three")
    world.push()
    assert (world.repo / "three.bin").read_text() == "three\n"
    assert "oid sha256" in world.git("cat-file", "blob", "HEAD:three.bin")
    world.agent(
        "git show HEAD:three.bin | sed 's/sha256:..../sha256:0000/' >four.bin; git add four.bin; git commit -qm four"
    )
    assert "lacks the content" in world.push(code=1).stderr
