"""Checkpoints, and putting one back."""

import os
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.world import committing, eventually

from sandgate.workspace.checkpoints import store, thinning
from sandgate.workspace.checkpoints.thinning import Checkpoint


def checkpoints(world):
    return world.sg("rewind", "--list", "--json").json["checkpoints"]


def latest(world):
    return checkpoints(world)[0]["id"]


@pytest.mark.parametrize("is_running", [True, False])
def test_what_a_hard_reset_destroys_comes_back_and_so_does_the_present(world, is_running):
    if is_running:
        world.sg("up")
    world.sh(f"git switch -qc work; {committing('a')}; echo edit >README; echo loose >loose")
    eventually(lambda: checkpoints(world)[0]["cause"] == "command")
    before, head = checkpoints(world)[0], world.head(world.clone)
    assert set(before) == {"id", "at", "cause", "label"}
    world.sh("git reset -q --hard HEAD~; git clean -fdq; git switch -q main; echo later >later")
    world.run(
        "sh", "-c", "git reflog expire --expire=now --all; git gc -q --prune=now", cwd=world.clone
    )
    assert "-loose" in world.sg("diff", "--since", before["id"]).stdout
    assert "pass --yes" in world.sg("rewind", before["id"], code=1).stderr
    done = world.sg("rewind", before["id"], "--yes", "--json").json
    look = "git branch --show-current; git rev-parse HEAD; git status --short"
    expected = f"work\n{head}\n M README\n?? loose\n"
    assert world.sh(look).stdout == world.run("sh", "-c", look, cwd=world.clone).stdout == expected
    world.sg("rewind", done["before"], "--yes")
    assert world.sh("git branch --show-current; ls").stdout.split() == ["main", "README", "later"]


def test_only_the_given_paths_go_back(world):
    world.sh("mkdir d; echo 1 >d/a; echo 1 >b")
    first = latest(world)
    world.sh(f"echo 2 >d/a; echo 2 >d/new; {committing('b')}")
    world.sg("rewind", first, "./d/", "--yes")
    assert world.sh("cat d/* b; git log -1 --format=%s").stdout == "1\nb\nagent b\n"
    assert "Nothing differs" in world.sg("rewind", first, "d").stderr
    assert "typo" in world.sg("rewind", first, "typo", code=2).stderr
    assert "no checkpoint '99'" in world.sg("rewind", "99", code=2).stderr


def test_files_come_back_after_the_agent_has_deleted_everything(world):
    world.sh(f"{committing('a')}; echo loose >loose")
    whole = latest(world)
    world.sh("rm -rf .git ./* .gitignore ../.sandgate-git")
    world.sg("rewind", whole, "--yes")
    world.sg("recreate")
    assert world.sh("git status --short; cat a").stdout == "?? loose\na\n"


def test_a_version_of_the_users_that_the_agent_overwrote_comes_back(world):
    world.sg("up")
    world.write({"README": "mine\n"}, world.clone)
    world.status()
    world.agent("echo agent >README")
    (mine,) = (each for each in checkpoints(world) if each["cause"] == "edit")
    world.sg("rewind", mine["id"], "README", "--yes")
    assert (mine["label"], world.agent("cat README")) == ("README", "mine")


def test_they_are_in_no_ref_of_the_clone_and_outlast_it(world):
    world.sh("echo early >f")
    early = latest(world)
    world.sh("rm f")
    assert "early" not in world.ide("log", "--all", "-p")
    shutil.rmtree(world.clone)
    world.sg("recreate")
    world.sg("rewind", early, "--yes")
    assert (world.clone / "f").read_text() == "early\n"


def test_a_rewind_brings_back_nothing_that_has_since_been_hidden(world):
    world.commit({"conf.yml": "s3cret"})
    world.sh("echo loose >loose")
    early = latest(world)
    world.configure(hide=["conf.yml"])
    world.sh("rm loose")
    world.sg("rewind", early, "--yes")
    search = "grep -r s3cret .. || git cat-file --batch-all-objects --batch | grep -a s3cret"
    assert world.sh(f"cat loose; {search}", code=1).stdout == "loose\n"


def test_an_agent_with_no_hooks_has_one_from_before_its_prompt_and_hears_of_a_rewind(world):
    world.sh("echo loose >loose")
    world.task("rm loose")
    (before,) = (each for each in checkpoints(world) if each["cause"] == "prompt")
    assert before["label"] == "rm loose"
    world.sg("rewind", before["id"], "--yes")
    said = [world.task("cat /proc/$$/cmdline; :").stdout for _ in range(2)]
    assert ["were put back: loose" in text for text in said] == [True, False]


def test_a_hook_waits_for_its_checkpoint_and_cannot_pass_for_the_users_prompt(world):
    world.sg("up")
    hook = f"curl -s -XPOST 'http://127.0.0.1:{world.port(7781)}/_activity?kind=%s&text=%s'"
    for pause in (0, 2, 1):  # Before the watch inside has begun, and after.
        time.sleep(pause)
        with world.workspace().lock():
            world.agent(
                f"echo {pause} >brief; {hook % ('prompt', pause)}; rm -rf brief ../.sandgate-git"
            )
        made = eventually(lambda: [c for c in checkpoints(world) if c["label"] == str(pause)])  # noqa: B023
        assert made[0]["cause"] == "tool"
        assert f"-{pause}\n" in world.sg("diff", "--since", made[0]["id"]).stdout


def test_over_the_size_limit_the_agents_old_ones_go_and_the_users_stay(world, monkeypatch):
    world.sg("up")
    world.write({"README": "mine\n"}, world.clone)
    for _ in range(6):
        world.sh("head -c 300000 /dev/urandom >README")
    world.sg("stop")
    monkeypatch.setattr(store, "MAX_BYTES", 700_000)
    monkeypatch.setattr(store, "_WORTH_REPACKING", 0)
    store.Checkpoints(world.workspace()).tidy()
    folder = world.workspace().paths.checkpoint_objects / "pack"
    assert sum(map(os.path.getsize, folder.glob("*.pack"))) < 700_000
    world.run("git", "gc", "-q", "--prune=now", cwd=world.clone)
    for each in checkpoints(world):
        world.sg("diff", "--since", each["id"], "--stat")
    (mine,) = (each["id"] for each in checkpoints(world) if each["cause"] == "edit")
    world.sg("rewind", mine, "--yes")
    assert (world.clone / "README").read_text() == "mine\n"


@given(
    st.lists(st.sampled_from(["prompt", "edit", "tool"]), max_size=20),
    st.sampled_from(["tool", "change"]),
)
def test_no_flood_of_the_agents_pushes_out_a_prompt_or_an_edit(causes, flood):
    every = [
        Checkpoint(str(n), n, cause, "", "", "", None, "")
        for n, cause in enumerate([*causes, *[flood] * 1500])
    ]
    kept = thinning.by_age(every, len(every))
    assert len(kept) < 550 and kept[-1] == every[-1]
    while (fewer := thinning.by_size(kept)) != kept:
        kept = fewer
    assert kept == [each for each in every[:-1] if each.cause in ("prompt", "edit")] + every[-1:]


def test_the_state_before_a_long_pause_is_kept():
    every = [Checkpoint(str(n), n, "change", "", "", "", None, "") for n in (*range(99), 10**8)]
    assert thinning.by_age(every, 10**8) == every[-20:]


@pytest.mark.parametrize("command", ["rewind", "reset"])
def test_going_back_past_an_ignore_rule_exposes_nothing_and_loses_nothing(world, command):
    world.sh("echo early >dev.db")
    early = latest(world)
    world.sh("printf 'dev.db\\nnode_modules\\n' >>.gitignore")
    world.sh("echo late >dev.db; mkdir node_modules ignored; touch node_modules/x ignored/x")
    said = world.sg(command, *([early] if command == "rewind" else []), "--yes").stderr
    assert world.status()["dirty"] == (["dev.db"] if command == "rewind" else [])
    (kept,) = world.workspace().kept_files.glob("*/*")
    assert kept.read_text() == "late\n" and str(kept.parent) in said
    world.sh("test -e ignored/x")


def test_a_checkpoint_of_the_users_has_what_was_withheld_from_the_clone(world):
    world.sh("echo agent >.envrc")
    world.write({"README": "mine\n"}, world.clone)
    mine = latest(world)
    world.sh("rm README")
    assert world.sg("rewind", mine, "--yes", "--json").json["paths"] == ["README"]


def test_a_submodules_files_come_back(world):
    library = world.root / "library"
    world.git("init", "-q", library)
    world.commit({"f": "library"}, cwd=library)
    world.run("sh", "-ec", f"git submodule add -q {library} sub; git commit -qm sub")
    world.sh("true")
    whole = latest(world)
    world.sh("rm -r sub")
    world.sg("rewind", whole, "--yes")
    assert world.sh("git status --short; cat sub/f").stdout == "library"


def test_they_outlast_the_history_that_they_rested_on(world):
    world.sh("echo early >f")
    early = latest(world)
    world.write({"README": "amended"})
    world.git("commit", "-qam", "amended", "--amend")
    for command in ("reset", "recreate"):
        world.sg(command)
    shutil.rmtree(world.clone)
    world.sg("recreate")
    world.sg("rewind", early, "f", "README", "--yes")
    assert world.sh("cat f README").stdout == "early\none\n"


def test_a_clone_that_is_made_again_has_the_files_that_no_volume_has(world):
    world.sg("up")
    world.write({"mine": "mine"}, world.clone)
    world.sg("recreate")
    shutil.rmtree(world.clone)
    assert world.sh("cat mine").stdout == "mine"
