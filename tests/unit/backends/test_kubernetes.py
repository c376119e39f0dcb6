"""The pure parts of the Kubernetes back end."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.backends.kubernetes import instance, manifests, names, pod_status, policies

CLOSED = {policies.LABEL: policies.CLOSED, "sandgate": "abc"}


@given(st.text(max_size=120), st.text(max_size=120))
def test_any_name_fits_and_stays_apart(one, other):
    assert re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", names.valid_name(one))
    assert (names.valid_name(one) == names.valid_name(other)) == (one == other)


def term(operator, *values):
    return {"matchExpressions": [{"key": policies.LABEL, "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("selector", "opens"),
    [
        ({}, True),
        ({"matchLabels": {"sandgate": "abc"}}, True),
        ({"matchLabels": {"app": "web"}}, False),
        (term("NotIn", "listener"), True),
        (term("NotIn", "closed"), False),
        (term("Exists"), True),
        (term("DoesNotExist"), False),
    ],
)
def test_any_policy_that_selects_the_pod_and_allows_something_opens_it(selector, opens):
    for direction in ("Ingress", "Egress"):
        spec = {"podSelector": selector, "policyTypes": [direction], direction.lower(): [{}]}
        other = {"metadata": {"name": "other"}, "spec": spec}
        assert bool(policies.why_not_closed([*policies.OWN, other], CLOSED)) == opens


def test_a_pod_that_no_policy_selects_is_open():
    assert not policies.why_not_closed(policies.OWN, CLOSED)
    assert policies.why_not_closed(policies.OWN[1:], CLOSED)
    assert policies.why_not_closed(policies.OWN, {"sandgate": "abc"})


def test_what_admission_adds_is_noticed():
    asked = {"spec": {"containers": [{"name": "sandbox"}]}}
    added = {"hostPID": True, "initContainers": [{"name": "mesh"}], "volumes": [{"name": "token"}]}
    assert manifests.additions(asked, asked) == []
    assert manifests.additions(asked, {"spec": asked["spec"] | added}) == [
        "hostPID",
        "the container mesh",
        "the volume token",
    ]


@pytest.mark.parametrize(
    ("text", "value"), [("1500m", 1.5), ("2", 2), ("4Gi", 2**32), ("1e9", 1e9), ("5k", 5000)]
)
def test_quantities(text, value):
    assert pod_status.quantity(text) == value


@pytest.mark.parametrize("value", ["plain", "it's $HOME \\n", "two\nlines\n"])
def test_a_services_variable_arrives_whole_and_leaves_stdin_alone(value):
    argv = [*instance._WITH_VARIABLES, "sh", "-c", 'printf %s "$VALUE"; cat']
    line = instance._variables_line({"VALUE": value})
    assert subprocess.check_output(argv, input=line + b"rest").decode() == f"{value}rest"
