import os
import shutil
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support.local_world import LocalWorld
from support.machine import PATH
from support.servers import Model, Web, certificate
from support.terminal import Terminal
from support.world import SLOWNESS, require

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200
)
settings.load_profile("seeded")

# A runner that was started in the background ignores Ctrl-C, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="Also the tests that are marked `full`.")
    parser.addoption("--walks", type=int, default=1, help="How many seeded walks to take.")
    parser.addoption("--first-walk", type=int, default=1, help="The first walk's seed.")
    parser.addoption("--detached-runs", type=int, default=6, help="Runs under CPU load.")
    parser.addoption(
        "--node", action="store_true", help="The guest is up, to be a Kubernetes node."
    )
    parser.addoption("--emulated", action="store_true", help="A slow machine with no network.")


def pytest_configure(config):
    if config.getoption("--emulated") or config.getoption("--node"):
        SLOWNESS["times"] = 20
        config.option.full = True


def pytest_collection_modifyitems(config, items):
    """A test that is marked `full` or `node` runs only with the option of the same name."""
    unwanted = [name for name in ("full", "node") if not config.getoption(name)]
    left_out = [item for item in items if any(map(item.get_closest_marker, unwanted))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test sees the real home, or any key of this machine."""
    for name in os.environ.keys() - {
        "CI",
        "COVERAGE_PROCESS_CONFIG",
        "PYTEST_CURRENT_TEST",
        "TMPDIR",
    }:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", PATH)


@pytest.fixture
def closing():
    """`closing(thing)` returns the thing, and closes it after the test."""
    with ExitStack() as stack:

        def register(thing):
            stack.callback(thing.close)
            return thing

        yield register


@pytest.fixture
def in_process(monkeypatch):
    """Lets a test call Sandgate's functions as that world's user."""

    def become(world):
        for name, value in world.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(world.repo)

    return become


@pytest.fixture
def web(closing):
    return lambda *args, **options: closing(Web(*args, **options))


@pytest.fixture
def tls(world, tmp_path):
    """A certificate for servers on loopback, which this world's supervisor trusts."""
    pair = certificate(tmp_path)
    world.env["SSL_CERT_FILE"] = str(pair[0])
    return pair


@pytest.fixture
def make_world(closing):
    return lambda *args, **options: closing(LocalWorld.make(*args, **options))


@pytest.fixture
def world(make_world):
    """On the local back end, with a real supervisor and relay. `tests/e2e` has one on an engine."""
    return make_world()


@pytest.fixture
def pretend(monkeypatch):
    """`pretend("mac")`, "linux" or "wsl" makes Sandgate take this machine for one."""

    def become(name):
        release = "6.6-microsoft-standard-WSL2" if name == "wsl" else "6.1"
        uname = os.uname_result(("", "test", release, "", "x86_64"))
        platform = SimpleNamespace(platform="darwin" if name == "mac" else "linux")
        monkeypatch.setattr(os, "uname", lambda: uname)
        monkeypatch.setattr("sandgate.base.system.sys", platform)

    return become


@pytest.fixture
def model(closing, tmp_path):
    return lambda *args: closing(Model(tmp_path, *args))


@pytest.fixture
def terminal(closing):
    require(shutil.which("tmux"), "tmux")
    return lambda *args, **options: closing(Terminal(*args, **options))
