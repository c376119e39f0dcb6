"""Which cases of a test CI runs."""

import pytest


def in_ci(cases, *chosen):
    """Parameters for a test. CI runs the chosen cases, and the others are marked `full`."""
    assert all(case in cases for case in chosen), "a chosen case is not among the cases"
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in chosen else pytest.mark.full,
        )
        for case in cases
    ]
