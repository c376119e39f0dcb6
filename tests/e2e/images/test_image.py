"""Mirrors, a company CA and updates, against registries on loopback."""

from urllib.parse import urlsplit

import pytest
from support import conda
from support.engine import image_tags
from support.registries import DebianMirror, Npm, debian_server
from support.servers import certificate
from support.shared import BUILD_ENV

from sandgate.agents.registry import BUILT_IN


@pytest.mark.full
def test_mirrors_a_ca_and_an_update(world, web):
    tls = certificate(world.root)
    mirror = web(handler=Npm, tls=tls)
    mirror.version = "1.0.0"
    # A base that has the packages already, so that only the agents are really installed.
    ready = image_tags(world.home, (0, 0))[0]
    relaxed = 'Acquire::AllowInsecureRepositories "true";'
    world.write(
        {"Dockerfile": f"FROM {ready}\nRUN echo '{relaxed}' >/etc/apt/apt.conf.d/unsigned\n"},
        world.root / "base",
    )
    world.run(
        "docker",
        "build",
        "-q",
        "--network=none",
        "-t",
        "sandgate-test/ready",
        world.root / "base",
        env={"DOCKER_BUILDKIT": "0"},
    )
    registries = {name: f"{mirror.url}/{name}" for name in ("npm", "python", "apt")}
    world.configure(
        image={"base": "sandgate-test/ready", "ca_certs": [str(tls[0])], "registries": registries},
        network={"presets": ["packages"]},
    )
    world.write({".docker/config.json": '{"credsStore": "missing"}'}, world.user_home)
    world.sg("build", "pi")
    assert any(path.startswith("/apt/") for path in mirror.seen)
    assert not any("codex" in path for path in mirror.seen)
    world.configure(network={"presets": []})  # The host fetches an agent, and not the sandbox.
    first, again = (world.sh("codex") for _ in range(2))
    assert first.stdout == again.stdout == "@openai/codex 1.0.0\n"
    assert "fetching codex" in first.stderr and "fetching" not in again.stderr
    world.configure(network={"presets": ["packages"]})
    world.sh("npm install inside; pip download by-pip || :; uv venv -q; uv pip install by-uv || :")
    assert {"/npm/inside.tgz", "/python/by-pip/", "/python/by-uv/"} <= set(mirror.seen)
    rules = {rule["rule"] for rule in world.sg("net", "rules", "--json").json["rules"]}
    # This mirror has no security updates.
    assert rules == {mirror.rule, urlsplit(debian_server()).hostname}
    mirror.version = "2.0.0"
    assert [BUILT_IN["codex"].package, "1.0.0", "2.0.0"] in map(
        str.split, world.sg("build", "codex", "--update").stdout.splitlines()
    )
    world.sg("stop")
    world.configure(image={})
    removed = [found["kind"] for found in world.sg("gc", "--json").json["removed"]]
    assert (removed.count("image"), removed.count("volume")) == (4, len(BUILT_IN) + 1)


@pytest.mark.full
def test_an_https_mirror_of_debian_serves_an_image_with_updates_and_no_ca_bundle(world, web):
    tls = certificate(world.root)
    mirror = web(handler=DebianMirror, tls=tls)
    world.env |= BUILD_ENV
    world.configure(
        image={"ca_certs": [str(tls[0])], "registries": {"apt": f"{mirror.url}/debian"}}
    )
    world.sh("dpkg -s libc6-dev")
    assert any(path.startswith("/debian-security/pool/") for path in mirror.seen)


def test_our_variables_suit_an_older_node_and_quieten_a_newer_one(world):
    world.configure(mounts=[{"source": str(conda.install("nodejs=18")), "target": "/node"}])
    assert world.sh("/node/bin/node -p process.version").stdout.startswith("v18.")
    assert world.sh("node -e 'fetch(`http://a.invalid`).catch(() => {})' 2>&1").stdout == ""


def test_each_package_manager_is_asked_for_its_own_host(world):
    world.env |= BUILD_ENV
    world.write({"extra": "ENV YARN_REGISTRY=https://yarn.example.invalid\n"}, world.root)
    image = {"npm": ["yarn@1"], "dockerfile": str(world.root / "extra")}
    world.configure(image=image, network={"presets": ["packages"]})
    world.sh("true")
    assert "yarn.example.invalid" in world.sg("net", "rules").stdout
