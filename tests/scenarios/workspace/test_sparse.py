"""An original that was cloned with `--filter=blob:none --sparse`."""

import shutil

import pytest
from support.world import committing


@pytest.fixture
def upstream(world):
    world.commit({"app/a": "a\n", "app/empty": "", "big/b": "b\n", "big/empty": "", "lib/c": "c\n"})
    world.git("config", "uploadpack.allowFilter", "true")
    upstream = world.repo.rename(world.root / "upstream")
    world.git(
        "clone",
        "-q",
        "--filter=blob:none",
        "--sparse",
        f"file://{upstream}",
        world.repo,
        cwd=world.root,
    )
    world.git("sparse-checkout", "add", "app")
    return upstream


def lacking(world):
    return world.git("rev-list", "--objects", "--missing=print", "HEAD^{tree}").count("?")


def files(world, *flags):
    return world.sh("git ls-files", *flags).stdout.split()


@pytest.mark.parametrize("index", ["--no-sparse-index", "--sparse-index"])
def test_the_round_trip_needs_no_download_and_keeps_the_rest(world, upstream, index):
    world.git("sparse-checkout", "reapply", index)
    world.commit({"big/later": "later\n"}, cwd=upstream)
    world.git("fetch", "-q")
    shutil.rmtree(upstream)
    assert files(world) == [".gitignore", "README", "app/a", "app/empty"]
    assert "sparse-checkout add" in world.sh("cat /run/sandgate/instructions.md").stdout
    world.task(f"git mv app/a app/moved; git commit -qm moved; mkdir new; {committing('new/n')}")
    world.git("merge", "-q", "origin/main")
    world.push("--check", "test -e new/n -a -e app/moved -a ! -e big")
    tree = world.git("ls-tree", "-r", "--name-only", "HEAD").split()
    assert {"app/moved", "new/n", "big/b", "big/later", "lib/c"} <= {*tree} and "app/a" not in tree
    assert lacking(world) == 3 and world.git("status", "--porcelain") == ""
    world.sg("undo", "--yes")
    assert (world.repo / "app/a").exists()


def test_the_sandbox_follows_a_wider_checkout_and_cannot_overwrite_the_rest(world, upstream):
    world.sg("init")
    world.git("sparse-checkout", "set", "lib")
    world.pull()
    assert {"app/a", "lib/c"} <= {*files(world)}
    before = world.head()
    world.task(f"mkdir big; {committing('big/b')}")
    assert "outside your sparse checkout" in world.push(code=1).stderr and world.head() == before


def test_another_branchs_files_are_downloaded_in_the_checkout_only(world, upstream):
    world.git("switch", "-qc", "other", cwd=upstream)
    world.commit({"app/a": "changed\n", "app/new/n": "new\n", "big/new": "far\n"}, cwd=upstream)
    world.git("fetch", "-q", "origin", "other:other")
    away = upstream.rename(world.root / "away")
    assert "cannot download" in world.sg("init", "--branch", "other", code=1).stderr
    away.rename(upstream)
    world.sg("init", "--branch", "other")
    assert world.sh("cat app/a app/new/n; test ! -e big").stdout == "changed\nnew\n"
