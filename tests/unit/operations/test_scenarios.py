"""Scenarios of the end-to-end tests, run again on the local back end."""

from e2e.operations import test_round_trip as round_trip
from e2e.workspace import test_growth as growth
from e2e.workspace import test_ordinary_git as ordinary_git
from e2e.workspace import test_unsaved_work as unsaved

test_push_twice = round_trip.test_push_keeps_ids_and_a_repeat_does_nothing
test_check = round_trip.test_check_runs_on_the_exact_result_in_a_fresh_sandbox
test_reset_spares = unsaved.test_reset_spares_a_nested_repository
test_filters = ordinary_git.test_a_file_that_the_users_filter_would_have_cleaned_is_flagged
test_default_branch = ordinary_git.test_a_hidden_path_on_the_default_branch_stays_out
on_feature = ordinary_git.on_feature
test_git_calls = growth.test_status_makes_as_many_git_calls_after_many_pushes_as_after_two
