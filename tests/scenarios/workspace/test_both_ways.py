"""Edits go from the clone to the agent and back."""

import os
import shutil
import signal
import time
from contextlib import suppress
from unittest import mock

import pytest
from support.world import committing, eventually

from sandgate.base.errors import SandgateError
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.supervisor.watchers.agent_changes import FIRST_PAUSE
from sandgate.workspace.sync import syncing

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


def test_a_command_sees_a_commit_and_an_edit_that_the_watcher_has_yet_to_report(world):
    world.sg("up")
    supervisor = world.supervisor()
    time.sleep(FIRST_PAUSE)
    world.write({"first": "1"}, world.clone)
    eventually(lambda: world.agent("cat first", code=None) == "1")
    time.sleep(1)  # No sync is still due.

    os.kill(supervisor, signal.SIGSTOP)  # It learns of the changes and of the command at once.
    try:
        world.commit({"first": "2"}, "mine", world.clone)
        world.write({"README": "edited\n"}, world.clone)
        command = world.spawn(
            "sandgate", "exec", "--", "sh", "-c", "cat README; git log -1 --format=%s"
        )
        time.sleep(0.5)
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert command.communicate(timeout=30)[0] == "edited\nmine\n"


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
    preview = world.push("--commit-all", "--dry-run").text
    assert "good" in preview and "junk" not in preview and world.status()["ahead"] == 0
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
    before = world.sg("rewind", choice, "README", "--yes", "--json").json["before"]
    assert world.status()["warnings"] == []
    assert (read(world, "README"), world.agent("cat README")) == (f"{kept}\n", kept)
    world.sg("rewind", before, "--yes")
    assert {world.agent("cat README"), kept} == {"user", "agent"}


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


def assert_no_secret(world):
    world.status()
    search = "grep -r s3cret .. || git cat-file --batch-all-objects --batch | grep -a s3cret"
    world.agent(search, code=1)


def test_an_editors_copy_of_an_ignored_file_stays_out_and_so_does_a_link_for_a_folder(world):
    world.agent("mkdir ignored; echo dependency >ignored/x")
    copies = [".env.swp", ".env~", "#.env#", ".env___jb_tmp___", ".env.bak"]
    world.write({**dict.fromkeys(copies, "s3cret"), "README.bak": "plain"}, world.clone)
    (world.clone / "ignored").symlink_to(world.root)
    assert_no_secret(world)
    assert world.agent("cat ignored/x README.bak") == "dependency\nplain"


def test_a_new_hide_rule_holds_at_once_for_the_users_files(world):
    world.sg("up")
    world.configure(hide=["notes"])
    world.write({"notes": "s3cret"}, world.clone)
    assert_no_secret(world)


def test_a_branch_of_the_agents_lifts_no_rule(world):
    world.agent("git branch bare; echo private/ >>.gitignore; git commit -qam rule")
    world.status()
    world.write({"private/a": "s3cret"}, world.clone)
    world.ide("switch", "-q", "bare")
    assert_no_secret(world)


def test_a_commit_that_is_held_back_stays_out_through_a_rebuild_and_a_rewind(world):
    world.commit({"conf": "x"})
    world.sg("up")
    world.commit({"ignored/key": "s3cret", "README": "mine"}, cwd=world.clone)
    edit = world.sg("rewind", "--list", "--json").json["checkpoints"]
    (mine,) = (each["id"] for each in edit if each["cause"] == "edit")
    world.sg("rewind", mine, "--yes", code=1)
    assert_no_secret(world)
    world.sg("stop")
    world.configure(hide=["conf"])
    assert "keeps out of the sandbox" in world.sh("true", code=None).stderr


def test_a_file_that_the_agent_deletes_as_it_ignores_it_goes(world):
    world.commit({"out/a": "a"})
    world.agent("git rm -rq out; echo out/ >>.gitignore; git commit -qam gone")
    assert world.status()["dirty"] == [] and read(world, "out/a") is None


def test_a_folder_that_becomes_a_repository_keeps_its_files_in_the_clone(world):
    world.agent("mkdir app; echo x >app/main")
    world.status()
    world.agent("cd app; git init -q; git add .; git commit -qm x")
    for _ in range(2):
        assert world.status()["dirty"] == ["app"] and read(world, "app/main") == "x\n"


def test_a_folder_with_only_a_cache_left_gives_way_to_a_file(world):
    world.commit({"d/a": "a", ".gitignore": "__pycache__\n"})
    world.agent("mkdir d/__pycache__; touch d/__pycache__/a")
    world.run("sh", "-ec", "rm -r d; echo file >d", cwd=world.clone)
    world.status()
    assert world.agent("cat d") == "file"


def test_the_users_edits_count_during_a_rebase_inside(world):
    world.agent(f"{committing('a')}; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qif HEAD~")
    world.write({"mine": "mine"}, world.clone)
    assert "your edits that wait for the agent: mine" in world.status()["unsaved"]
    world.agent("git rebase --continue")
    assert world.status()["dirty"] == ["mine"] and world.agent("cat mine") == "mine"


@pytest.mark.parametrize("goes_on", [True, False])
def test_removing_the_whole_clone_is_no_edit_but_removing_many_files_is(
    world, monkeypatch, goes_on
):
    world.agent("for n in $(seq 50); do echo $n >f$n; done")
    world.status()
    ws = world.workspace()
    with ws.lock(), monkeypatch.context() as patch, suppress(SandgateError, OSError):
        for file in ws.clone.glob("f??"):
            file.unlink()
        if goes_on:  # The rest goes while the sync pauses to see whether it would.
            patch.setattr(
                syncing, "time", mock.Mock(wraps=time, sleep=lambda _: shutil.rmtree(ws.clone))
            )
        syncing.sync(ws, Control.of(ws))
    assert world.agent("ls f* | wc -l") == ("50" if goes_on else "9")
