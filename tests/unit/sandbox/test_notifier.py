"""How many notifications get through."""

from hypothesis import given
from hypothesis import strategies as st

from sandgate.sandbox.supervisor.notifier import MAX_PER_MINUTE, MAX_PER_WORKSPACE, RateLimit


@given(st.lists(st.tuples(st.sampled_from("abc"), st.floats(0, 30))))
def test_no_minute_has_more_than_its_limit(attempts):
    limit, now, sent, missed = RateLimit(), 0, [], 0
    for slug, pause in attempts:
        now += pause
        answer = limit.take(slug, now)
        sent += [] if answer is None else [(now, slug)]
        missed += answer or 0
        recent = [whose for when, whose in sent if now - when < 60]
        assert len(recent) <= MAX_PER_MINUTE and recent.count(slug) <= MAX_PER_WORKSPACE
    assert len(sent) + missed + limit.missed == len(attempts)
