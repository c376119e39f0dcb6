"""Fixtures for the quick tests, which need no engine, no root and no network."""

import shutil

import pytest
from support.local_world import LocalWorld

assert shutil.which("node"), "the quick tests run the real relay, so they need Node 18 or later"


@pytest.fixture
def make_world(closing):
    return lambda *args, **options: closing(LocalWorld.make(*args, **options))


@pytest.fixture
def world(make_world):
    """Mirrored, with a real supervisor and relay."""
    return make_world()


@pytest.fixture
def both(world):
    """Lets a scenario of the end-to-end tests run here, in the one form that can."""
    return world
