"""Scenarios of the end-to-end tests, run again on the local back end."""

from e2e.operations import test_round_trip as round_trip

test_push = round_trip.test_push_keeps_ids_and_a_repeat_does_nothing
test_consent = round_trip.test_push_needs_consent_and_a_dry_run_changes_nothing
