"""Further prompts for the real agents, against the scripted model."""

import json
import os
import signal
import time

import pytest
from support.agents import KEYS, MODEL, PROMPTS, start
from support.racing import CHECK, FIX, PROJECT, WRONG
from support.steering import editor, until
from support.tiers import in_ci
from support.world import committing, eventually

# These open a list with a field for searching, or one that takes single keys.
MENUS = {"claude": "/resume", "codex": "/resume", "opencode": "/models"}
LONG = "marker-long\n" + "".join(f"  line {number} of @README, é\n" for number in range(60))


def when(**commands):
    return [word for name, then in commands.items() for word in ("--when", f"marker-{name}", then)]


def activity(world):
    return world.sg("ls", "--json").json[0]["activity"]


def conversation(api):
    """The longest that the model has seen. Agents also ask it for titles and the like."""
    bodies = (request["body"] or {} for request in api.requests)
    turns = (
        body.get("messages") or body.get("input") or body.get("contents") or [] for body in bodies
    )
    return json.dumps(max(turns, key=len), ensure_ascii=False)


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_a_headless_agent_gets_each_prompt_once_in_one_conversation(world, model, agent):
    busy = f"touch busy; {until('never')}"
    api = model(
        f"{committing('first')}; {busy}",
        "--log-bodies",
        *when(b=committing("b"), a=committing("a")),
    )
    api.serve(world, KEYS[agent])
    start(world, agent, "--detach")
    eventually((world.clone / "busy").exists, 90)
    world.sg("tell", "--detach", "marker-a")
    os.killpg(world.supervisor(), signal.SIGKILL)
    assert [c["subject"] for c in world.sg("wait", "--json").json["commits"]] == [
        "agent first",
        "agent a",
    ]
    assert "MOCK_DONE" in world.sg("tell", "marker-b").stdout
    assert world.subjects(world.clone)[0] == "agent b"
    said = conversation(api)
    assert (said.count("marker-a"), said.count("marker-b")) == (1, 1)


@pytest.mark.parametrize("agent", in_ci(KEYS, "claude"))
def test_an_interactive_agent_gets_it_only_at_an_empty_prompt(world, model, terminal, agent):
    api = model("true", "--log-bodies", *when(long=committing("long"), a=committing("a")))
    api.serve(world, KEYS[agent])
    world.sg("start", agent, "--detach", "--", *MODEL.get(agent, ()))
    assert world.sg("tell", "marker-a", "--json").json["delivery"] == "typed"
    eventually(lambda: world.status()["ahead"] == 1 and activity(world) == "done", 90, pause=0.5)

    screen = terminal(world)
    screen.type("sandgate attach")
    screen.wait("MOCK_DONE", PROMPTS[agent])
    draft = MENUS.get(agent, "/model")
    screen.keys("-l", draft)
    screen.wait(draft)
    world.sg("tell", LONG)
    time.sleep(4)  # Long enough for a probe, which finds the user's draft.
    screen.keys("Enter")
    time.sleep(4)  # This time it finds the menu.
    assert world.status()["queued"] == 1 and "marker-long" not in screen.screen
    screen.keys("Escape")
    eventually(lambda: world.status()["ahead"] == 2 and activity(world) == "done", 60, pause=0.5)
    world.sg("stop")
    world.sg("tell", "marker-last")
    said = conversation(api)
    assert [said.count(text) for text in ("marker-a", "line 59 of", "marker-last")] == [1, 1, 1]
    assert "¤" not in said and f"{draft}marker" not in said


@pytest.mark.parametrize("agent", in_ci(["claude", "codex", "gemini", "qwen"], "claude"))
def test_a_prompt_is_no_answer_to_a_dialog(world, model, terminal, agent):
    api = model("true", "--log-bodies", *when(a="rm -f README"))
    api.serve(world, KEYS[agent])
    screen = terminal(world)
    screen.type(f"agent-start {agent} --ask -- {' '.join(MODEL.get(agent, ()))}")
    screen.wait(PROMPTS[agent], "for shortcuts", "Open restricted")
    world.sg("tell", "marker-a")
    if agent == "codex":  # It shows its input box, and then asks about the folder.
        screen.wait("Open restricted")
        time.sleep(4)
        assert "Open restricted" in screen.screen
        screen.keys("Enter")
    eventually(lambda: activity(world) == "waiting" and world.status()["step"], 60, pause=0.5)
    world.sg("tell", "1")
    time.sleep(4)
    assert world.status()["queued"] == 1 and (world.clone / "README").exists()
    screen.keys("Enter")
    eventually(lambda: not world.status()["queued"], 60, pause=0.5)


def test_a_morning_of_three_tasks_lands_with_nobody_attached(world, model):
    world.commit(PROJECT)
    resolve = "git merge origin/main; printf 'mine\\ndocs\\n' >README; git commit -qam resolved"
    scripts = [
        *("--when", "conflict with it in README", resolve),
        *("--when", "wanted 4", FIX),
        *when(comment="echo Hello >greeting; git commit -qam capital", sum=WRONG),
        *when(docs="echo docs >README; git commit -qam docs"),
        *when(greet="echo hello >greeting; git add greeting; git commit -qm greet"),
    ]
    model("false", *scripts).serve(world, "anthropic", "openai")
    world.run("agent-start", "claude", "-w", "greet", "-p", "marker-greet", "-d")
    world.run("agent-start", "codex", "-w", "sum", "-p", "marker-sum", "--until", CHECK, "-d")
    world.run("agent-start", "codex", "-w", "docs", "-p", "marker-docs", "-d")
    runs = world.sg("wait", "-w", "greet", "-w", "sum", "-w", "docs", "--json").json["runs"]
    assert (runs[1]["until"]["passed"], runs[1]["until"]["rounds"]) == (True, 1)

    world.sg("review", "-w", "greet", env=editor(world, {"+hello": "marker-comment: a capital"}))
    world.commit({"README": "mine\n"})
    assert [each["name"] for each in world.sg("ls", "--json").json if each["conflicts"]] == ["docs"]
    assert world.pull("-w", "docs", "--resolve", "--json").json["how"] == "resolved"

    landed = world.push("--all", "--json").json["workspaces"]
    assert [(each["workspace"], each["landed"]) for each in landed] == [
        ("greet", True),
        ("sum", True),
        ("docs", True),
    ]
    files = {name: (world.repo / name).read_text() for name in ("greeting", "answer", "README")}
    assert files == {"greeting": "Hello\n", "answer": "4\n", "README": "mine\ndocs\n"}
    assert len(world.sg("rm", "--landed", "--json").json["removed"]) == 3
