"""The texts that go back to an agent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.agents.resuming import arguments_to_repeat
from sandgate.operations.steering import comments
from sandgate.operations.steering.comments import Edit
from sandgate.operations.steering.tell import as_plain_prompt

PART = comments.PART.format(title="Committed", commit="abc123")
HEADER = [PART, "diff --git a/f b/f", "--- a/f", "+++ b/f"]
TRICKY = ["x", "", "-- a/g", "++ b/g", "diff --git a/g b/g", "@@ -9 +9 @@", PART, "commit 1"]


@given(st.lists(st.tuples(st.sampled_from("+- "), st.sampled_from(TRICKY)), min_size=1), st.data())
def test_a_comment_gets_its_lines_number_whatever_the_agent_wrote(rows, data):
    shown = [*HEADER, "@@ -5,9 +7,9 @@", *map("".join, rows)]
    chosen = data.draw(st.integers(0, len(rows) - 1))
    after = len(HEADER) + 2 + chosen
    edited = [*shown[:after], "mine", *shown[after:]]
    (found,) = comments.find(shown, edited, [Edit(range(after, after), range(after, after + 1))])
    is_removed = rows[chosen][0] == "-"
    counted = [sign for sign, _ in rows[:chosen] if sign != ("+" if is_removed else "-")]
    assert (found.spot.path, found.spot.commit, found.text) == ("f", "abc123", "mine")
    assert found.spot.line == (5 if is_removed else 7) + len(counted)


def test_words_at_the_end_of_a_line_and_a_changed_line_are_comments_on_that_line():
    shown = [*HEADER, "@@ -0,0 +1,2 @@", "+a = 1", "+b = 2"]
    edited = [*shown[:5], "+a = 1  why?", "+b = 3"]
    found = comments.find(shown, edited, [Edit(range(5, 7), range(5, 7))])
    assert [(each.spot.line, each.text) for each in found] == [(1, "why?"), (2, "+b = 3")]


def test_a_rename_is_not_taken_for_the_file_before_it():
    shown = [PART, "diff --git a/x b/x", "old mode 100644", "new mode 100755"]
    shown += ["diff --git a/y b/z", "similarity index 100%", "rename from y", "rename to z"]
    assert [spot.path for spot in comments.spots_of(shown)[1:]] == [*"xxx", *"zzzz"]


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("\ufeffone\r\ntwo 👩‍💻\n", "one\ntwo 👩‍💻"),
        ("end\x1b[201~\x03", "end\\x1b[201~\\x03"),
        ("!rm -r .", "Message: !rm -r ."),
        ("/api/users fails", "Message: /api/users fails"),
    ],
)
def test_a_prompt_presses_no_key_and_runs_no_command(text, sent):
    assert as_plain_prompt(text) == sent


@pytest.mark.parametrize(
    ("extra", "kept"),
    [
        ("go --model opus", "--model opus"),
        ("--verbose go", "--verbose"),
        ("-m x -i go --add-dir a b", "-m x --add-dir a b"),
        ("--resume 123 --session-id=4 -c a=b", "-c a=b"),
    ],
)
def test_a_resumed_agent_gets_its_options_again_but_not_its_first_prompt(extra, kept):
    assert arguments_to_repeat(extra.split(), "go") == kept.split()
