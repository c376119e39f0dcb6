"""Task databases and a shared server, on a real Postgres."""

import asyncio
import json
import time

import psutil
import pytest
from mcp import Client, StdioServerParameters
from support import conda
from support.machine import BIN
from support.postgres import Postgres
from support.servers import certificate, free_port
from support.world import eventually

ADMIN = {"admin_url": {"from_env": "ADMIN"}}


@pytest.fixture
def postgres(world, closing):
    server = closing(Postgres())
    server.sql("create database dev")
    server.sql(
        "create table people (id serial primary key, name text)",
        "insert into people (name) values ('Ada')",
        database="dev",
    )
    world.env |= {"ADMIN": server.url(), "DEV": server.url("dev")}
    sources = {"dev": {"from_env": "DEV"}, "full": {"from_env": "DEV", "data": True}}
    world.configure(databases=ADMIN | {"sources": sources})
    world.sg("init")
    return server


def db(world, *argv, **options):
    return world.sg("db", *argv, "--json", **options).json


def test_the_gateway_admits_only_the_workspaces_own(world, postgres):
    world.sg("init", "-w", "other")
    mine, theirs = db(world, "create"), db(world, "create", "-w", "other")
    assert world.agent(f"psql {mine['url']} -Atc 'select current_user'") == mine["name"]
    for user, database in (
        ("postgres", "postgres"),
        ("postgres", mine["name"]),
        (mine["name"], "dev"),
        (mine["name"], theirs["name"]),
        (theirs["name"], theirs["name"]),
    ):
        assert "Sandgate: only" in world.agent(
            f"psql -h 127.0.0.1 -p 7783 -U {user} {database} -c '' 2>&1", code=2
        )
    assert "replication" in world.agent(
        f"psql '{mine['url']}?replication=database' -c '' 2>&1", code=2
    )
    assert postgres.sql("select count(*) from people", database="dev") == [
        1
    ]  # The server itself trusts.
    assert postgres.sql(
        f"select has_database_privilege('{mine['name']}', '{theirs['name']}', 'connect')"
    ) == [False]
    world.sg("db", "rm", theirs["name"], code=1)
    assert [found["name"] for found in db(world, "ls")] == [mine["name"]]
    assert world.agent("grep -rs 'admin[p]w' /proc/*/environ /run /home || :") == ""
    world.run("grep", "-r", "adminpw", world.home.config, code=1)
    world.sg("rm", "-w", "other")
    assert set(postgres.made()) == {mine["name"]}


def test_a_server_with_tls_and_passwords(world, closing):
    server = closing(Postgres(certificate(world.root)))
    world.env["ADMIN"] = server.url() + "?sslmode=require"
    world.configure(databases=ADMIN)
    query = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
    assert world.sh(f"psql $DATABASE_URL -Atc '{query}'", "--db").stdout == "t\n"


def test_exec_db_always_drops(world, postgres):
    world.sh("psql $DATABASE_URL -c 'create table t ()'; exit 4", "--db", code=4)
    assert postgres.made() == []
    child = world.spawn(
        "sandgate", "exec", "--db", "--", "sh", "-c", "echo in; psql -c 'select pg_sleep(60)'"
    )
    assert child.stdout.readline() == "in\n" and postgres.made()
    child.kill()
    eventually(lambda: not postgres.made())


def test_clone(world, postgres):
    name = db(world, "clone", "dev")["name"]
    assert db(world, "sql", name, "select count(*) from people")["rows"] == [[0]]
    assert [column["name"] for column in db(world, "schema", name)["tables"][0]["columns"]] == [
        "id",
        "name",
    ]
    assert "only the schema" in world.sg("db", "clone", "dev", "--data", code=1).stderr
    name = db(world, "clone", "full", "--data")["name"]
    assert db(world, "sql", name, "delete from people returning name")["rows"] == [["Ada"]]
    assert postgres.sql("select name from people", database="dev") == ["Ada"]
    before = postgres.made()
    postgres.sql("create extension pageinspect", database="dev")
    assert "databases.extensions" in world.sg("db", "clone", "dev", code=1).stderr
    assert postgres.made() == before
    world.configure(databases=world.settings["databases"] | {"extensions": ["pageinspect"]})
    db(world, "clone", "dev")


def test_clone_with_a_client_that_is_newer_than_the_server(world, postgres):
    newer = {"PATH": f"{conda.install('postgresql=18')}/bin:{world.env['PATH']}"}
    name = db(world, "clone", "full", "--data", env=newer)["name"]
    assert db(world, "sql", name, "select name from people")["rows"] == [["Ada"]]


def test_the_client_inside_suits_the_newest_server(world, closing):
    server = closing(Postgres(programs=conda.install("postgresql=18") / "bin"))
    server.sql("create table people (name text)")
    world.configure(network={"forward": [server.port]})
    seen = world.sh(f"psql {server.url()} -c '\\l'; pg_dump {server.url()}").stdout
    assert "template0" in seen and "database version 18" in seen and "public.people" in seen


def test_bad_input_leaves_nothing(world, postgres):
    postgres.sql(
        "create role weak login createrole", "create role enough login createrole createdb"
    )
    old = "#!/bin/sh\necho 'pg_dump: detail: server version: 17.2; pg_dump version: 15.1' >&2; exit 1\n"
    world.write({"bin/pg_dump": old}, world.root)
    (world.root / "bin/pg_dump").chmod(0o755)
    for argv, env, message in (
        (
            ["create"],
            {"ADMIN": f"postgresql://u:adminpw@127.0.0.1:{free_port()}/x"},
            "cannot connect",
        ),
        (["create"], {"ADMIN": "mysql://u:adminpw@x"}, "not a Postgres URL"),
        (["create"], {"ADMIN": postgres.url(user="weak")}, "CREATEDB"),
        (["create", "--ttl", "3d"], {}, "max_ttl"),
        (["clone", "dev"], {"PATH": f"{world.root}/bin:{world.env['PATH']}"}, "older than"),
    ):
        done = world.sg("db", *argv, env=env, code=None)
        assert done.returncode and message in done.stderr and "adminpw" not in done.text
        assert postgres.made() == db(world, "ls") == []
    world.env["ADMIN"] = postgres.url(user="enough")
    world.configure(databases=ADMIN | {"quota": 1})
    odd = "x\"; DROP DATABASE dev; --' é\x1b"
    made = db(world, "create", "--task", odd, "--label", f"k={odd}")
    assert (made["task"], made["labels"]) == (odd, {"k": odd})
    assert "quota" in world.sg("db", "create", code=1).stderr
    db(world, "sql", made["name"], f"alter database {made['name']} is_template true")
    db(world, "rm", made["name"])
    assert postgres.made() == []


def test_expiry_needs_nobody_and_spares_look_alikes(world, postgres):
    postgres.sql("create database sg_project_00000000_task_00000000")
    replaced = db(world, "create", "--ttl", "3s")["name"]
    postgres.sql(
        f"drop database {replaced}",
        f"drop role {replaced}",
        f"create role {replaced}",
        f"create database {replaced} owner {replaced}",
    )
    spared = sorted(postgres.made())
    db(world, "create", "--ttl", "1s")
    time.sleep(3)
    assert db(world, "ls") == [] and sorted(postgres.made()) == spared
    world.sg("up")
    url = db(world, "create", "--ttl", "3s")["url"]
    world.agent(f"psql {url} -c 'select 1'")
    eventually(lambda: sorted(postgres.made()) == spared)
    assert "Sandgate: only" in world.agent(f"psql {url} -c '' 2>&1", code=2)


def call_inside(world, tool, **arguments):
    body = json.dumps(
        {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": tool, "arguments": arguments},
        }
    )
    argv = [
        "curl",
        "-s",
        "-HContent-Type: application/json",
        "-HAccept: application/json, text/event-stream",
        "-d",
        body,
    ]
    return world.sg("exec", "--", *argv, "http://127.0.0.1:7782/mcp").json["result"]


def test_huge_and_endless_queries_return_with_flat_memory(world, postgres):
    world.configure(databases=ADMIN | {"sql_timeout": "2m"})
    world.sg("up")
    name = call_inside(world, "create_database")["structuredContent"]["name"]
    supervisor = psutil.Process(world.supervisor())
    before = supervisor.memory_info().rss
    many = call_inside(world, "run_sql", name=name, sql="select generate_series(1, 10000000)")[
        "structuredContent"
    ]
    assert len(many["rows"]) == 100 and "first 100 rows" in many["truncated"]
    wide = call_inside(world, "run_sql", name=name, sql="select repeat('x', 200000000)")[
        "structuredContent"
    ]
    assert wide["rows"] == [] and "too large" in wide["truncated"]
    world.configure(databases=ADMIN | {"sql_timeout": "4s"})
    world.sh("true")  # A command that joins waits for the change.
    endless = call_inside(
        world, "run_sql", name=name, sql="set statement_timeout = 0; select pg_sleep(9999)"
    )
    assert endless["isError"] and "cancelled after 4 seconds" in str(endless)
    with open(f"/proc/{supervisor.pid}/status") as status:
        peak = next(int(row.split()[1]) * 1024 for row in status if row.startswith("VmHWM"))
    assert peak - before < 40e6
    eventually(
        lambda: (
            postgres.sql(f"select count(*) from pg_stat_activity where usename = '{name}'") == [0]
        )
    )
    world.sg("db", "sql", name, "select 1", "--max-rows", "1001", code=2)


def test_the_official_client_exercises_every_tool(world, postgres):
    async def exercise():
        server = StdioServerParameters(
            command=str(BIN / "sandgate"), args=["db", "mcp"], env=world.env, cwd=world.repo
        )
        async with Client(server) as client:
            used = set()

            async def call(tool, **arguments):
                used.add(tool)
                return (await client.call_tool(tool, arguments)).structured_content

            brief = (await call("create_database", ttl="1s"))["name"]
            name = (await call("clone_database", source="dev", labels={"a": "b"}))["name"]
            assert (await call("run_sql", name=name, sql="select 1, true, null"))["rows"] == [
                [1, True, None]
            ]
            assert (await call("describe_schema", name=name))["tables"][0][
                "name"
            ] == "public.people"
            await asyncio.sleep(1)
            assert [found["name"] for found in (await call("list_databases"))["databases"]] == [
                name
            ]
            assert await call("cleanup_expired") == {"deleted": [brief]}
            assert (await client.call_tool("delete_database", {"name": "dev"})).is_error
            assert await call("delete_database", name=name) == {"deleted": [name]}
            assert used == {tool.name for tool in (await client.list_tools()).tools}

    asyncio.run(exercise())
    assert postgres.made() == []


def test_a_real_agent_calls_a_tool(world, postgres, model):
    model("true", "--tool", "create_database", "--arguments", '{"task": "by claude"}').serve(
        world, "anthropic"
    )
    world.configure(env={"ENABLE_TOOL_SEARCH": "false"})  # The script cannot search for a tool.
    world.run("agent-start", "claude", "-p", "go")
    assert [found["task"] for found in db(world, "ls")] == ["by claude"]


def test_three_workspaces_share_one_server(world, closing):
    server = closing(Postgres())
    url = f"postgresql://postgres@localhost:{server.port}"
    world.configure(network={"forward": [server.port]}, env={"TEST_DB": url + "/app_${AGENT_NAME}"})
    script = (
        f'psql {url} -qc "create database app_$AGENT_NAME";'
        " psql $TEST_DB -qAtc 'create table t (n int); insert into t values (1); select count(*) from t, pg_sleep(1)'"
    )
    names = ("a-1", "a_1", "9")
    runs = [
        world.spawn("sandgate", "exec", "-w", name, "--", "sh", "-ec", script) for name in names
    ]
    assert [run.communicate()[0] for run in runs] == ["1\n"] * 3
    expected = {f"app_{world.status('-w', name)['agent_name']}" for name in names}
    assert set(server.sql("select datname from pg_database where datname ~ '^app_'")) == expected


def test_the_gateway_counts_towards_the_egress_limit(world, postgres):
    world.configure(limits={"egress": "100k"})
    url = db(world, "create")["url"]
    assert world.agent(f"psql {url} -Atc 'select 1'") == "1"
    large = f"printf \"select length('%0200000d')\" 0 | psql {url} -At"
    assert "200000" not in world.agent(large, code=None)
    assert "egress limit" in world.sg("net", "log", "--denied").stdout
