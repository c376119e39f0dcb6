"""The sample of end-to-end tests that CI runs leaves no value untried."""

import itertools
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st
from support.sampling import breadth_first, covering


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_every_value_of_every_parameter_is_kept(sizes):
    cases = [dict(enumerate(values)) for values in itertools.product(*map(range, sizes))]
    kept = [cases[index] for index in covering(cases)]
    for parameter, size in enumerate(sizes):
        assert {case[parameter] for case in kept} == set(range(size))
    assert len(kept) == max(sizes)


class Item(NamedTuple):
    path: str
    function: str
    case: int = 0

    def get_closest_marker(self, name):
        return self.path == name


def test_a_run_that_is_cut_short_has_had_a_share_of_every_file():
    cases = [Item("cases", function, case) for function in "ab" for case in range(3)]
    others = [Item(path, f"{path}{n}") for path in ("always", "plain") for n in range(6)]
    ordered = breadth_first(cases + others)
    assert sorted(ordered) == sorted(cases + others)
    assert set(ordered[:10]) == {Item("cases", "a"), Item("cases", "b"), *others[:8]}
