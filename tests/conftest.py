import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings
from support.machine import PATH
from support.servers import Web, certificate
from support.world import PATIENCE

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200
)
settings.load_profile("seeded")

# A runner that was started in the background ignores Ctrl-C, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="Every end-to-end test, not a sample.")
    parser.addoption("--stop-at", type=int, help="A Unix time for the end-to-end tests to end at.")
    parser.addoption("--walks", type=int, default=1, help="How many seeded walks to take.")
    parser.addoption("--first-walk", type=int, default=1, help="The first walk's seed.")
    parser.addoption("--detached-runs", type=int, default=6, help="Runs under CPU load.")
    parser.addoption(
        "--node", action="store_true", help="The guest is up, to be a Kubernetes node."
    )
    parser.addoption("--emulated", action="store_true", help="A slow machine with no network.")


def pytest_configure(config):
    if config.getoption("--emulated") or config.getoption("--node"):
        PATIENCE["times"] = 20
        config.option.full = True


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
