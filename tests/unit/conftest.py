"""Fixtures for the quick tests, which need no engine, no root and no network."""

import os
from types import SimpleNamespace

import pytest
from support.local_world import LocalWorld


@pytest.fixture
def make_world(closing):
    return lambda *args, **options: closing(LocalWorld.make(*args, **options))


@pytest.fixture
def world(make_world):
    """With a real supervisor and relay."""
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
