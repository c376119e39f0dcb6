"""What a terminal that attaches is shown."""

import pytest

from sandgate.sandbox.supervisor.clients.screen import MAX_BYTES, Replay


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
