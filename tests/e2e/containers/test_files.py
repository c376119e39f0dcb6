"""What containers write in the workspace stays the agent's."""

import os
import signal

import pytest
from support.world import eventually

RUN = "docker run --rm -v $PWD:/w -w /w"
WRITE = "sandgate-test/small sh -c 'echo more >>README; umask 77; mkdir $0; echo x >$0/file'"


@pytest.mark.guest
def test_what_any_user_writes_can_be_committed(docked):
    for user in ("0", "999", "$(id -u):$(id -g)"):
        docked.agent(
            f"{RUN} --user {user} {WRITE} $(mktemp -u out-XXXX); git add -A; git commit -qm out"
        )
    docked.push()
    assert [file.read_text() for file in docked.repo.glob("out-*/file")] == ["x\n"] * 3
    assert (docked.repo / "README").read_text() == "one\n" + "more\n" * 3
    assert "100755" not in docked.git("ls-tree", "-r", "HEAD")


@pytest.mark.guest
def test_a_container_can_mount_the_sandboxs_temporary_folders(docked):
    copy = "docker run --rm -v /tmp:/from -v /var/tmp:/to sandgate-test/small cp /from/a /to/b"
    assert docked.agent(f"echo shared >/tmp/a; {copy}; cat /var/tmp/b") == "shared"


def test_the_agent_works_on_while_a_container_owns_the_tree(docked):
    docked.agent(
        f"{RUN} -d --name app sandgate-test/small sleep 600; docker exec app chown -R 33:33 ."
    )
    docked.agent(
        "docker exec -u 33 app touch made; echo edit >>made; git add -A; git commit -qm made"
    )
    assert docked.status()["ahead"] == 1


def test_another_user_runs_the_projects_scripts_and_takes_no_private_folder(docked):
    docked.agent(
        "printf '#!/bin/sh\\nsleep $1' >run.sh; chmod +x run.sh; mkdir -m 700 own; touch own/file"
    )
    docked.agent(f"{RUN} -d --name app --user 999 sandgate-test/small ./run.sh 600")
    docked.agent("docker exec app ./run.sh 0; ls own/file")
    docked.agent("docker exec app ls own 2>&1 | grep 'Permission denied'")


def test_a_limit_that_cannot_be_raised_stops_no_process_of_a_container(docked):
    docked.agent(
        "docker run -d --name app --ulimit memlock=-1 --ulimit nofile=1000000000 sandgate-test/small sleep 600"
    )
    docked.agent("test $(docker exec app sh -c 'ulimit -Hn') = $(ulimit -Hn)")


@pytest.mark.parametrize("user", ["root", "postgres"])
@pytest.mark.full
def test_a_database_keeps_its_folder_in_the_workspace(docked, user):
    start = (
        f"docker run -d --name db --user {user} -e POSTGRES_PASSWORD=x"
        " -v $PWD/ignored:/var/lib/postgresql/data sandgate-test/small;"
        " until docker exec db pg_isready -h 127.0.0.1; do docker exec db true; sleep 0.2; done"
    )
    sql = "docker exec db psql -U postgres -c"
    docked.agent(
        f"{start}; {RUN} sandgate-test/small true; {sql} 'create table t ()'; docker rm -f db"
    )
    docked.agent(
        f"cat ignored/PG_VERSION; {start}; {sql} 'select from t'; docker rm -f db; rm -r ignored"
    )


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_containers_die_with_the_sandbox_and_their_files_block_nothing(docked, ending):
    marker = f"99{os.getpid()}"
    docked.agent(f"{RUN} -d --name app --user 999 sandgate-test/small sleep {marker}")
    docked.agent("docker exec app sh -c 'umask 77; mkdir out; echo x >out/file'")
    docked.run("pgrep", "-fx", f"sleep {marker}")
    docked.sg("stop") if ending == "stop" else os.kill(docked.supervisor(), signal.SIGKILL)
    eventually(lambda: not docked.labelled())
    docked.run("pgrep", "-fx", f"sleep {marker}", code=1)
    assert "out/" in docked.sg("rm", code=1).stderr
    docked.sg("recreate")
    docked.push("--commit-all")
    assert (docked.repo / "out/file").read_text() == "x\n"
    docked.sg("rm")
