"""What a program set in the terminal is undone, and nothing else is touched."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.sandbox.protocol.terminal_modes import Modes

UNDONE_BY = {
    b"\x1b[?1049h": b"\x1b[?1049l",
    b"\x1b[?25l": b"\x1b[?25h",
    b"\x1b[?2026h": b"\x1b[?2026l",
    b"\x1b[4h": b"\x1b[4l",
    b"\x1b[>1u": b"\x1b[<u",
    b"\x1b[>4;2m": b"\x1b[>4m",
    b"\x1b[1;31m": b"\x1b[0m",
    b"\x1b[5 q": b"\x1b[0 q",
    b"\x1b[2;9r": b"\x1b7\x1b[r\x1b8",
    b"\x1b=": b"\x1b>",
    b"\x1b(0": b"\x1b(B",
    b"\x0e": b"\x0f",
    b"\x1b]11;#102030\x1b\\": b"\x1b]111\x07",
    b"\x1b]8;;http://a.test\x07": b"\x1b]8;;\x07",
}


def after(*outputs):
    modes = Modes()
    for output in outputs:
        modes.see(output)
    return modes


@given(st.lists(st.sampled_from(list(UNDONE_BY)), unique=True), st.integers(1, 9))
def test_modes_are_undone_in_reverse_however_the_output_is_split(sequences, size):
    output = b"text".join(sequences)
    modes = after(*(output[at : at + size] for at in range(0, len(output), size)))
    assert modes.undo() == b"".join(UNDONE_BY[sequence] for sequence in reversed(sequences))
    assert modes.redo() == b"".join(sequences)
    assert after(output, modes.undo()).undo() == b""


@pytest.mark.parametrize("output", [b"plain", b"\x1b]11;?\x07\x1b[?u\x1b[6n", b"\x1b[?1h\x1bc"])
def test_text_questions_and_a_full_reset_leave_nothing_to_undo(output):
    assert after(output).undo() == b""


@given(
    st.lists(
        st.sampled_from(
            [b"\x1b", b"[", b"]", b"\x1b[", *(bytes([c]) for c in b"?<>=;019 hlmruq\x07")]
        )
    )
)
def test_any_output_can_be_undone(pieces):
    modes = after(*pieces)
    modes.see(modes.undo())
    assert modes.undo() == b""
