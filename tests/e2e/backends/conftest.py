"""A cluster, and for the tests that are marked `node`, a node of it."""

from contextlib import closing as closed

import pytest
from support import slim_image
from support.cluster import Cluster, Namespace
from support.node import Enforcer, Node


@pytest.fixture(scope="module")
def cluster():
    with closed(Cluster()) as started:
        yield started


@pytest.fixture(scope="module")
def node(cluster):
    with closed(Node(cluster)) as started:
        yield started


@pytest.fixture
def on_cluster(engine, make_world, cluster, closing):
    """A user with only Sandgate's Role, in a namespace of that Pod Security level."""

    def make(level="privileged", **settings):
        namespace = closing(Namespace(cluster, level))
        world = make_world()
        world.namespace = namespace
        world.env |= cluster.env
        world.configure(engine=namespace.settings(**settings))
        slim_image.use(world)
        return world

    return make


@pytest.fixture
def on_node(on_cluster, node, closing):
    def make(level="privileged", *, is_enforced=True, **settings):
        world = on_cluster(level, **settings)
        world.configure(limits={"memory": "768m"})
        node.offer_volumes(world.namespace)
        if level != "privileged" and is_enforced:
            closing(Enforcer(node, world.namespace))
        return world

    return make
