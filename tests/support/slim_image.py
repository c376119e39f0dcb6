"""Sandgate's base image without its bulk, for a registry and an emulated node."""

import subprocess
import tempfile

from sandgate.base import storage
from sandgate.base.paths import Home
from support.engine import image_tags
from support.machine import PATH, ROOT
from support.shared import BUILD_ENV, SHARED, once

SLIM = """
docker image inspect $slim >/dev/null 2>&1 && exit
with_redis=$(sed "s/^FROM .*/FROM $whole/" redis/Dockerfile >$folder/Dockerfile
  docker build -q --network=host -f $folder/Dockerfile redis)
container=$(docker create $with_redis)
mkdir $folder/root
docker export $container | tar -x -C $folder/root --anchored --exclude-from bulk.txt --exclude-from bulk-of-pods.txt
docker rm --volumes $container
mapfile -t variables < <(docker inspect --format '{{range .Config.Env}}--change=ENV {{println .}}{{end}}' $whole | grep .)
tar -c -C $folder/root . | docker import "${variables[@]}" - $slim
"""
REDIS = """
grep -v '^RUN\\|^COPY' redis/Dockerfile | sed "s/^FROM .*/FROM $slim/" | docker build -q -t $redis -
docker push -q $redis
"""


def _run(world, script, **variables):
    env = {
        "PATH": PATH,
        "DOCKER_HOST": world.env["DOCKER_HOST"],
        "DOCKER_BUILDKIT": "0",
        **BUILD_ENV,
    }
    with once("slim"), tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        env |= {"folder": folder, **variables}
        subprocess.run(["bash", "-ec", script], cwd=ROOT / "tests/standins", env=env, check=True)


def use(world):
    """A later generation has another base tag, which the slim image then takes."""
    world.home.make(world.home.state)
    storage.write(world.home.image_generation, {"generation": 1})
    whole, slim = (image_tags(home, (0, 0))[0] for home in (Home.under(SHARED), world.home))
    _run(world, SLIM, whole=whole, slim=slim)


def push_redis(world, cluster):
    name = f"127.0.0.1:{cluster.registry_port}/redis"
    _run(world, REDIS, slim=image_tags(world.home, (0, 0))[0], redis=name)
    return name
