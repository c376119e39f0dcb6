"""What a run's summary says of the network."""

from sandgate.sandbox.protocol.runs import Outcome
from sandgate.sandbox.supervisor.clients.runs import HostTally


def test_an_agents_own_call_is_left_out_once_and_the_works_is_not():
    tally, outcome = HostTally(), Outcome()
    tally.expected_refusals = ["news.test:443"]
    tally.add("news.test", 443, "denied")
    tally.add("other.test", 443, "denied")
    tally.copy_to(outcome)
    assert outcome.refused == ["other.test:443"]
    tally.add("news.test", 443, "denied")
    tally.copy_to(outcome)
    assert outcome.refused == ["other.test:443", "news.test:443"]
