"""Fixtures for the tests that need an engine."""

import os
import subprocess
from pathlib import Path

import pytest
from support.engine import image_tags
from support.machine import PATH, ROOT
from support.shared import BUILD_ENV, SHARED, once
from support.world import World, require

from sandgate.backends.registry import current_endpoint
from sandgate.backends.spec import ADDON_LABEL
from sandgate.base.paths import Home

DOCKER_HOST = current_endpoint(Home.under(SHARED)).url


def build_image(docker_host, *agents):
    env = {
        "PATH": PATH,
        "HOME": str(SHARED),
        "SANDGATE_HOME": str(SHARED),
        "DOCKER_HOST": docker_host,
    }
    with once(f"image-{Path(docker_host).parent.name}"):
        subprocess.run(["sandgate", "build", *agents], cwd="/", env=env | BUILD_ENV, check=True)


def copy_base(source, target):
    tag = image_tags(Home.under(SHARED), (0, 0))[0]
    script = f"docker -H {target} inspect {tag} || docker -H {source} save {tag} | docker -H {target} load"
    subprocess.run(script, shell=True, check=True, capture_output=True)


def copy_agent(source, target, agent):
    """An install that finds its volume filled downloads nothing."""
    build_image(source, agent)
    tag = image_tags(Home.under(SHARED), (0, 0))[0]
    tar = f"run --rm -i --network none -v $volume:/volume {tag} tar -C /volume"
    script = f"""for volume in $(docker -H {source} volume ls -q -f label={ADDON_LABEL}={agent}); do
        docker -H {target} volume inspect $volume ||
        docker -H {source} {tar} -c . </dev/null | docker -H {target} {tar} -x
    done"""
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)


@pytest.fixture(scope="session")
def engine(request):
    """A missing engine is a failure."""
    if not request.config.getoption("--emulated"):  # There, no agent can be downloaded.
        build_image(DOCKER_HOST)
    return DOCKER_HOST


@pytest.fixture
def make_world(closing):
    def make(docker_host=DOCKER_HOST, *, first_commit=True):
        return closing(World.make(docker_host, first_commit=first_commit))

    return make


@pytest.fixture
def world(engine, make_world):
    return make_world()


@pytest.fixture
def as_root():
    require(os.geteuid() == 0 and Path("/etc/debian_version").exists(), "root on Debian")


@pytest.fixture
def private_engine(as_root, engine, request):
    """Starts one of the project's own engines, with the image built."""

    def start(kind):
        with once(f"engine-{kind}"):
            argv = [ROOT / "scripts/engine", "up", kind]
            url = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
            # Copying is quicker than building, and the rootless engine has no network for that.
            # With `--full`, Podman builds the base image itself.
            if kind != "podman" or not request.config.getoption("--full"):
                copy_base(engine, url)
            if kind == "rootless":
                copy_agent(engine, url, "claude")
        build_image(url, "claude")
        return url

    return start


@pytest.fixture
def image(engine, request):
    """Builds a stand-in for a database's official image."""

    def build(name):
        env = {"PATH": PATH, "DOCKER_HOST": engine, "DOCKER_BUILDKIT": "0", **BUILD_ENV}
        argv = ["docker", "build", "-q", "--network=host", "-t", f"sandgate-test/{name}"]
        if not request.config.getoption("--emulated"):  # There, `scripts/guest` brings it.
            with once(name):
                subprocess.run([*argv, ROOT / "tests/standins" / name], env=env, check=True)
        return f"sandgate-test/{name}"

    return build
