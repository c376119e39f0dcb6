"""Programs and locks keep their word."""

import fcntl
import os
import signal
from pathlib import Path

import pytest

from sandgate.base import locks, process
from sandgate.base.errors import SandgateError


def run(script, **options):
    return process.run(["sh", "-c", script], env=os.environ, cwd=Path("/"), **options)


def test_a_program_ends_although_its_daemon_keeps_its_output_open():
    result = run("sleep 600 & echo $!; exit 3", timeout=20)
    os.kill(int(result.out), signal.SIGKILL)
    assert result.code == 3


@pytest.mark.timeout(20)
@pytest.mark.parametrize("script", ["exec sleep 600", "exec sleep 600 >&- 2>&-", "sleep 25 & wait"])
def test_the_deadline_holds(script):
    with pytest.raises(SandgateError, match="did not finish"):
        run(script, timeout=0.2)


def test_one_look_at_a_lock_does_not_mislead_another(tmp_path, monkeypatch):
    file, flock, seen = tmp_path / "lock", fcntl.flock, []
    with locks.hold_while_alive(file):
        assert locks.is_held(file)

    def look_meanwhile(*arguments):
        flock(*arguments)
        monkeypatch.setattr(fcntl, "flock", flock)
        seen.append(locks.is_held(file))

    monkeypatch.setattr(fcntl, "flock", look_meanwhile)
    assert (locks.is_held(file), seen) == (False, [False])
