"""The rule that reconciles two sides' branches."""

from hypothesis import given
from hypothesis import strategies as st

from sandgate.git.refs import Refs, reconcile

# Commit n's parent is n // 2.
IDS = {f"{n:040x}": n for n in range(1, 12)}


NAMES = [f"refs/heads/{name}" for name in ("a", "b", "c")]


tips = st.sampled_from(sorted(IDS))


sides = st.builds(
    Refs, st.sampled_from(NAMES) | tips, st.dictionaries(st.sampled_from(NAMES), tips)
)


def contains(tip, ancestor):
    return IDS[ancestor] in {IDS[tip] >> steps for steps in range(5)}


@given(sides, sides, sides)
def test_the_sync_rule_drops_no_tip(agreed, host, agent):
    plan = reconcile(agreed, host, agent, contains)
    kept = [*plan.target.tips.values(), *plan.overruled.values(), *plan.replaced]
    for tip in (*host.tips.values(), *agent.tips.values()):
        assert any(contains(holder, tip) for holder in kept)


@given(sides, sides)
def test_when_one_side_moves_the_other_follows(agreed, moved):
    plan = reconcile(agreed, agreed, moved, contains)
    assert (plan.target, plan.overruled) == (moved, {})
    plan = reconcile(agreed, moved, agreed, contains)
    assert (plan.target, plan.overruled) == (moved, {})
