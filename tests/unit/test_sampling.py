"""The sample of end-to-end tests that CI runs leaves no value untried."""

import itertools

from hypothesis import given
from hypothesis import strategies as st
from support.sampling import covering


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_every_value_of_every_parameter_is_kept(sizes):
    cases = [dict(enumerate(values)) for values in itertools.product(*map(range, sizes))]
    kept = [cases[index] for index in covering(cases)]
    for parameter, size in enumerate(sizes):
        assert {case[parameter] for case in kept} == set(range(size))
    assert len(kept) == max(sizes)
