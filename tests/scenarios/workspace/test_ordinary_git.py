"""Git inside is the git that this user has in an ordinary clone."""

import pytest


@pytest.fixture
def on_feature(world):
    """The default branch has moved on since the feature branch left it."""
    world.git("switch", "-qc", "feature")
    world.commit({"mine": "x"})
    world.git("switch", "-q", "main")
    world.commit({"theirs": "x"})
    world.git("switch", "-q", "feature")
    return world


def commit_on_main(world, files):
    world.git("switch", "-q", "main")
    tip = world.commit(files)
    world.git("switch", "-q", "feature")
    return tip


def test_the_default_branch_is_there_follows_and_is_no_work(on_feature):
    world = on_feature
    for other in ("main", "origin/main", "origin/HEAD"):
        assert world.sh(f"git diff --name-only {other}...").stdout == "mine\n"
    assert world.agent("git rev-parse --abbrev-ref @{upstream}") == "origin/feature"
    newer = commit_on_main(world, {"newer": "x"})
    world.pull()
    assert world.agent("git rev-parse main") == newer and world.status()["unsaved"] == []
    world.agent("git merge -q main -m merged")
    world.push()
    assert world.git("rev-parse", "HEAD^2") == newer
    world.sg("rm")


def test_a_default_branch_that_the_agent_has_moved_stays_its_own(on_feature):
    world = on_feature
    own = world.agent(
        "git switch -q main; git commit -qm own --allow-empty; git switch -q -; git rev-parse main"
    )
    newer = commit_on_main(world, {"newer": "x"})
    world.pull()
    assert world.agent("git rev-parse main origin/main").split() == [own, newer]
    assert "1 unpushed commit on main" in world.sg("rm", code=1).stderr


def test_a_hidden_path_on_the_default_branch_stays_out(on_feature):
    world = on_feature
    secret = world.git("rev-parse", commit_on_main(world, {".env": "KEY=1"}) + ":.env")
    assert world.agent("git diff --name-only main...") == "mine"
    assert secret not in world.agent("git cat-file --batch-all-objects --batch-check")
    assert secret not in world.ide("cat-file", "--batch-all-objects", "--batch-check")


def test_a_rule_added_later_covers_the_default_branch_too(on_feature):
    world = on_feature
    secret = world.git("rev-parse", commit_on_main(world, {"vault.txt": "KEY=1"}) + ":vault.txt")
    world.sh(f"git cat-file -e {secret}; git commit -qm work --allow-empty")
    world.configure(hide=["vault.txt"])
    assert "now covers vault.txt" in world.sh(f"! git cat-file -e {secret}").stderr
    world.push()
    assert world.subjects()[:2] == ["work", "user mine"]
    world.sg("rm")


def test_a_named_workspace_has_its_base_as_a_branch(world):
    world.sh("git commit -qm work --allow-empty", "-w", "fix")
    assert world.sh("git log --format=%s main..", "-w", "fix").stdout == "work\n"


@pytest.mark.parametrize("target", [[], ["--branch", "other"]], ids=["checked out", "elsewhere"])
def test_a_file_that_the_users_filter_would_have_cleaned_is_flagged(world, target):
    world.commit({".gitattributes": "vault/** filter=git-crypt\n"})
    world.sh("echo x >plain; git add .; git commit -qm plain")
    world.push(*target)
    world.sh("mkdir vault; echo secret >vault/new.txt; git add .; git commit -qm vault")
    if target:
        world.git("switch", "-qc", "bare-of-attributes", "main~")
    said = world.push(*target, code=1).text
    assert "vault/new.txt" in said and "git-crypt" in said


def test_files_that_a_desktop_drops_are_no_edits(world):
    world.sh("mkdir d; touch d/f; git add .; git commit -qm work")
    world.write({".DS_Store": "x", "d/.DS_Store": "x", "d/._f": "x", "Thumbs.db": "x"}, world.clone)
    assert world.status()["dirty"] == []
    world.sg("reset", "--yes")
    assert world.head(world.clone) == world.head()
