"""Fixtures for the tests that need an engine."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support import sampling
from support.engine import image_tags
from support.machine import PATH, ROOT
from support.servers import Model
from support.shared import BUILD_ENV, SHARED, once
from support.terminal import Terminal
from support.world import World, require

from sandgate.backends.registry import current_endpoint
from sandgate.backends.spec import ADDON_LABEL
from sandgate.base.paths import Home

DOCKER_HOST = current_endpoint(Home.under(SHARED)).url


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--node"):
        config.hook.pytest_deselected(
            items=[item for item in items if item.get_closest_marker("node")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("node")]
    if not config.getoption("--full"):
        here = Path(__file__).parent
        omitted = sampling.left_out(item for item in items if item.path.is_relative_to(here))
        config.hook.pytest_deselected(items=list(omitted))
        items[:] = [item for item in items if item not in omitted]
    if config.getoption("--stop-at"):
        items[:] = sampling.breadth_first(items)


def pytest_runtest_setup(item):
    stop_at = item.config.getoption("--stop-at")
    if stop_at and time.time() > stop_at and not item.get_closest_marker("always"):
        pytest.skip("left out, because the time given with --stop-at has come")


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("--full")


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
def model(closing, tmp_path):
    return lambda *args: closing(Model(tmp_path, *args))


@pytest.fixture
def terminal(closing):
    require(shutil.which("tmux"), "tmux")
    return lambda *args, **options: closing(Terminal(*args, **options))


@pytest.fixture
def as_root():
    require(os.geteuid() == 0 and Path("/etc/debian_version").exists(), "root on Debian")


@pytest.fixture
def private_engine(as_root, engine, full):
    """Starts one of the project's own engines, with the image built."""

    def start(kind):
        with once(f"engine-{kind}"):
            argv = [ROOT / "scripts/engine", "up", kind]
            url = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
            # Copying is quicker than building, and the rootless engine has no network for that.
            if kind != "podman" or not full:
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
