"""Compose and Testcontainers, as projects use them."""

from pathlib import Path

import pytest
from support.shared import BUILD_ENV
from support.world import eventually

SHOP = Path(__file__).with_name("shop")
ORDER = "curl -fsS --retry 20 --retry-all-errors --retry-delay 1 localhost:8000/order.sh"
PYTHON_TEST = """
import os, subprocess
from testcontainers.postgres import PostgresContainer

def sql(server, text):
    url = server.get_connection_url(driver=None)
    return subprocess.check_output(["psql", url, "-Atqc", text], text=True).strip()

with PostgresContainer("sandgate-test/small") as a, PostgresContainer("sandgate-test/small") as b:
    sql(a, "create table t (n int)")
    print(*(sql(each, "select count(*) from pg_tables where tablename = 't'") for each in (a, b)), flush=True)
    os._exit(0)  # Leaves them to the reaper.
"""
NODE_TEST = """
import { execFileSync } from 'node:child_process';
import { PostgreSqlContainer } from '@testcontainers/postgresql';

const sql = (server, text) => execFileSync('psql', [server.getConnectionUri(), '-Atqc', text]).toString().trim();
const servers = await Promise.all([1, 2].map(() => new PostgreSqlContainer('sandgate-test/small').start()));
sql(servers[0], 'create table t (n int)');
console.log(...servers.map((each) => sql(each, "select count(*) from pg_tables where tablename = 't'")));
"""


def orders_twice(world):
    files = (path for path in SHOP.rglob("*") if path.is_file())
    world.commit({str(path.relative_to(SHOP)): path.read_text() for path in files})
    checks = (
        "docker compose exec -T cache redis-cli get visits; docker compose logs db | grep -qa ready"
    )
    done = world.sh(f"docker compose up --wait >&2; {ORDER}; {checks}")
    assert done.stdout.split() == ["1", "1", "1"]
    # Its volume and its image have lasted, and its processes have not.
    done = world.sh(f"docker ps -q; docker compose up --wait --no-build >&2; {ORDER}")
    assert done.stdout.split() == ["2", "1"]


@pytest.mark.guest
def test_a_compose_app_comes_up_and_keeps_its_data_until_recreate(docked):
    orders_twice(docked)
    docked.sg("recreate")
    assert docked.sh("docker volume ls -q; docker ps -aq").stdout == ""
    docked.sg("rm")
    assert docked.labelled("volumes") == []


@pytest.mark.full
@pytest.mark.parametrize("kind", ["podman", "rootless"])
def test_the_same_on_another_engine(docked, private_engine, make_world, enable, kind):
    world = enable(make_world(private_engine(kind)))
    docked.sg("init")
    for tag in (docked.sg("inspect", "--json").json["containers"]["image"], "sandgate-test/small"):
        world.run("sh", "-c", f"docker -H {docked.env['DOCKER_HOST']} save {tag} | docker load")
    orders_twice(world)


@pytest.mark.parametrize(
    ("files", "script"),
    [
        (  # Python's client waits only a minute, and the first call waits for the images' copy.
            {"test.py": PYTHON_TEST},
            "docker info >&2; uv run -q --no-project --with testcontainers test.py",
        ),
        ({"test.mjs": NODE_TEST}, "npm install @testcontainers/postgresql >&2; node test.mjs"),
    ],
    ids=["python", "node"],
)
@pytest.mark.full
def test_testcontainers_runs_two_databases_and_its_reaper_clears_up(world, enable, files, script):
    enable(world, "reaper").commit(files)
    world.env |= BUILD_ENV
    reaper = {"RYUK_CONTAINER_IMAGE": "sandgate-test/reaper"}
    world.configure(network={"presets": ["packages"]}, env=reaper)
    assert world.agent(script) == "1 0"
    eventually(lambda: world.agent("docker ps -q") == "", pause=0.3)


@pytest.mark.full
def test_a_build_installs_packages_with_no_proxy_variables(world, enable):
    enable(world, "reaper")
    world.env |= BUILD_ENV
    world.commit(
        {
            "Dockerfile": "FROM sandgate-test/reaper\nRUN npm install --fetch-retries 0 -g is-number\n"
        }
    )
    world.sh("docker build .", code=1)
    world.configure(network={"presets": ["packages"]})
    world.sh("docker build . && DOCKER_BUILDKIT=0 docker build .")


FETCH = "class F { public static void main(String[] a) throws Exception { System.out.write(new java.net.URI(a[0]).toURL().openStream().readAllBytes()); System.out.flush(); } }"


@pytest.mark.full
def test_java_and_apt_in_a_build_trust_the_gateway_and_the_images_own_authority_stays(
    world, enable, web, tls
):
    site = web("127.0.0.1", tls=tls)
    enable(world, "reaper")
    world.env |= BUILD_ENV
    world.configure(image={"tools": ["java"]}, network={"read_only": [site.rule]})
    proxy = "http://host.docker.internal:7780"
    steps = [
        "FROM sandgate-test/reaper",
        "COPY . /",
        "ENV NODE_EXTRA_CA_CERTS=/own.crt",
        'RUN grep -qF "$(sed -n 2p /own.crt)" $NODE_EXTRA_CA_CERTS',
        f"RUN /java/jdk/bin/java -Dhttps.proxyHost=host.docker.internal -Dhttps.proxyPort=7780 -Dhttp.nonProxyHosts= /F.java {site.url}/java",
        f"RUN /usr/lib/apt/apt-helper -o Acquire::https::Proxy={proxy} download-file {site.url}/apt /tmp/a",
    ]
    world.commit(
        {"b/Dockerfile": "\n".join(steps), "b/F.java": FETCH, "b/own.crt": tls[0].read_text()}
    )
    world.sh("cp -r b /tmp/; cp -a /opt/tools/java /tmp/b/; docker build --progress plain /tmp/b")
    assert [path for _, path, _ in site.seen] == ["/java", "/apt"]
