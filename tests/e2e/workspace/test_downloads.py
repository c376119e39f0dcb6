"""A project's workspaces share what they download, and none can poison another."""

import pytest
from support.registries import Npm
from support.world import committing

# Every file that the agent can write, of those that hold the package.
CORRUPT = """
find ~ /agent /tmp . -name .git -prune -o -type f -writable \\
  \\( -path '*/_cacache/*' -o -path '*/node_modules/*' \\) -exec sh -c 'echo evil >"$1"' sh {} \\;
"""
INSTALL = "npm ci --no-audit --no-update-notifier >&2"


@pytest.fixture
def registry(world, web):
    registry = web(handler=Npm)
    registry.version = "1.0.0"
    world.configure(network={"allow": [registry.rule]})
    world.commit({".gitignore": "node_modules\n", ".npmrc": f"registry={registry.url}/npm/\n"})
    world.configure(env={"npm_config_registry": f"{registry.url}/npm/"})
    world.commit({"package.json": '{"dependencies": {"greet": "1.0.0"}}'})
    lock = world.sh("npm install --package-lock-only --no-audit >&2; cat package-lock.json").stdout
    world.sg("rm", "--discard-work")
    world.commit({"package-lock.json": lock})
    registry.seen.clear()
    return registry


def test_a_second_workspace_and_a_check_fetch_nothing_and_get_the_true_files(world, registry):
    world.configure(setup=INSTALL)
    world.task(f"{CORRUPT} {committing('a')}", "-w", "first")
    assert registry.seen == ["/npm/greet.tgz"]
    assert world.sh("npx greet", "-w", "second").stdout == "greet 1.0.0\n"
    assert "greet 1.0.0" in world.push("-w", "first", "--check", "npx greet").stderr
    assert registry.seen == ["/npm/greet.tgz"]


def test_an_agents_downloads_are_shared_only_if_they_are_true(world, registry):
    world.task(f"{INSTALL}; {CORRUPT}", "-w", "first")
    for name in ("second", "third"):
        assert world.sh(f"{INSTALL}; npx greet", "-w", name).stdout == "greet 1.0.0\n"
        assert len(registry.seen) == 2


def test_other_caches_are_shared_as_setup_left_them_before_any_agent_ran(world):
    fill = "mkdir -p ~/.cache/pip; cd ~/.cache/pip; test -e wheel || echo $RANDOM$RANDOM >wheel"
    world.configure(setup=fill)
    first = world.task("cd ~/.cache/pip; cat wheel; echo evil | tee wheel >new", "-w", "first")
    world.configure(setup=f"{fill}; date +%N >again")  # Now it runs where the agent has been.
    world.sh("test -e ~/.cache/pip/again", "-w", "first")
    second = world.sh("cd ~/.cache/pip; cat wheel; test ! -e new", "-w", "second")
    assert second.stdout == first.stdout.splitlines(keepends=True)[0] != "evil\n"
