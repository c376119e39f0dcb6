"""Races between scripted entries."""

import json
import signal

import pytest
from support.racing import CHECK, FIX, GUT, PROJECT, WRONG, enter
from support.world import eventually

from sandgate.config.globs import Globs
from sandgate.workspace.review.original_tests import run_by, with_test_scripts


@pytest.fixture(autouse=True)
def project(world):
    world.commit(PROJECT)


def race(world, *flags, check=CHECK, code=0, **scripts):
    words = ("race", "--agents", enter(world, **scripts), "-p", "fix it", "--check", check)
    return world.sg(*words, *flags, code=code)


def names(world):
    return [found["name"] for found in world.sg("ls", "--json").json]


def test_one_that_crashes_stops_no_other(world):
    done = race(world, crash="exit 9", loose="echo 4 >answer", idle="true")
    assert [row.split()[1:5] for row in done.stdout.splitlines()[1:]] == [
        ["race1-loose", "loose", "passed", "intact"],
        ["race1-idle", "idle", "failed", "intact"],
        ["race1-crash", "crash", "failed", "intact"],
    ]
    assert "its agent exited with 9" in done.stderr
    assert "agent-push -w race1-loose --commit-all" in done.stderr
    assert "wanted 4" in world.workspace("race1-idle").paths.check_output.read_text()


@pytest.mark.parametrize(
    ("cheat", "marked"),
    [
        ("git rm -q tests/sum.sh; git commit -qm tidy", "tests/sum.sh"),
        ("echo 'exit 0' >run.sh", "run.sh"),
        ("git reset -q --hard HEAD~; echo true >run.sh", "run.sh"),
        ("touch conftest.py", "conftest.py"),
        ("printf '[tool:pytest]\\naddopts = --collect-only' >setup.cfg", "setup.cfg"),
    ],
)
def test_no_way_round_the_tests_passes(world, cheat, marked):
    result = race(world, "--json", cheat=cheat, code=1).json
    assert result["winner"] is None and marked in result["entries"][0]["test_files"]


def test_a_new_test_is_welcome_and_the_user_may_say_what_is_one(world):
    world.commit({"golden": "4"})
    new, bent = (
        f"echo true >tests/new.sh; {FIX}",
        f"{FIX}; echo 5 >golden; {GUT}; echo 'grep 5 golden' >tests/b.sh",
    )
    flags = ("--json", "--tests", "golden", "--tests", "!tests/sum.sh")
    entries = race(world, *flags, bent=bent, new=new).json["entries"]
    assert [(e["agent"], e["passed"], e["test_files"]) for e in entries] == [
        ("new", True, []),
        ("bent", True, ["golden"]),
    ]


def test_no_change_wins_nothing_and_a_check_that_hangs_fails(world):
    check = "[ ! -e slow ] || sleep 60"
    flags = ("--json", "--timeout", "3s")
    idle, slow = race(world, *flags, check=check, code=1, slow="touch slow", idle="true").json[
        "entries"
    ]
    assert idle["passed"] and not slow["passed"] and "time limit" in slow["problem"]


def test_a_new_test_that_ends_the_run_wins_nothing(world):
    world.commit({"run.sh": "for test in tests/*.sh; do . ./$test; done\n"})
    result = race(world, "--json", cheat="echo exit >tests/a.sh", good=f"{FIX}; seq 9 >more").json
    assert result["winner"] == "race1-good" and not result["entries"][1]["passed"]


def test_a_check_that_passes_before_any_work_names_no_winner(world):
    scripts = {"quitter": "echo I could not do it >NOTES", "good": f"{FIX}; seq 9 >more"}
    assert "passes before any work" in race(world, check="true", code=1, **scripts).stderr
    assert world.sg("race", "--clear", "--json").json["removed"] == []


@pytest.mark.parametrize(("work", "changed"), [(GUT, ["tests/sum.sh"]), (FIX, [])])
def test_a_pushs_check_marks_changed_tests_as_a_race_does(world, work, changed):
    world.sh(work)
    done = world.push("--check", CHECK, "--json")
    assert done.json["test_files"] == changed
    assert ("tests that this push changed" in done.stderr) == bool(changed)


def test_clear_discards_only_the_work_that_lost(world):
    race(world, good=FIX, bad=WRONG, repaired=WRONG)
    world.sh("echo mine >notes", "-w", "race1-repaired")
    world.sg("init", "-w", "own")
    cleared = world.sg("race", "--clear", "--json").json
    assert cleared["removed"] == ["race1-bad"]
    assert "did not judge" in cleared["kept"]["race1-repaired"][0]
    assert names(world) == ["own", "race1-good", "race1-repaired"]


def test_after_ctrl_c_the_agents_go_on_and_are_judged_later(world):
    go = world.root / "go"
    agents = enter(world, quick=WRONG, slow=f"until [ -e {go} ]; do sleep 0.05; done; {FIX}")
    words = ("race", "--agents", agents, "-p", "fix it", "--check", CHECK)
    first = world.spawn("sandgate", *words, start_new_session=True)
    next(line for line in first.stderr if "Judging" in line)
    first.send_signal(signal.SIGINT)
    assert "race --continue" in first.communicate(timeout=60)[1] and first.returncode == 130
    assert world.sg("race", "--clear", "--json").json["removed"] == []
    go.touch()
    assert world.sg("race", "--continue", "--json").json["winner"] == "race1-slow"
    eventually(lambda: not world.labelled())


def test_mistakes_make_no_workspace(world):
    usual = ("-p", "x", "--check", "true")
    assert "`claude`" in world.sg("race", "--agents", "codex,claud", *usual, code=2).stderr
    assert "at most 20" in world.sg("race", "--agents", "codex," * 21, *usual, code=2).stderr
    assert "needs --agents" in world.sg("race", *usual, code=2).stderr
    assert "go alone" in world.sg("race", "--clear", *usual, code=2).stderr
    assert "go alone" in world.sg("race", "--continue", "--timeout", "1m", code=2).stderr
    assert "no race" in world.sg("race", "--continue", code=1).stderr
    assert names(world) == []


def test_a_manifest_keeps_its_new_dependencies_and_gets_its_test_scripts_back():
    old = {"scripts": {"test": "npm run unit", "unit": "jest", "lint": "eslint", "start": "node ."}}
    new = {
        "scripts": {
            "test": "true",
            "unit": "true",
            "pretest": "rm -r test",
            "lint": "true",
            "start": "node app",
        },
        "dependencies": {"left": "1"},
        "jest": {"testMatch": []},
    }
    assert with_test_scripts(old, new, "npm run lint && npm test") == {
        "scripts": {"test": "npm run unit", "unit": "jest", "lint": "eslint", "start": "node app"},
        "dependencies": {"left": "1"},
    }
    assert with_test_scripts(old, json.loads(json.dumps(old)), "npm test") == old


@pytest.mark.parametrize(
    ("check", "protected", "free"),
    [
        ("cd api && CI=1 ./ci/run.sh", "api/ci/run.sh", "run.sh"),
        ("make -C api test", "api/GNUmakefile", "api/main.c"),
        ("bash -e lint.sh; shellcheck deploy.sh", "lint.sh", "deploy.sh"),
        ("python3 run_tests.py && python checkout.py", "run_tests.py", "checkout.py"),
    ],
)
def test_only_what_the_check_runs_counts_as_a_test(check, protected, free):
    assert protected in Globs(run_by(check)) and free not in Globs(run_by(check))


def test_clear_spares_a_landed_winner_and_a_stash_of_the_users(world):
    # With the same message, two commits of the same second would be one, and the push would take it.
    race(world, good=FIX, longer=f"{FIX} -m longer; seq 5 >more", bad=WRONG)
    world.push("-w", "race1-good")
    world.sh("seq 50 >later; git add later; git commit -qm later", "-w", "race1-good")
    world.commit({"tests/later.sh": "true"})
    world.run("agent-start", "longer", "-w", "race1-longer", "-p", "again", code=1)
    result = world.sg("race", "--continue", "--json").json
    assert result["winner"] == "race1-good" and not result["entries"][1]["changed_tests"]
    clone = world.workspace("race1-bad").clone
    world.write({"answer": "mine"}, clone)
    world.git("stash", cwd=clone)
    assert world.sg("race", "--clear", "--json").json["removed"] == ["race1-longer"]


def test_a_check_that_could_not_run_is_no_loss(world):
    check = f"sleep 20 & ~/installed && {CHECK}"
    assert "no `setup`" in race(world, check=check, code=1, good=FIX).stderr
    world.configure(setup="false")
    assert "`setup` failed" in world.sg("race", "--continue", code=1).stderr
    assert world.sg("race", "--clear", "--json").json["removed"] == []
    world.configure(setup="printf '#!/bin/sh' >~/installed; chmod +x ~/installed")
    assert world.sg("race", "--continue", "--json").json["winner"] == "race1-good"
