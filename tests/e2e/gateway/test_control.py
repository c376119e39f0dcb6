"""Requests, read-only hosts and keys by host, with the real tools inside."""

import json

import pytest
from support.agents import KEYS, start
from support.registries import Npm
from support.shared import BUILD_ENV
from support.tiers import in_ci

LOCKS = """
mkdir -p /tmp/a && cd /tmp/a && echo '{}' >package.json
npm install --cache /tmp/npm is-odd@3.0.1 >&2
printf '[project]\\nname = "a"\\nversion = "1"\\ndependencies = ["six==1.16.0"]' >pyproject.toml
uv sync --no-cache >&2
pip download --no-cache-dir --no-deps idna==3.7 >&2
cat package-lock.json uv.lock
"""


class Publishing(Npm):
    def do_PUT(self):
        self.server.published.append((self.path, self.headers["Authorization"], len(self.body())))
        self.reply(b"{}", Content_Type="application/json")


def test_a_held_curl_succeeds_after_one_key_press(world, web, terminal):
    site = web()
    world.sg("up")
    screen = terminal(world)
    screen.type("sandgate requests --watch; sandgate requests")
    screen.wait("Watching")
    curl = world.spawn("sandgate", "exec", "--", "curl", "-fsS", site.url)
    assert f"was refused {site.rule} (this machine or its network)" in screen.wait("y allow")
    screen.keys("y")
    assert curl.communicate()[0] == "hello " and curl.returncode == 0
    screen.keys("q")
    screen.wait("No requests")


def test_a_real_agent_asks_for_a_host(world, model):
    asked = json.dumps({"host": "docs.example.invalid", "reason": "To read the API"})
    api = model("true", "--tool", "request_access", "--arguments", asked)
    api.serve(world, "anthropic")
    world.configure(env={"ENABLE_TOOL_SEARCH": "false"})  # The script cannot search for a tool.
    start(world, "claude")
    (entry,) = world.sg("requests", "--json").json["requests"]
    assert (entry["workspace"], entry["host"], entry["reason"]) == (
        "default",
        "docs.example.invalid",
        "To read the API",
    )
    assert "The user will see" in api.requests[-1]["tool_result"]


def test_real_installs_pass_read_only_and_write_the_same_locks(world):
    world.env |= BUILD_ENV
    world.configure(network={"presets": ["packages"]})
    world.sh("true")
    registries = [rule["rule"] for rule in world.sg("net", "rules", "--json").json["rules"]]
    world.configure(network={"allow": registries})
    usual = world.sh(LOCKS).stdout
    world.configure(network={"allow": []})
    assert world.sh(LOCKS).stdout == usual and "is-number" in usual and "six" in usual
    world.sh("cd /tmp; apt-get update; apt-get download hostname; ls hostname*.deb")
    assert world.sg("net", "log", "--denied").stdout == ""
    assert "read-only" in world.sg("net", "log").stdout


class Auditing(Publishing):
    def do_POST(self):
        self.server.audited.append(self.body())
        self.reply(b"{}")


@pytest.mark.full  # It builds an image of its own.
def test_npm_installs_and_audits_by_default_and_publishes_only_to_a_named_host(world, web, tls):
    registry = web(handler=Auditing, tls=tls)
    registry.version, registry.published, registry.audited = "1.0.0", [], []
    world.env |= BUILD_ENV
    world.configure(
        network={"presets": ["packages"]},
        image={"registries": {"npm": f"{registry.url}/npm/"}, "ca_certs": [str(tls[0])]},
    )
    npmrc = f"//{registry.rule}/:_authToken=${{OWN}}\n"
    world.commit({".npmrc": npmrc, "package.json": '{"name": "mine", "version": "2.0.0"}'})
    assert "found 0 vulnerabilities" in world.sh("npm install greet >&2; npm audit").stdout
    assert "E403" in world.sh("OWN=token npm publish", code=1).stderr
    assert registry.audited and registry.published == []
    world.sg("allow", registry.rule)
    world.sh("OWN=token npm publish")
    assert len(registry.published) == 1


def test_npm_publishes_with_a_key_that_it_never_has_unless_the_host_is_read_only(world, web, tls):
    registry = web(handler=Publishing, tls=tls)
    registry.version, registry.published = "1.0.0", []
    world.configure(
        secrets={"corp": {"from_command": "echo made-up-token", "hosts": [registry.rule]}}
    )
    npmrc = f"registry={registry.url}/npm/\n//{registry.rule}/npm/:_authToken=${{CORP_API_KEY}}\n"
    world.commit({".npmrc": npmrc, "package.json": '{"name": "mine", "version": "2.0.0"}'})
    world.sh("npm publish")
    assert [published[:2] for published in registry.published] == [
        ("/npm/mine", "Bearer made-up-token")
    ]
    world.configure(network={"read_only": [registry.rule]})
    assert world.sh("npm install --no-save greet >&2; npx greet").stdout == "greet 1.0.0\n"
    assert "403" in world.sh("npm publish", code=1).stderr and len(registry.published) == 1


@pytest.mark.parametrize("agent", in_ci(KEYS))  # In CI, test_providers.py shows the same.
def test_an_agent_shows_the_tokens_that_its_model_reported_and_stops_at_the_limit(
    world, model, agent
):
    def reported():
        calls = sum(request["status"] == 200 for request in api.requests)
        return {
            "input_tokens": 1000 * calls,
            "output_tokens": 50 * calls,
            "cached_tokens": 300 * calls,
        }

    api = model("echo x >>made.txt; git add made.txt; git commit -qm made")
    api.serve(world, KEYS[agent])
    usage = start(world, agent, "--json").json["usage"]
    assert usage.pop("usd") != 0 and usage == reported() and usage["input_tokens"] >= 2000
    world.configure(limits={"tokens": usage["input_tokens"] + usage["output_tokens"] + 1})
    assert "has reached limits.tokens" in start(world, agent, code=125).stderr
    assert reported().items() < world.sg("usage", "--json").json.items()
    assert world.status()["ahead"] >= 1
