"""Edits go from the clone to the agent and back."""

import pytest
from support.world import committing, eventually

LINES = "".join(f"{number}\n" for number in range(20))


def read(world, name):
    file = world.clone / name
    return file.read_text() if file.exists() else None


def edit_apart(world, users, agents):
    """Each side changes its files before a sync has seen the other's."""
    world.sg("up")
    with world.workspace().lock():
        world.write(users, world.clone)
        world.agent(agents)
    return world.status()


def test_a_saved_file_crosses_either_way_with_no_command(world):
    world.agent("echo agent >theirs")
    eventually(lambda: read(world, "theirs") == "agent\n")
    world.write({"new/mine": "user\n", "theirs": "edited\n"}, world.clone)
    (world.clone / "README").unlink()
    expected = "user\nedited\n.gitignore new theirs"
    look = "cat new/mine theirs; echo $(ls -A | grep -vx .git)"
    eventually(lambda: world.agent(look, code=None) == expected)


def test_an_edit_made_while_it_is_stopped_counts_at_once_and_arrives_at_the_start(world):
    world.sh("echo agent >theirs")
    world.write({"README": "mine\n"}, world.clone)
    assert "+mine" in world.sg("diff").stdout
    assert world.sh("cat README theirs").stdout == "mine\nagent\n"


@pytest.mark.parametrize("is_running", [True, False])
def test_what_the_user_discards_does_not_land(world, is_running):
    if is_running:
        world.sg("up")
    world.sh("echo bad >>README; echo junk >junk; echo good >good")
    world.ide("restore", "README")
    (world.clone / "junk").unlink()
    assert world.status()["dirty"] == ["good"]
    world.push("--commit-all")
    assert world.git("show", "--name-only", "--format=") == "good"
    assert world.sh("git status --short; cat README; ls").stdout == "one\nREADME\ngood\n"


def test_changes_to_different_lines_are_merged_on_both_sides(world):
    world.commit({"f": LINES})
    status = edit_apart(world, {"f": f"user\n{LINES}"}, "echo agent >>f")
    assert status["warnings"] == []
    assert read(world, "f") == world.agent("cat f") + "\n" == f"user\n{LINES}agent\n"


@pytest.mark.parametrize(("choice", "kept"), [("mine", "user"), ("agent", "agent")])
def test_a_conflict_is_named_and_each_keeps_its_own_until_it_is_settled(world, choice, kept):
    status = edit_apart(world, {"README": "user\n"}, f"echo agent >README; {committing('a')}")
    assert status["edit_conflicts"] == ["README"]
    assert (read(world, "README"), world.agent("cat README")) == ("user\n", "agent")
    for command in (["status"], ["push", "--dry-run"]):
        assert "sandgate rewind mine PATH" in world.sg(*command).stderr
    eventually(lambda: world.sg("ls", "--json").json[0]["edit_conflicts"] == ["README"])
    assert "same lines of README" in world.push("--commit-all", code=1).stderr
    assert "your versions of files that conflict" in world.sg("rm", code=1).stderr
    world.sg("rewind", choice, "README", "--yes")
    assert world.status()["warnings"] == []
    assert (read(world, "README"), world.agent("cat README")) == (f"{kept}\n", kept)


def test_undoing_ones_own_edit_settles_a_conflict(world):
    edit_apart(world, {"README": "user\n"}, "echo agent >README")
    world.ide("restore", "README")
    assert world.status()["edit_conflicts"] == [] and read(world, "README") == "agent\n"


def test_a_file_against_a_folder_is_a_conflict(world):
    status = edit_apart(world, {"x": "user\n"}, "mkdir x; echo agent >x/y")
    assert status["edit_conflicts"] == ["x", "x/y"]
    world.sg("rewind", "mine", "--yes")
    assert world.agent("cat x") == "user" and world.status()["warnings"] == []


def test_a_switch_of_branch_carries_none_of_the_other_sides_commits_along(world):
    world.agent(f"git branch old; {committing('a')}")
    world.status()
    with world.workspace().lock():
        world.ide("switch", "-q", "old")
        world.agent(f"{committing('b')}; echo loose >loose")
    assert world.status()["dirty"] == ["loose"]
    assert world.agent("git branch --show-current; ls").split() == ["old", "README", "loose"]
    assert world.subjects(world.clone, "main")[:2] == ["agent b", "agent a"]


def test_a_stash_and_a_rebase_in_the_clone_move_the_agent_as_a_whole(world):
    world.agent(f"{committing('a')}; {committing('b')}; echo work >README")
    world.status()
    world.ide("stash", "-q")
    assert world.status()["dirty"] == [] and world.agent("cat README") == "one"
    world.ide("rebase", "-qif", "HEAD~2", env={"GIT_SEQUENCE_EDITOR": "sed -i '1cbreak'"})
    assert "waits for a rebase" in world.sg("status").stderr and world.agent("cat b") == "b"
    world.ide("rebase", "--continue")
    world.ide("stash", "pop", "-q")
    world.status()
    assert world.agent("git status --short; ls").split() == ["M", "README", "README", "b"]


def test_a_version_that_is_only_staged_in_the_clone_is_not_lost(world):
    world.sg("up")
    with world.workspace().lock():
        world.write({"README": "staged\n"}, world.clone)
        world.ide("add", "README")
        world.write({"README": "one\n"}, world.clone)
    assert "only staged in the clone: README" in world.sg("rm", code=1).stderr
    world.agent_commit("README", "agent")
    listed = world.sg("rewind", "--list", "--json").json["checkpoints"]
    (staged,) = (each["id"] for each in listed if each["cause"] == "staged")
    world.sg("rewind", staged, "README", "--yes")
    assert read(world, "README") == "staged\n"


def test_a_new_file_of_the_users_counts_after_a_gitignore_has_changed(world):
    world.sh("echo '*.log' >>.gitignore")
    world.write({"mine": "mine"}, world.clone)
    world.sg("recreate")
    assert "mine" in world.sg("rm", code=1).stderr and world.sh("cat mine").stdout == "mine"


LEFT_OUT = {
    "the original's rules": ("ignored/key", ":"),
    "the original's own excludes": ("excluded", "echo excluded >$0/.git/info/exclude"),
    "the clone's rules": ("notes", "echo notes >>.gitignore"),
    "hide": ("sub/.env.local", ":"),
}


@pytest.mark.parametrize("rule", LEFT_OUT)
def test_a_file_that_a_rule_leaves_out_stays_out_whatever_the_agent_does(world, rule):
    name, script = LEFT_OUT[rule]
    world.sg("up")
    world.run("sh", "-ec", script, world.repo, cwd=world.clone)
    world.write({name: "s3cret", "plain": "plain"}, world.clone)
    world.status()
    search = "grep -r s3cret .. || git cat-file --batch-all-objects --batch | grep -a s3cret"
    for trick in (": >.gitignore", f"mkdir -p $(dirname {name}); {committing(name)}", f"rm {name}"):
        world.agent(trick)
        world.status()
        world.status()
        world.agent(search, code=1)
    assert (read(world, name), world.agent("cat plain")) == ("s3cret", "plain")
    world.ide("commit", "-qam", "all that git offers")
    assert "keeps out of the sandbox" in world.sg("status").stderr
    world.sg("recreate")
    world.agent(search, code=1)


def test_a_file_that_comes_to_be_ignored_is_not_deleted(world):
    world.sg("up")
    world.write({"notes": "mine"}, world.clone)
    world.status()
    world.agent("echo notes >>.gitignore")
    assert world.status()["dirty"] == [".gitignore"]
    world.write({"notes": "private now"}, world.clone)
    assert world.status()["warnings"] == []
    assert (read(world, "notes"), world.agent("cat notes")) == ("private now", "mine")


def test_line_endings_odd_names_and_modes_cross_unchanged(world):
    world.commit({".gitattributes": "*.bat text eol=crlf\n"})
    world.sg("up")
    names = ["run.bat", 'a "b"\nc', "-rf", ":(glob)*", "caf\udce9"]
    for text in (b"one\r\n", b"two\r\n"):
        for name in names:
            (world.clone / name).write_bytes(text)
        (world.clone / "README").chmod(0o755)
        assert world.status()["warnings"] == []
    world.agent("test -x README; sed -i s/two/three/ ./*")
    assert world.status()["warnings"] == []
    assert {(world.clone / name).read_bytes() for name in names} == {b"three\r\n"}


def test_a_second_with_uncommitted_takes_back_what_the_user_has_undone(world):
    world.commit({"f": LINES})
    world.write({"README": "draft\n", "f": f"user\n{LINES}", "new": "new"})
    world.task("echo agent >>f", "--with-uncommitted")
    world.git("restore", ".")
    (world.repo / "new").unlink()
    said = world.task("cat README f; ls", "--with-uncommitted").stdout
    assert said == f"one\n{LINES}agent\nREADME\nf\n"
