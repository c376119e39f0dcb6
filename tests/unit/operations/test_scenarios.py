"""Scenarios of the end-to-end tests, run again on the local back end."""

from e2e.operations import test_round_trip as round_trip
from e2e.workspace import test_unsaved_work as unsaved

test_push_twice = round_trip.test_push_keeps_ids_and_a_repeat_does_nothing
test_check = round_trip.test_check_runs_on_the_exact_result_in_a_fresh_sandbox
test_reset_spares = unsaved.test_reset_spares_a_nested_repository
