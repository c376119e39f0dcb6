"""Throwaway services, on stand-ins for the official images."""

import os
import signal

import pytest
from support.shared import BUILD_ENV
from support.world import eventually

MYSQL = (
    "python3 -c \"import os, pymysql, urllib.parse as u; p = u.urlsplit(os.environ['DATABASE_URL']);"
    " c = pymysql.connect(host=p.hostname, port=p.port, user=p.username, password=p.password, db=p.path[1:]).cursor();"
    " c.execute('alter table t add m int default 1'); c.execute('select n + m from t'); print(c.fetchone()[0])\""
)
REDIS = r"""p=${REDIS_URL#*default:}; printf 'AUTH %s\r\nINCR n\r\nQUIT\r\n' ${p%@*} | nc localhost 6379 | tr -d '\r:' | sed -n 2p"""
TABLE = "create table t (n int); insert into t values (41);"
# Each has a seed, and a migration whose test prints 42.
SERVICES = {
    "postgres": (
        TABLE,
        "psql $DATABASE_URL -qc 'alter table t add m int default 1'; psql -Atc 'select n + m from t'",
    ),
    "mariadb": (TABLE, f"pip install -q pymysql >&2; {MYSQL}"),
    "redis": ("SET n 41\n", REDIS),
}


def anonymous_volumes(world):
    """The service's data, and the sandbox's /tmp and /var/tmp."""
    mounts = (mount for found in world.labelled() for mount in found["Mounts"])
    return {
        m["Name"] for m in mounts if m["Type"] == "volume" and not m["Name"].startswith("sandgate")
    }


@pytest.mark.parametrize(
    "kind",
    [
        "postgres",
        pytest.param("mariadb", marks=pytest.mark.full),
        pytest.param("redis", marks=pytest.mark.guest),
    ],
)
def test_a_migration_runs_and_nothing_is_left(world, image, kind):
    seed, migration = SERVICES[kind]
    world.write({"seed": seed})
    world.env |= BUILD_ENV
    world.configure(
        services={"db": {"image": image(kind), "seed": str(world.repo / "seed")}},
        network={"presets": ["packages"]},
    )
    urls = set()
    for ending in ("stop", "kill"):
        world.sg("up")
        assert world.agent(migration) == "42"
        urls.add(world.agent("echo $DB_URL"))
        volumes = anonymous_volumes(world)
        assert len(volumes) == 3 and not any(found["Ports"] for found in world.labelled())
        world.sg("stop") if ending == "stop" else os.kill(world.supervisor(), signal.SIGKILL)
        eventually(
            lambda volumes=volumes: (
                not world.labelled()
                and not any(world.engine.find(f"/volumes/{v}") for v in volumes)
            )
        )
    assert len(urls) == 2


@pytest.mark.guest
def test_any_other_image_with_a_port_and_limits(world, image):
    world.engine.raw("POST", f"/images/{image('redis')}/tag", repo="sandgate-test/other")
    world.configure(services={"cache": {"image": "sandgate-test/other"}})
    assert "needs `port`" in world.sh("true", code=2).stderr
    world.configure(
        services={"cache": {"image": "sandgate-test/other", "port": 6379, "memory": "100m"}}
    )
    assert "PONG" in world.agent(r"printf 'PING\r\nQUIT\r\n' | nc localhost $CACHE_PORT")
    (service,) = (found for found in world.labelled() if found["Names"][0].endswith("-cache"))
    assert (
        world.engine.call("GET", f"/containers/{service['Id']}/json")["HostConfig"]["Memory"]
        == 100 << 20
    )


def test_a_failing_service_shows_its_log_and_leaves_nothing(world, image):
    world.configure(services={"db": {"image": image("postgres"), "env": {"POSTGRES_PASSWORD": ""}}})
    assert "needs a password" in world.sh("true", code=125).stderr
    assert world.labelled() == []
    world.write({"seed.sql": "not sql;"})
    world.configure(
        services={"db": {"image": image("postgres"), "seed": str(world.repo / "seed.sql")}}
    )
    assert "syntax error" in world.sh("true", code=125).stderr
    assert world.labelled() == []


def test_sql_server_is_known_by_name_and_its_program_may_carry_a_capability(world, image):
    platform = f"linux/{world.engine.call('GET', '/version')['Arch']}"
    world.configure(services={"db": {"image": image("mssql"), "platform": platform}})
    password = world.agent("nc localhost 1433 </dev/null")
    assert world.agent("echo $DATABASE_URL") == f"mssql://sa:{password}@127.0.0.1:1433/master"
    (service,) = (found for found in world.labelled() if found["Names"][0].endswith("-db"))
    inspected = world.engine.call("GET", f"/containers/{service['Id']}/json")
    assert inspected["HostConfig"]["Memory"] == 2 << 30


@pytest.mark.parametrize(
    ("kind", "client"),
    [
        ("postgres", "env -i psql -h db -U postgres -Atc 'select 42'"),
        ("redis", r"printf 'INCRBY n 42\r\nQUIT\r\n' | nc db 6379"),
    ],
)
def test_a_service_answers_to_its_name_and_can_go_without_a_password(world, image, kind, client):
    world.configure(services={"db": {"image": image(kind)}})
    assert "42" not in world.sh(client, code=None).stdout
    world.configure(services={"db": {"image": image(kind), "password": False}})
    assert "42" in world.sh(client).stdout


def test_services_start_with_the_first_command_that_needs_them(world, image):
    world.configure(services={"db": {"image": image("redis")}})
    world.sg("init")
    assert "Starting db" not in world.sg("cp", ":README", world.root / "copy").stderr
    waiting = world.spawn("sandgate", "exec", "--no-services", "--", "sh", "-c", "echo up; cat")
    assert waiting.stdout.readline() == "up\n" and len(world.labelled()) == 1
    world.sh("nc -z db 6379")
    assert len(world.labelled()) == 2


def test_the_tables_are_there_at_each_start_and_in_a_check(world, image):
    create, query = "psql -qc 'create table t (n int)'", "psql -Atc 'select count(*) from t'"
    world.configure(services={"db": {"image": image("postgres")}}, setup=create)
    assert "move that step to `on_start`" in world.sh(query).stderr
    world.sh(query)
    world.configure(setup="echo once >>~/log", on_start=create)
    world.task(f"{query}; git commit -qm work --allow-empty")
    assert world.sh(f"{query}; cat ~/log").stdout == "0\nonce\n"
    world.push("--check", query)
