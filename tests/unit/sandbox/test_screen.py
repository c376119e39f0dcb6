"""What a terminal that attaches is shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.sandbox.supervisor.clients.screen import MAX_BYTES, Replay
from sandgate.sandbox.supervisor.clients.screen_text import render


def replayed(*pieces):
    replay = Replay()
    for piece in pieces:
        replay.add(piece)
    return replay.output()


def test_text_colours_titles_and_links_come_back():
    written = b"\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\x1b]8;;http://a\x07link\x1b]8;;\x07"
    assert replayed(written[:5], written[5:]) == written


@pytest.mark.parametrize(
    "once", [b"\x1b[6n", b"\x1b[c", b"\x1b[?u", b"\x1b]11;?\x07", b"\x1b]52;c;aGk=\x07", b"\x07"]
)
def test_questions_bells_and_the_clipboard_are_not_repeated(once):
    assert replayed(b"a" + once[:2], once[2:] + b"b") == b"ab"


def test_old_output_is_dropped_but_its_modes_are_kept():
    output = replayed(b"\x1b[?2004hfirst", *[b"x" * MAX_BYTES] * 4, b"last")
    assert output.startswith(b"\x1b[?2004h") and output.endswith(b"last")
    assert b"first" not in output and len(output) < 2.1 * MAX_BYTES


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (b"\x1b[31mred\x1b[0m\x1b]0;title\x07\x1b[>1u", "red"),
        (b"10%\r99%\r\nold\x1b[2K\rnew", "99%\nnew"),
        (b"1\r\n2\r\n3\r\n4\r\n5", "1\n2\n3\n4\n5"),
        (b"1\r\n2\x1b[1S\x1b[2;1H3", "1\n2\n3"),
        (b"shell\x1b[?1049heditor", "editor"),
    ],
)
def test_the_text_is_what_a_terminal_would_show_with_what_has_scrolled_off(output, text):
    assert render(output, 3, 20) == text


@given(st.lists(st.sampled_from([*"\x1b[];?019AHJKLMPSXrhl@ \r\n\x07界", "\x1b[", "\x1b[99"])))
def test_no_output_breaks_the_text_or_puts_an_escape_in_it(parts):
    assert "\x1b" not in render("".join(parts).encode(), 3, 5)
