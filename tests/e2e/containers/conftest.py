import pytest


@pytest.fixture
def enable(image):
    def give_engine(world, *more):
        images = [image(name) for name in ("small", *more)]
        world.configure(containers={"enabled": True, "images": images})
        return world

    return give_engine


@pytest.fixture
def docked(world, enable):
    """A world whose sandbox has an engine, with the small stand-in."""
    return enable(world)
