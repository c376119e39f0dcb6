"""No mix of settings files and commands is wider than the policy, and a policy widens nothing.

The expectations are worked out here from the policy's text, with none of Sandgate's own rules.
"""

import random
import time
from contextlib import suppress
from fnmatch import fnmatch

import pytest
import yaml
from support.several import join
from support.tiers import in_ci

from sandgate.agents import models, registry
from sandgate.base.errors import PolicyRefusal
from sandgate.base.report import Reporter
from sandgate.config import load
from sandgate.config.added_keys import AddedKey
from sandgate.config.addresses import Forward, Publish, Rule
from sandgate.config.globs import Globs
from sandgate.gateway.credentials import keys
from sandgate.gateway.policy import rules
from sandgate.operations.access import network
from sandgate.operations.context import Context
from sandgate.workspace.settings import settings_for

RULES = ["a.test", "b.test", "x.a.test", "*.a.test", "*.test", "a.test:22", "b.test:443"]
TARGETS = [
    (h, p)
    for h in ("a.test", "b.test", "x.a.test", "y.a.test", "c.test", "github.com")
    for p in (22, 80, 443)
]
FORWARDS = ["5432", "6379", "9000:a.test:443", "9001:c.test:22"]
KEYS = {
    "anthropic": [{}, {"api": "full"}, {"upstream": "https://c.test"}],
    "openai": [{}, {"api": "none"}],
    "github": [{}, {"push": True}, {"push": False}, {"push": ["agent/*"]}],
    "own": [{"hosts": ["a.test"]}, {"hosts": ["b.test", "c.test"]}],
}


def some(rng, items):
    return rng.sample(list(items), rng.randint(0, min(3, len(items))))


def any_settings(rng, root, *, is_policy=False):
    mounts = [
        {"source": str(root / name), "target": f"/m/{name}", "writable": rng.random() < 0.5}
        for name in some(rng, ["data", "data/sub", "other"])
    ]
    every = {
        "network.presets": some(rng, ["agent", "packages", "github", "open"]),
        "network.allow": some(rng, RULES),
        "network.read_only": some(rng, [*RULES, "github", "open"]),
        "network.deny": some(rng, RULES)[:1],
        "network.forward": some(rng, FORWARDS),
        "network.publish": some(rng, [3000, 4000]),
        "limits.memory": rng.choice(["1g", "8g", "64g"]),
        "limits.time": rng.choice(["1h", "8h"]),
        "limits.spend": rng.choice(["1usd", "50usd"]),
        "mounts": mounts,
        "secrets": {name: rng.choice(KEYS[name]) for name in some(rng, KEYS)},
        "provider": rng.choice(["anthropic", "openai", "login"]),
        "runtime": rng.choice(["runsc", "runc"]),
        "clipboard": rng.choice(["none", "write"]),
        "containers.enabled": rng.random() < 0.5,
        "copy": some(rng, ["a", "b"]),
        "hide": some(rng, ["x", "y"] if is_policy else ["x", "!x", "!y"]),
        "prices": {"m": {"input": rng.choice(["0usd", "3usd"]), "output": "9usd"}},
        "mcp": {
            n: {"host_command": n, "tools": [rng.choice(["*", "get_*"])]} for n in some(rng, "pq")
        },
    }
    if not is_policy:
        every["agents"] = {"mine": {"command": "x", "allow": some(rng, RULES)}}
        every["image.registries"] = {"npm": f"https://{rng.choice('abc')}.test"}
    return {key: value for key, value in every.items() if rng.random() < 0.5}


def save(path, flat):
    nested = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    path.write_text(yaml.safe_dump(nested))


def give_commands(rng, context, ws):
    for _ in range(rng.randint(0, 3)):
        change = network.RuleChange(
            "allow", Rule.parse(rng.choice(RULES)), read_only=rng.random() < 0.3
        )
        with suppress(PolicyRefusal):
            match rng.choice(["allow", "global", "forward", "publish", "key"]):
                case "allow":
                    network.change_rule(context, ws, change)
                case "global":
                    network.change_rule(context, None, change)
                case "forward":
                    network.forward(context, ws, Forward.parse(rng.choice(FORWARDS)), remove=False)
                case "publish":
                    network.publish(context, ws, Publish(rng.choice([3000, 4000])), remove=False)
                case "key":
                    api = rng.choice([{}, {"upstream": "https://c.test"}])
                    keys.add(
                        ws.home,
                        rng.choice(["anthropic", "openai"]),
                        AddedKey(("K", (), None), api, True),
                    )


def given(ws, provider):
    """What a sandbox would get, for an agent of the user's own if there is one."""
    loaded = settings_for(ws)
    settings = models.overridden(loaded.settings, provider, "")
    agent = registry.known(settings).get("mine")
    mirrors = [url for url in [settings.image.registries.npm] if url]
    found = rules.gather(ws, loaded, agent.hosts if agent else (), mirrors)
    reach = {
        target: "read" if found.policy.read_only_rule(*target, time.time()) else "write"
        for target in TARGETS
        if found.policy.check_name(*target, time.time()).allowed
    }
    return settings, found, reach, keys.for_sandbox(ws, settings)


def matches(patterns, host, port, *, any_port=False):
    for pattern in patterns:
        name, _, only = pattern.partition(":")
        if fnmatch(host, name) and (port == int(only) if only else any_port or port != 22):
            return True
    return False


def check_hosts(policy, settings, reach):
    read_only = policy.get("network.read_only", [])
    presets = {*policy.get("network.presets", []), *({"open", "github"} & set(read_only))}
    of_keys = [host for key in policy.get("secrets", {}).values() for host in key.get("hosts", [])]
    for (host, port), how in reach.items():
        assert not matches(policy.get("network.deny", []), host, port, any_port=True)
        assert how == "read" or not matches(read_only, host, port)
        may_have_github = "network.presets" not in policy or "github" in presets
        if "network.allow" in policy and "open" not in presets:
            named = [*policy["network.allow"], *read_only, *of_keys]
            assert matches(named, host, port) or (host == "github.com" and may_have_github)
    if "network.presets" in policy and "open" not in policy["network.presets"]:
        assert set(settings.network.presets) <= set(policy["network.presets"])


def check_ports(policy, found):
    forwards = {(each.host, each.port) for each in found.forwards.values()}
    if "network.forward" in policy:
        assert forwards <= {(f.host, f.port) for f in map(Forward.parse, policy["network.forward"])}
    elif "network.allow" in policy:
        assert all(h == "localhost" or matches(policy["network.allow"], h, p) for h, p in forwards)
    assert set(found.published) <= set(policy.get("network.publish", [3000, 4000]))


def check_keys(policy, settings, named):
    assert set(named) <= set(policy.get("secrets", named))
    for name, key in named.items():
        most = policy.get("secrets", {}).get(name, {})
        assert not (key.whole_api and most.get("api") == "none")
        assert most.get("push", True) is True or key.push in (False, tuple(most["push"] or ()))
        assert not key.meter or policy.get("provider", name) == name
        if (
            key.upstream == "https://c.test"
            and "network.allow" in policy
            and "upstream" not in most
        ):
            assert matches(policy["network.allow"], "c.test", 443)
    assert settings.provider == policy.get("provider", settings.provider)


def check_the_rest(policy, settings):
    amounts = {
        "1g": 2**30,
        "8g": 2**33,
        "64g": 2**36,
        "1h": 3600,
        "8h": 28800,
        "1usd": 1,
        "50usd": 50,
    }
    limits = settings.limits
    for name, value in {
        "memory": limits.memory or 2**32,
        "time": limits.time,
        "spend": limits.spend,
    }.items():
        assert f"limits.{name}" not in policy or value <= amounts[policy[f"limits.{name}"]]
    for mount in settings.mounts if "mounts" in policy else ():
        assert any(
            mount.source.is_relative_to(most["source"]) and most["writable"] >= mount.writable
            for most in policy["mounts"]
        )
    assert policy.get("runtime") != "runsc" or settings.runtime == "runsc"
    assert policy.get("clipboard") != "none" or settings.clipboard == "none"
    assert policy.get("containers.enabled", True) >= settings.containers.enabled
    assert set(settings.copy) <= set(policy.get("copy", "ab"))
    assert all(path in Globs(settings.hide) for path in policy.get("hide", []))
    if "limits.spend" in policy and "m" in settings.prices:
        assert settings.prices["m"].input == float(policy["prices"]["m"]["input"][0])
    for name, server in settings.mcp.items() if "mcp" in policy else ():
        assert policy["mcp"][name]["tools"] == ["*"] or server.tools == ("get_*",)


@pytest.mark.parametrize("seed", in_ci(range(8), 0))
def test_nothing_is_wider_than_the_policy(world, in_process, monkeypatch, seed):
    join(world).sg("init")
    in_process(world)
    rng, ws, context = random.Random(seed), world.workspace(), Context(world.home, Reporter())
    file, narrowed = world.root / "policy.yaml", 0
    for _ in range(250):
        stored = [ws.paths.network_exceptions, ws.home.network_exceptions, ws.home.keys]
        for record in (*stored, ws.home.trust(world.repo), ws.home.trust(world.api)):
            record.unlink(missing_ok=True)
        save(world.home.user_settings, any_settings(rng, world.root))
        for folder in (world.repo, world.api):
            save(folder / ".sandgate.yaml", any_settings(rng, world.root))
            if rng.random() < 0.7:
                load.approve(world.home, folder, load.project_file(folder))
        save(file, policy := any_settings(rng, world.root, is_policy=True))
        monkeypatch.delenv("SANDGATE_POLICY", raising=False)
        give_commands(rng, context, ws)  # These are older than the policy.
        monkeypatch.setenv("SANDGATE_POLICY", str(file))
        give_commands(rng, context, ws)
        flag = rng.choice(["", "anthropic", "openai", "login"])

        settings, found, reach, named = given(ws, flag)
        check_hosts(policy, settings, reach)
        check_ports(policy, found)
        check_keys(policy, settings, named)
        check_the_rest(policy, settings)

        monkeypatch.delenv("SANDGATE_POLICY")
        free, free_rules, free_reach, _ = given(ws, flag)
        wider = [each for each, how in reach.items() if free_reach.get(each) not in (how, "write")]
        # With `open`, a mirror that is no longer one is a host like any other.
        assert not wider or (found.policy.is_open and free.image.registries.npm), policy
        assert set(found.forwards) <= set(free_rules.forwards)
        assert set(settings.secrets) <= set(free.secrets) and len(settings.mounts) <= len(
            free.mounts
        )
        narrowed += reach != free_reach and bool(reach)
    assert narrowed > 25
