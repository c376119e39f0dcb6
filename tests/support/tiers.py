"""Which cases of a test CI runs."""

import pytest


def in_ci(cases, *chosen):
    """Parameters for a test. CI runs the chosen cases, and the others are marked `full`."""
    assert all(case in cases for case in chosen), "a chosen case is not among the cases"
    return [case if case in chosen else in_full(case) for case in cases]


def in_full(case):
    """One case of a test, marked `full`."""
    values = case if isinstance(case, tuple) else (case,)
    return pytest.param(*values, marks=pytest.mark.full)
