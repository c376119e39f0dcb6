"""What narrows applies at once, and no lapse of trust widens anything."""

import pytest

from sandgate.config.load import load
from sandgate.gateway.credentials import keys


def write(world, text):
    world.write({".sandgate.yaml": text + "\n"})


def trust(world, text):
    write(world, text)
    return world.sg("trust", "--yes").text


def now(world):
    return load(world.home, world.repo).settings


def test_an_untrusted_file_restricts_at_once_and_grants_nothing(world):
    world.configure(network={"presets": ["agent", "packages"], "allow": ["up.test"]})
    write(
        world,
        "network: {presets: [packages, open], read_only: [up.test, new.test], allow: [b.test]}\n"
        "limits: {tokens: 2000, time: 1h, memory: 64g}\nsetup: run",
    )
    settings = now(world)
    assert settings.network.presets == ("agent", "packages") and not settings.setup
    assert (settings.limits.tokens, settings.limits.time, settings.limits.memory) == (
        2000,
        3600,
        None,
    )
    world.sg("init")
    rules = world.sg("net", "rules").stdout
    assert "b.test" not in rules and "new.test" not in rules.partition("restrict")[0]
    write(world, "network: {presets: []}")
    assert now(world).network.presets == ()


def test_what_an_untrusted_file_took_away_stays_away_until_it_is_approved(world):
    world.configure(network={"presets": ["packages"]})
    write(world, "network: {presets: []}\nlimits: {tokens: 2000}")
    world.sg("config")
    (world.repo / ".sandgate.yaml").unlink()
    assert (now(world).network.presets, now(world).limits.tokens) == ((), 2000)
    world.sg("trust", "--yes")
    assert (now(world).network.presets, now(world).limits.tokens) == (("packages",), None)


@pytest.mark.parametrize("later", ["# changed", "setup: run", None])
def test_a_lapse_widens_nothing(world, later):
    world.env["KEY"] = "made-up"
    for name in ("github", "openai"):
        world.sg("secret", "add", name, "--from-env", "KEY")
    world.configure(
        containers={"enabled": True},
        env={"URL": "production"},
        image={"registries": {"npm": "https://public.test"}},
    )
    trust(
        world,
        "secrets: {github: {repos: [acme/a]}, openai: {upstream: 'https://inside.test'}}\n"
        "containers: {enabled: false}\nenv: {URL: staging}\n"
        "image: {registries: {npm: 'https://inside.test'}}",
    )
    write(world, later) if later else (world.repo / ".sandgate.yaml").unlink()
    settings = now(world)
    named = keys.all_keys(world.home, settings)
    assert named["openai"].upstream == "https://inside.test" and named["github"].repos
    assert set(named["github"].repos) <= {"acme/a", "-/-"}
    assert not settings.containers.enabled and settings.env == {"URL": "staging"}
    assert settings.image.registries.npm == "https://inside.test"


def test_what_both_versions_grant_stays_in_force(world):
    both = "services: {db: {image: postgres, port: 5432}}\nenv: {A: one, B: %s}\nnetwork: {allow: [a.test, %s]}"
    trust(world, both % ("old", "old.test"))
    write(world, both % ("new", "new.test"))
    settings = now(world)
    assert list(settings.services) == ["db"] and settings.env == {"A": "one"}
    assert [str(rule) for rule in settings.network.allow] == ["a.test"]


def test_trust_cautions_about_a_line_that_redirects_a_key(world):
    assert "sends your key" not in trust(world, "secrets: {github: {repos: [acme/a]}}")
    said = trust(world, "secrets: {anthropic: {upstream: 'https://elsewhere.test'}}")
    assert "sends your key 'anthropic' to https://elsewhere.test" in said


def test_a_headless_agent_does_not_join_a_sandbox_that_lacks_a_new_limit(world):
    world.task("true")
    world.sg("up", "shell")
    write(world, "limits: {pids: 50}")
    assert "limits.pids applies only after" in world.task("true", code=1).stderr
    world.sg("stop")
    world.task("true")


def test_a_changed_variable_does_not_uncover_the_one_that_it_stood_in_for(world):
    world.write({".env": "URL=production\n"})
    trust(world, "env_file: [.env]\nenv: {URL: dev}")
    write(world, "env_file: [.env]\nenv: {URL: dev2}")
    assert world.sh("echo $URL").stdout == "dev\n"


def test_an_edit_elsewhere_changes_no_other_setting(world):
    same = "hide: []\nnetwork: {allow: [%s]}\nimage: {tools: [%s]}\nengine: {kubernetes: {context: %s}}"
    trust(world, same % ("x.a.test", "go", "one"))
    approved = now(world)
    write(world, same % ("'*.a.test'", "go@1.24", "two"))
    assert now(world) == approved
