"""The audit record outlives a workspace, and tells who made a commit, how, and at what cost."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.tiers import in_ci
from support.world import committing, eventually

from sandgate.base import audit
from sandgate.sandbox.run_audit import MOST_HOSTS

PROMPT = "a-private-prompt"


def events(world, kind=None, *flags):
    found = world.sg("audit", "--json", *flags).json["events"]
    return [each for each in found if kind in (None, each["event"])]


def story(world, commit):
    return world.sg("audit", "--commit", commit[:10], "--json", cwd=world.root).json


@pytest.fixture
def world(world, model):
    world.api = model("true")
    world.api.serve(world, "anthropic")
    world.configure(agents={name: {"command": "bash -ec"} for name in ("shell", "other")})
    return world


def work(world, script="true", *flags, agent="shell"):
    """An agent that calls the model once, and then runs the script. `get URL` uses the proxy."""
    world.sg("up", agent)
    body = json.dumps(
        {
            "model": "claude-sonnet-4-5",
            "max_tokens": 9,
            "messages": [{"role": "user", "content": PROMPT}],
        }
    )
    start = (
        f"curl -sf --noproxy '*' 127.0.0.1:{world.port(7781)}/anthropic/v1/messages -d '{body}'"
        " -H 'content-type: application/json' -H 'anthropic-version: 2023-06-01' >/dev/null;"
        f" get() {{ curl -s --noproxy '' -x 127.0.0.1:{world.port(7780)} \"$@\" >/dev/null; }}"
    )
    return world.run("agent-start", agent, "-p", f"{start}; {script}", *flags)


@pytest.mark.parametrize(
    "how", in_ci(["", "--squash", "--rebase", ".envrc"], "", "--squash", ".envrc")
)
def test_after_rm_the_record_alone_tells_a_commits_story(world, web, how):
    site = web()
    world.sg("init")
    world.sg("allow", site.rule)
    script = f"echo x >.envrc; echo y >more; git add .; git commit -qm {PROMPT}"
    work(world, f"get {site.url}; get http://closed.test; {script}")
    spent = world.sg("usage", "--json").json
    world.commit({"users": "1"})
    world.push("--accept-flagged", *how.split())
    world.sg("rm", "--discard-work")

    told = story(world, world.head())
    (run,) = told["runs"]
    assert (run["agent"], run["usage"]["usd"]) == ("shell", spent["usd"]) and spent["usd"] > 0
    assert site.rule in run["hosts_reached"] and run["hosts_refused"] == ["closed.test:80"]
    (push,) = (each for each in told["events"] if each["event"] == "push")
    assert [flag["path"] for flag in push["flags"]] == [".envrc"] and not push["asked"]
    (end,) = events(world, "end")
    assert (end["model"], end["usage"], end["exit_code"]) == ("claude-sonnet-4-5", run["usage"], 0)
    text = world.sg("audit", "--commit", world.head()).stdout
    assert "shell" in text and "1 flag accepted with --accept-flagged: .envrc" in text
    stored = world.home.audit.read_text()
    assert PROMPT not in stored and world.api.KEY not in stored


def test_each_commit_goes_to_whoever_was_running(world):
    work(world, committing("a"))
    world.commit({"mine": "1"}, "mine", world.clone)
    world.sh(committing("by-command"))
    work(world, committing("b") + " --author 'shell <a@b>'", agent="other")
    world.commit({"users": "1"})
    world.pull()
    world.push("--rebase", "--accept-flagged")
    (push,) = events(world, "push")
    assert [commit["agent"] for commit in push["commits"]][:4] == ["shell", None, None, "other"]
    assert "none was running" in world.sg("audit", "--commit", push["commits"][1]["id"]).stdout


def test_commit_all_counts_for_the_runs_that_left_the_files(world):
    work(world, committing("a"))
    work(world, "echo x >left", agent="other")
    world.push("--commit-all")
    assert [run["agent"] for run in story(world, world.head())["runs"]] == ["other"]


def test_a_killed_run_and_its_unpushed_commit_are_on_record(world):
    work(world, f"{committing('a')}; get http://closed.test; sleep 60", "--detach")
    eventually(lambda: events(world, "refused"))
    os.kill(world.supervisor(), signal.SIGKILL)
    commit = world.sh("git rev-parse HEAD").stdout.strip()
    world.sg("rm", "--discard-work")
    (end,) = events(world, "end")
    assert (end["exit_code"], end["commits"], end["hosts_refused"]) == (
        None,
        [commit],
        ["closed.test:80"],
    )
    assert story(world, commit)["runs"][0]["usage"]["usd"] == end["usage"]["usd"] > 0
    assert events(world, "remove")[0]["discarded_work"]


def test_rules_trust_keys_and_undo(world):
    world.write({".sandgate.yaml": "env: {PASSWORD: hunter2-hunter2}\n"})
    world.sg("trust", "--yes")
    world.task(committing("a"))
    world.sg("deny", "--global", "a.test", "--reason", "noisy")
    world.sg("net", "forward", "5432")
    world.sg("secret", "revoke", "anthropic")
    world.push()
    commit = world.head()
    world.sg("undo", "--yes")
    kinds = ["trust", "start", "end", "rule", "rule", "key", "push", "undo"]
    assert [each["event"] for each in events(world)] == kinds
    assert [line.split()[2] for line in world.sg("audit").stdout.splitlines()[1:]] == kinds
    assert events(world, "undo")[0]["commits"] == [commit] and "hunter2" not in str(events(world))
    assert "Undone" in world.sg("audit", "--commit", commit).stdout
    assert events(world, "rule")[0] | {"project": None, "why": "noisy"} == events(world, "rule")[0]
    assert not events(world, None, "-w", "absent") and events(
        world, None, "--project", "--since", "1h"
    )
    assert "has no commit" in world.sg("audit", "--commit", "abcdef0", code=1).stderr


def test_usage_all_sums_by_project_and_day_and_counts_nothing_twice(world):
    work(world)
    once = world.sg("usage", "--json").json["usd"]
    world.sg("stop")
    world.workspace().paths.audited.unlink()  # As a workspace from before there was a record.
    world.home.audit.unlink()
    os.utime(world.workspace().paths.usage, (time.time() - 86400 * 2,) * 2)
    work(world)
    world.sg("usage", "--all")
    world.sg("rm")
    summed = world.sg("usage", "--all", "--json", cwd=world.root).json
    assert [(day["project"], day["usd"]) for day in summed["days"]] == [("project", once)] * 2
    assert summed["days"][1]["day"] == time.strftime("%Y-%m-%d")
    assert summed["usd"] == pytest.approx(2 * once)


def test_an_agent_cannot_flood_the_record(world):
    work(world, f"get 'http://h[1-{2 * MOST_HOSTS}].test'")
    assert (
        len(events(world, "refused")) == len(events(world, "end")[0]["hosts_refused"]) == MOST_HOSTS
    )


def test_the_size_is_bounded_and_no_recent_event_is_lost(world, monkeypatch):
    monkeypatch.setattr(audit, "MAX_FILE_BYTES", 20_000)
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda n: audit.record(world.home, "later-kind", None, None, n=n), range(2000))
        )
    with world.home.audit.open("a") as file:
        file.write('{"cut": "sho')
    audit.record(world.home, "later-kind", None, None, n="last")
    assert sum(file.stat().st_size for file in world.home.state.glob("audit.log*")) < 41_000
    numbers = [each["n"] for each in events(world)]
    assert numbers[-1] == "last" and set(range(1900, 2000)) <= set(numbers)
    assert "later-kind" in world.sg("audit").stdout
