"""What a sandbox may say to the user's terminal."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandgate.sandbox.protocol.terminal_filter import TerminalFilter

READS, WRITES = "\x1b]52;c;?\x07", "\x1b]52;c;aGk=\x07"
ORDINARY = [
    "plain ünïcode 🙂\r\n\t\b\a",
    "\x1b[38;2;1;2;3mcolour\x1b[4:3m\x1b[0m",
    "\x1b[?1049h\x1b[2J\x1b[H\x1b[?2004h\x1b[?1006h\x1b[?2026l\x1b[5 q",
    "\x1b[>1u\x1b[<u\x1b[>4;2m\x1b[?u\x1b[c\x1b[6n\x1b]11;?\x07",
    "\x1b]8;;https://example.com/a\x1b\\link\x1b]8;;\x1b\\\x1b]0;title\x07",
    "\x1b_Ga=T,f=100;aGk=\x1b\\\x1bPq#0~~\x1b\\\x1b]1337;File=inline=1;size=2:aGk=\x07",
]
REFUSED = [
    READS,
    WRITES,
    "\x1b]52;;?\x1b\\",
    "\x1b]052;c;?\x07",
    "\x9d52;c;?\x9c",
    "\x1bPtmux;\x1b\x1b]52;c;?\x07\x1b\\",
    "\x1b]5522;type=read;Lg==\x1b\\",  # kitty's clipboard.
    "\x1b]5113;ac=send;id=a\x1b\\",  # Its transfer of files.
    "\x1b_Ga=q,t=f;L2V0Yy9wYXNzd2Q=\x1b\\",
    "\x1bP@kitty-cmd{}\x1b\\",
    "\x1b]1337;File=name=YQ==:aGk=\x07",
    "\x1b]1337;RequestUpload=format=tgz\x07",
    "\x1b]1337;Copy=:aGk=\x07",
    "\x1b[21t",  # The title, which the program has chosen.
    "\x1bP$q;id\x1b\\",
    "\x1bP+q3b6964\x1b\\",
    "\x1b]50;?\x07",
    "\x1b[?5522h",
    "\x1b[5i",
    "\x05",
]


def shown(*pieces, **options):
    screen = TerminalFilter(**options)
    return b"".join(screen.feed(p if isinstance(p, bytes) else p.encode()) for p in pieces).decode()


@pytest.mark.parametrize("text", ORDINARY)
def test_colours_modes_links_and_images_pass_however_they_are_split(text):
    assert shown(text) == shown(*(bytes([byte]) for byte in text.encode())) == text


@pytest.mark.parametrize("text", REFUSED)
def test_nothing_reads_from_this_machine_or_types_back(text):
    assert shown(f"a{text}b") == shown("a", *text, "b") == "ab"


def test_the_clipboard_can_be_opened_for_writing_alone():
    assert shown(READS + WRITES, may_set_clipboard=True) == WRITES


def test_a_log_cannot_redraw_or_leave_a_sequence_open():
    assert shown("\x1b[31ma\x1b[2J\x1b[3A\x1bcb\x1b]0;open", is_log=True) == "\x1b[31mab"


PARTS = ["\x1b", "]", "[", "P", "tmux;", "52", ";c;", "?", "\x07", "\\", "\x18", "\x9d", "0;", "m"]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*PARTS, *REFUSED, *ORDINARY]), max_size=12))
def test_dropping_one_sequence_never_pieces_another_together(parts):
    passed = shown(*parts)
    assert passed == shown("".join(parts)) == shown(passed)
    assert not re.search("(\x1b\\]|\x9d)0*52", passed)


def on_terminal(world, *argv):
    ours, theirs = pty.openpty()
    command = ["sandgate", *argv]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, cwd=world.repo, env=world.env, **streams):
        os.close(theirs)
        seen = b""
        with suppress(OSError):
            while data := os.read(ours, 4096):
                seen += data
    os.close(ours)
    return seen.decode()


SAY = r"printf '\033[31mred\033]52;c;?\a\033]52;c;aGk=\a'"


@pytest.mark.parametrize(
    "argv", [("exec", "--", "sh", "-c", SAY), ("start", "shell", "-p", SAY), ("logs",)]
)
def test_no_command_hands_the_clipboard_over(world, argv):
    world.task(SAY, "--detach")
    world.sg("wait")
    seen = on_terminal(world, *argv)
    assert "red" in seen and "\x1b]52" not in seen


def test_the_setting_lets_a_command_write_and_data_reaches_a_pipe_unchanged(world):
    assert world.sh(SAY).stdout == f"\x1b[31mred{READS}{WRITES}"
    world.configure(clipboard="write")
    assert f"\x1b[31mred{WRITES}" in on_terminal(world, "exec", "--", "sh", "-c", SAY)


def test_a_check_cannot_draw_over_the_preview(world):
    world.agent_commit("a")
    seen = on_terminal(world, "push", "--yes", "--check", r"printf 'said\033[2J\033[9A\033]0;'")
    before, _, after = seen.rpartition("said")
    assert before and "agent a" in after and not re.search(r"\x1b(\[2J|\[9A|\]0;)", seen)
