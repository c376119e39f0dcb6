"""The installed programs, in a real terminal and with a real engine."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from support.install import pip
from support.machine import BIN, ROOT


def test_records_carry_a_format_and_a_newer_one_is_refused(world):
    world.sh("curl -s a.invalid")
    world.sg("allow", "a.test")
    world.sg("stop")
    files = [*world.workspace().paths.host.glob("*.json"), world.workspace().paths.network_log]
    assert len(files) > 4 and all(json.loads(file.read_text())["format"] == 1 for file in files)
    record = world.workspace().paths.sync_state
    record.write_text('{"format": 2}')
    assert "upgrade Sandgate" in world.sg("status", code=1).stderr


@pytest.mark.full
def test_installing_from_a_git_url(world):
    source, venv = world.root / "source", world.root / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    world.run("sh", "-ec", "git init -q; git add .; git commit -qm all", cwd=source)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip(venv, "install", "--no-compile", f"git+file://{source}")
    shutil.rmtree(source)
    world.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    world.sh("git commit -qm installed --allow-empty")
    world.push()
    assert world.subjects()[0] == "installed"


def test_verbose_shows_git_and_engine_calls_and_no_secret(world, image, web):
    secrets = {"KEY": "made-up-key-value", "HTTPS_PROXY": "http://me:proxy-password@127.0.0.1:9"}
    world.env |= secrets
    world.configure(
        secrets={"openai": {"from_env": "KEY", "upstream": web().url}},
        env={"PASSWORD": "in-the-settings"},
        services={"db": {"image": image("redis")}},
    )
    done = world.sh("curl -s $OPENAI_BASE_URL >&2; echo $REDIS_URL # typed-secret", "--verbose")
    for call in ("git rev-parse", "engine GET /info", "supervisor: engine POST /containers/create"):
        assert call in done.stderr
    world.sg("stop")
    paths = world.workspace().paths
    written = done.stderr + paths.supervisor_log.read_text() + paths.events.read_text()
    service_password = re.search(r":(\w+)@", done.stdout)[1]
    hidden = ("made-up-key", "proxy-password", "in-the-settings", "typed-secret", service_password)
    assert "SandboxEnded" in written and [word for word in hidden if word in written] == []


def test_ls_takes_no_lock_and_runs_no_git_for_a_running_workspace(world):
    def listed(**options):
        (found,) = world.sg("ls", "--json", **options).json
        return found["state"], found["ahead"], found["behind"], found["dirty"]

    no_git = {"env": {"PATH": str(BIN)}}
    world.sg("up")
    world.sh("git commit -qm work --allow-empty; touch loose")
    world.commit({"user": "user"})
    assert listed(**no_git) == ("up", 1, 1, ["loose"])
    with world.workspace().lock():
        assert listed(**no_git) == ("up", 1, 1, ["loose"])
    world.push()
    assert listed(**no_git)[:2] == ("up", 0)
    world.sg("stop")
    assert world.sg("ls", "--json", **no_git).json[0]["state"] == "broken"
