"""Further prompts for a headless agent, and `--until`."""

import os
import signal
import time

import pytest
from support.inbox import Inbox
from support.racing import CHECK, FIX, GUT, PROJECT, WRONG
from support.steering import Listener, until
from support.tiers import in_ci
from support.world import committing, eventually

from sandgate.base import locks


@pytest.fixture
def agent(world):
    return Listener(world)


def kill_follower(world):
    lock = world.workspace().paths.turns_lock
    holder = lock.read_text()
    os.killpg(int(holder), signal.SIGKILL)
    eventually(lambda: not locks.is_held(lock) or lock.read_text() != holder)


def test_an_agent_that_has_ended_is_resumed_as_it_was_started(world, agent):
    world.sg("init")
    assert "no agent has run" in world.sg("tell", "x", code=1).stderr
    agent.start("echo first", "--", "--model=m")
    done = world.sg("tell", f"echo second; {committing('a')}; exit 3", code=3)
    assert done.stdout == "second\n" and "agent a" in done.stderr
    assert world.sg("tell", "-", "--json", stdin="echo third\r\n").json["delivery"] == "resumed"
    assert [turn.flags for turn in agent.turns] == [["--model=m"], *[["--again", "--model=m"]] * 2]
    assert world.status()["task"] == "echo third"


def test_prompts_wait_for_the_turn_and_wait_sums_all_of_them_up(world, agent):
    inbox, go = Inbox(world), world.root / "go"
    agent.start(f"{until(go)}; {committing('a')}", "--detach")
    refusal = agent.start("true", code=1).stderr
    assert "sandgate tell" in refusal and "-w NAME" in refusal
    for name in "bc":
        assert world.sg("tell", "-d", committing(name), "--json").json["delivery"] == "queued"
    assert (world.status()["queued"], len(agent.turns)) == (2, 1)
    go.touch()
    commits = world.sg("wait", "--json").json["commits"]
    assert [commit["subject"] for commit in commits] == ["agent a", "agent b", "agent c"]
    assert inbox.wait_for(1) == ["done"] and world.status()["queued"] == 0


@pytest.mark.parametrize("follower_dies_too", in_ci([False, True], True))
def test_a_prompt_arrives_once_though_the_supervisor_dies(world, agent, follower_dies_too):
    agent.start("sleep 100", "--detach")
    world.sg("tell", "-d", "sleep 101")
    world.sg("tell", "-d", "echo last")
    for turns in (1, 2):
        eventually(lambda turns=turns: len(agent.turns) == turns)
        if follower_dies_too:
            kill_follower(world)
        os.killpg(world.supervisor(), signal.SIGKILL)
        waiter = world.spawn("sandgate", "wait")
    assert waiter.wait() == 0 and "an earlier turn was cut short" in waiter.stderr.read()
    assert [turn.prompt for turn in agent.turns] == ["sleep 100", "sleep 101", "echo last"]


def test_wait_does_not_skip_the_check_if_what_would_run_it_is_killed(world, agent):
    go = world.root / "go"
    agent.start(until(go), "--until", "false", "--rounds", "0", "--detach")
    waiter = world.spawn("sandgate", "wait")
    time.sleep(1)  # So that it is most likely waiting already. It must do right either way.
    kill_follower(world)
    go.touch()
    assert waiter.wait() == 1 and "still fails" in waiter.stderr.read()


def test_stop_keeps_prompts_unsent_and_none_reaches_another_conversation(world, agent):
    def leave_unsent(text):
        agent.start("sleep 100", "--detach")
        world.sg("tell", "-d", text)
        assert "has not had 1 prompt" in world.sg("stop").stderr
        world.sg("wait", code=125)

    leave_unsent(": again")
    world.sg("tell", ": again")
    assert "no prompt to send" in world.sg("tell", code=2).stderr
    leave_unsent(": taken back")
    assert world.sg("tell", "--clear").stdout == ": taken back\n"
    leave_unsent(": for the old one")
    assert "unsent-prompts.txt" in agent.start("true").stderr
    assert world.workspace().paths.unsent_prompts.read_text() == ": for the old one\n\n"
    assert [turn.prompt for turn in agent.turns if turn.prompt.startswith(":")] == [": again"]


def test_a_prompt_that_cannot_be_sent_is_refused_and_not_kept(world, agent):
    agent.start("true")
    assert "is empty" in world.sg("tell", " ", code=2).stderr
    assert "sandgate cp" in world.sg("tell", "-", stdin="x" * 10**6, code=2).stderr
    world.configure(setup="false")
    assert "`setup` failed" in world.sg("tell", "true", code=1).stderr
    assert (world.status()["queued"], len(agent.turns)) == (0, 1)
    world.configure(agents={"listener": {"command": "sh -c"}})
    assert "agents.listener.resume" in world.sg("tell", "true", code=2).stderr


def test_a_screen_that_reports_nothing_is_not_typed_into(world):
    world.configure(agents={"mute": {"command": "cat", "resume": "-"}})
    world.sg("start", "mute", "--detach")
    assert "could answer a dialog" in world.sg("tell", "y", code=1).stderr


@pytest.mark.parametrize("flags", in_ci(["", "-d", "-d --no-wait"], "", "-d --no-wait"))
def test_until_sends_a_failure_back_and_ends_at_a_pass(world, flags):
    world.commit(PROJECT)
    inbox, agent = Inbox(world), Listener(world, {"wanted 4": FIX})
    done = agent.start(WRONG, "--until", CHECK, "--json", *flags.split())
    summary = (world.sg("wait", "--json") if flags else done).json
    assert [commit["subject"] for commit in summary["commits"]] == ["guess", "fix"]
    assert (summary["until"]["passed"], summary["until"]["rounds"]) == (True, 1)
    assert agent.turns[1].flags == ["--again"] and world.status()["task"] == WRONG
    assert inbox.wait_for(1) == ["done"] and "check passes" in inbox.messages[0]["text"]
    if not flags:
        assert world.workspace().paths.events.read_text().count("SandboxStarted") == 1


def test_until_ends_after_the_last_round_and_changed_tests_pass_nothing(world):
    world.commit(PROJECT)
    agent = Listener(world, {"failed": "true"})
    done = agent.start(GUT, "--until", CHECK, "--rounds", "1", "--json", code=1)
    assert done.json["until"]["test_files"] == ["tests/sum.sh"] and "still fails" in done.stderr
    assert len(agent.turns) == 2 and "without your changes to tests/sum.sh" in agent.turns[1].prompt
    world.sg("tell", "true")
    assert "has not passed" in world.push("--all", code=1).stderr
    again = agent.start("true", "--until", CHECK, "--rounds", "0", "--json", code=1)
    assert again.json["until"]["changed_tests"]


def test_a_prompt_that_comes_during_the_last_check_gets_its_turn_and_a_check(world, agent):
    began, go = world.root / "began", world.root / "go"
    agent.start("true", "--until", f"touch {began}; {until(go)}; test -e a", "--rounds", "0", "-d")
    eventually(began.exists)
    world.sg("tell", "-d", committing("a"))
    go.touch()
    assert world.sg("wait", "--json").json["until"]["passed"]
    world.push("--all")


@pytest.mark.parametrize(("command", "code", "left"), [("stop", 125, 1), ("tell --clear", 1, 0)])
def test_a_tell_that_waits_says_so_if_its_prompt_is_not_sent(world, agent, command, code, left):
    agent.start("sleep 100", "--detach")
    waiting = world.spawn("sandgate", "tell", "true")
    eventually(lambda: world.status()["queued"])
    world.sg(*command.split())
    assert (waiting.wait(), world.status()["queued"]) == (code, left)


def test_stop_ends_the_check_of_a_start_in_the_foreground(world, agent):
    began = world.root / "began"
    check = f"touch {began}; sleep 1000"
    waiting = world.spawn("agent-start", "listener", "-p", "true", "--until", check)
    eventually(began.exists)
    world.sg("stop")
    assert waiting.wait(60) == 125


def test_until_takes_the_tests_as_they_were_when_the_task_began(world, agent):
    """The user's own test is not yet in the original, and the project had none before it."""
    world.sh("echo 'grep -q 4 answer' >check.sh; echo 3 >answer")
    flags = ("--until", "sh check.sh", "--rounds", "0", "--json")
    assert agent.start("echo 4 >answer", *flags).json["until"]["test_files"] == []
    first_test = "mkdir tests; echo true >tests/a.sh"
    assert agent.start(first_test, "--until", "sh -c 'sh tests/*'", "--rounds", "0")


def test_until_ends_at_a_limit_a_stop_or_a_failure_of_the_agent(world):
    agent = Listener(world, {"failed": "sleep 100"})
    assert agent.start("exit 7", "--until", "true", "--json", code=7).json["until"] is None
    began = world.root / "began"
    agent.start("true", "--until", f"touch {began}; sleep 100", "--detach")
    eventually(began.exists)
    assert (
        world.status()["state"] == "running"
        and "already running" in agent.start(":", code=1).stderr
    )
    world.sg("stop")
    assert "was stopped" in world.sg("wait", code=125).stderr
    eventually(lambda: not world.labelled())
    world.configure(limits={"time": "6s"})
    assert "time limit" in agent.start("true", "--until", "false", code=124).stderr


def test_a_race_takes_until_and_repeats_the_task_for_an_agent_that_cannot_resume(world):
    world.commit(PROJECT)
    learner = ["sh", "-ec", f'case $1 in "fix it"*"wanted 4"*) {FIX};; esac', "sh"]
    world.configure(agents={"learner": {"command": learner}})
    result = world.sg(
        "race", "--agents", "learner", "-p", "fix it", "--until", CHECK, "--json"
    ).json
    assert result["winner"] == "race1-learner"


def test_untils_options_are_checked_before_anything_is_made(world):
    for flags, said in [
        (("--until", "true"), "-p PROMPT"),
        (("-p", "x", "--rounds", "2"), "add --until"),
        (("-p", "x", "--until", "true", "--rounds", "-1"), "0 or more"),
        (("-p", "x", "--until", ""), "is empty"),
    ]:
        assert said in world.sg("start", *flags, code=2).stderr
    assert world.sg("ls", "--json").json == []
