"""What is logged has no secret in it, and is plain text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.base import logs


def logged(text):
    lines = []
    with logs.listening(lines.append):
        logs.info(text)
    return lines[0].text


@given(st.text(min_size=8).filter(lambda text: "*" not in text), st.text())
def test_a_protected_value_is_masked_however_it_is_quoted(secret, around):
    masked = logs.mask(f"{around}{secret} {secret!r}", also=[secret])
    assert secret not in masked and repr(secret)[1:-1] not in masked


def test_keys_and_passwords_are_known_by_their_shape():
    text = f"at postgresql://me:p@ss@db.test/app with ghp_{'a' * 36} and sk-ant-{'b' * 40}."
    assert logged(text) == "at postgresql://me:***@db.test/app with *** and ***."


def test_ordinary_text_is_left_alone_and_control_characters_are_spelt_out():
    logs.protect("1", "true")
    assert (
        logged("exit 1: true at ssh://me@host:22\x1b[2J")
        == r"exit 1: true at ssh://me@host:22\x1b[2J"
    )


def test_following_goes_on_through_every_rotation(tmp_path):
    file = logs.RotatingFile(tmp_path / "log", 10)
    lines = [b"%d.." % number for number in range(10, 25)]
    writing = (file.append(line) or True for line in lines)
    assert b"".join(file.chunks(writing)) == b"".join(lines)


def test_following_goes_on_when_the_disk_gives_a_new_file_the_inode_of_the_oldest(tmp_path):
    def writing():
        yield file.append(b"first file, ") or True
        yield file.append(b"second ") or True
        reused = file.older.rename(tmp_path / "reused")
        file.append(b"file, ")
        reused.write_bytes(b"third")
        yield reused.rename(file.path)

    file = logs.RotatingFile(tmp_path / "log", 10)
    assert b"".join(file.chunks(writing())) == b"first file, second file, third"


def test_what_is_ignored_is_logged_and_anything_else_is_raised():
    lines = []
    with logs.listening(lines.append), logs.ignoring(ValueError):
        raise ValueError("harmless")
    assert [line.text.endswith("ValueError: harmless") for line in lines] == [True]
    with pytest.raises(KeyError), logs.ignoring(ValueError):
        raise KeyError
