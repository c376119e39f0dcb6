"""The decisions that `verify`'s probe makes by itself."""

import json
import subprocess
import sys

import pytest
from support.machine import ROOT

OWN = "nameserver 127.0.0.1\n"


@pytest.mark.parametrize(
    ("routes", "by_policy", "resolver_settings", "expected"),
    [
        (0, False, "", True),
        (2, True, OWN, True),
        (2, True, f"# nameserver 192.0.2.1\nsearch example\n{OWN}", True),
        (2, True, f"{OWN}nameserver 192.0.2.1\n", False),
        (2, True, "nameserver 192.0.2.1\n", False),
        (2, False, OWN, False),
    ],
)
def test_a_name_is_looked_up_only_if_the_question_cannot_leave(
    routes, by_policy, resolver_settings, expected
):
    arguments = json.dumps([routes, by_policy, resolver_settings])
    argv = [
        sys.executable,
        "-I",
        ROOT / "container/commands/probe.py",
        "question_stays_inside",
        arguments,
    ]
    assert json.loads(subprocess.check_output(argv)) is expected
