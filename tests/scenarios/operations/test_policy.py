"""A policy file sets ceilings, and each refusal names it."""

import os

import pytest
from support.world import eventually

from sandgate.config.load import load
from sandgate.config.policy import files


def impose(world, text):
    world.policy = world.root / "policy.yaml"
    world.policy.write_text(f"{text}\n")
    world.env["SANDGATE_POLICY"] = str(world.policy)


def refused(world, *words):
    error = world.sg(*words, "--json", code=2).json["error"]
    return error["code"] == "policy" and str(world.policy) in error["message"]


def test_commands_stop_at_the_ceiling(world):
    world.env["KEY"] = "made-up"
    world.sg("init")
    impose(
        world,
        "network: {allow: ['*.ok.test'], deny: [bad.ok.test], forward: [5432], publish: []}\n"
        "secrets: {anthropic: {refresh: 1h}}",
    )
    world.sg("allow", "a.ok.test")
    world.sg("net", "forward", "6000:5432")
    world.sg("secret", "add", "anthropic", "--from-env", "KEY")
    for words in (
        ["allow", "other.test"],
        ["allow", "--global", "a.ok.test:22"],
        ["allow", "bad.ok.test"],
        ["net", "forward", "6379"],
        ["net", "publish", "3000"],
        ["secret", "add", "openai", "--from-env", "KEY"],
        ["start", "codex", "-p", "x", "--provider", "openai"],
    ):
        assert refused(world, *words), words


def test_a_provider_and_a_model_are_the_only_ones(world):
    world.configure(provider="login")
    impose(world, "provider: local\nmodel: small")
    assert refused(world, "start", "-p", "x", "--provider", "login")
    assert refused(world, "start", "-p", "x", "--model", "large")
    assert str(world.policy) in world.sg("login", "claude", code=None).stderr


def test_a_file_is_cut_down_and_config_and_inspect_show_why(world):
    world.configure(network={"allow": ["a.test", "b.test"]}, limits={"time": "9h"})
    impose(world, "network:\n  allow: [a.test, c.test]\nlimits: {time: 1h, memory: 64g}")
    shown = world.sg("config", "--json")
    rows = {row["key"]: (row["value"], row["source"]) for row in shown.json}
    assert rows["network.allow"] == (["a.test"], f"the policy {world.policy}:2")
    assert rows["limits.time"][0] == "1h" and rows["limits.memory"] == (None, "default")
    assert rows["policy.network.allow"] == (["a.test", "c.test"], f"{world.policy}:2")
    assert f"the policy {world.policy} does not permit network.allow: b.test" in shown.stderr
    assert str(world.policy) in world.sg("config").stderr
    world.sg("init")
    (policy,) = world.sg("inspect", "--json").json["policy"]
    assert (
        policy["ceilings"]["limits.time"] == "1h"
        and str(world.policy) in world.sg("inspect").stdout
    )


def test_a_running_sandbox_follows_the_policy_and_tells_the_agent(world, web):
    site = web()
    world.configure(network={"allow": [site.rule]})
    impose(world, "limits: {time: 1h}")
    world.env["SANDGATE_POLICY"] = "../../policy.yaml"
    world.sg("up")
    fetch = f"curl -s --noproxy '' -x 127.0.0.1:{world.port(7780)} {site.url}"
    assert "refused" not in world.run("sh", "-c", fetch).stdout
    world.policy.write_text("network: {allow: []}\n")
    eventually(lambda: f"the policy {world.policy} does" in world.run("sh", "-c", fetch).stdout)
    assert not world.sg("requests", "--json").json["requests"]
    del world.env["SANDGATE_POLICY"]
    world.sg("allow", site.rule)  # A command that lacks the variable cannot open it either.
    assert "the policy" in world.run("sh", "-c", fetch).stdout


def test_a_sandbox_that_started_without_the_policy_is_not_joined(world):
    world.sg("up")
    impose(world, "limits: {time: 1h}")
    assert "started without the policy" in world.sh("true", code=2).stderr
    world.sg("stop")
    world.sh("true")


@pytest.mark.parametrize("text", ["copy: []", "image: {base: company/base}"])
def test_no_agent_joins_a_sandbox_that_is_wider_than_a_new_policy(world, text):
    world.write({"ignored/a": "1"})
    world.configure(copy=["ignored/a"])
    impose(world, "limits: {time: 1h}")
    world.sg("up")
    world.task("true")
    impose(world, text)
    assert world.task("true", "--json", code=2).json["error"]["code"] == "policy"


def test_a_mirror_on_this_machine_needs_a_permitted_forward(world):
    world.configure(image={"registries": {"npm": "http://localhost:4873"}})
    for forward, is_kept in (("[4873]", True), ("[]", False)):
        impose(world, f"network: {{forward: {forward}}}")
        rows = {row["key"]: row["value"] for row in world.sg("config", "--json").json}
        assert bool(rows["image.registries.npm"]) == is_kept


def test_what_cannot_be_cut_down_refuses_the_start(world):
    impose(world, "image: {base: company/base}")
    assert "set image.base to company/base" in world.sh("true", code=2).stderr
    impose(world, "limits: {spend: 5usd}")
    assert refused(world, "start", "claude", "--detach")


@pytest.mark.parametrize(
    "text", ["network: [", "netwrok: {}", "mounts:", "hide: ['!.env']", "\udcff", None, "link"]
)
def test_a_policy_that_cannot_be_read_stops_the_start(world, text):
    impose(world, "")
    world.sh("true")
    world.policy.unlink()
    if text == "link":
        world.policy.symlink_to("nowhere")
    elif text:
        world.policy.write_bytes(os.fsencode(text))
    assert str(world.policy) in world.sh("touch ran", code=2).stderr
    assert refused(world, "start", "-p", "x") and not (world.clone / "ran").exists()


def test_the_variable_adds_to_the_machines_policy_and_cannot_replace_it(
    world, in_process, monkeypatch
):
    world.configure(network={"allow": ["a.test", "b.test", "c.test"]})
    world.write({"etc/policy.yml": "network: {allow: [a.test, b.test]}\n"}, world.root)
    monkeypatch.setattr(files, "SYSTEM_POLICY", world.root / "etc/policy.yaml")
    impose(world, "network: {allow: [b.test, c.test]}")
    in_process(world)
    assert list(map(str, load(world.home, world.repo).settings.network.allow)) == ["b.test"]
