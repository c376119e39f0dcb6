"""Dotenv files, as people write them."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from sandgate.base.errors import SandgateError
from sandgate.config import env_files
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings

WRITTEN = """\
# The database.
export HOST = db   # A comment.
URL=postgres://u:p#1@${HOST}/app?a=b
QUOTED="two words # and more\\n"
LITERAL='$HOST ${HOST}'
PASSWORD=pa$$word$x
EMPTY=
PORT=${PORT:-5432}
CACHE=$HOME/é
KEY="-----BEGIN
end-----"
"""
MEANT = {
    "HOST": "db",
    "URL": "postgres://u:p#1@db/app?a=b",
    "QUOTED": "two words # and more\n",
    "LITERAL": "$HOST ${HOST}",
    "PASSWORD": "pa$$word$x",
    "EMPTY": "",
    "PORT": "5432",
    "CACHE": "/home/agent/é",
    "KEY": "-----BEGIN\nend-----",
}


def read(folder, content):
    (folder / ".env").write_bytes(content)
    loaded = LoadedSettings(Settings(env_file=(".env",)), {}, project=folder)
    return astuple(env_files.read(loaded, {"HOME": "/home/agent"}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_it_means_the_same_however_it_was_saved(tmp_path, encoding, newline):
    assert read(tmp_path, WRITTEN.replace("\n", newline).encode(encoding)) == (MEANT, [])


def test_no_value_comes_from_the_users_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    values, warnings = read(tmp_path, b"SECRET\nA=${SECRET}\nB=$SECRET")
    assert values == {"A": "${SECRET}", "B": "$SECRET"} and len(warnings) == 2


@pytest.mark.parametrize("line", ["B hunter2", 'B="hunter2', "=hunter2", "B=hunter2\0"])
def test_a_bad_line_is_named_but_not_quoted(tmp_path, line):
    with pytest.raises(SandgateError, match=r"\.env:3") as raised:
        read(tmp_path, f"A=1\n\n{line}\n".encode())
    assert "hunter2" not in raised.value.summary


def test_values_that_double_are_refused_quickly(tmp_path):
    with pytest.raises(SandgateError, match="over 100 KB"):
        read(tmp_path, b"A=x\n" + b"A=$A$A\n" * 100)


def test_references_that_add_up_are_refused(tmp_path):
    with pytest.raises(SandgateError, match="more than 500 KB"):
        read(
            tmp_path, b"A=" + b"x" * 90_000 + b"\n" + b"".join(b"B%d=$A\n" % n for n in range(9000))
        )
    with pytest.raises(SandgateError, match="over 100 KB"):
        read(tmp_path, b"A=" + b"x" * 90_000 + b"\nB=" + b"$A" * 70_000)


def test_a_reference_costs_no_copy_of_the_earlier_values(tmp_path, monkeypatch):
    """A copy for each line made a long file take quadratic time."""
    given, fill = [], env_files._filled
    monkeypatch.setattr(env_files, "_filled", lambda *args: (given.append(args[1]), fill(*args))[1])
    read(tmp_path, b"A=1\nB=$A\n")
    assert given[0] is given[1]


REFERENCES = st.recursive(
    st.sampled_from(["x", "${SET}", "${EMPTY}", "/"]),
    lambda inner: st.builds(
        "${{{}{}{}}}".format,
        st.sampled_from(["SET", "EMPTY", "UNSET"]),
        st.sampled_from([":-", "-", ":+", "+"]),
        st.lists(inner, max_size=2).map("".join),
    ),
    max_leaves=4,
)


@given(REFERENCES)
def test_defaults_nest_as_in_a_shell(tmp_path_factory, text):
    script = f"SET=s\nEMPTY=\nA={text}\n"
    expected = subprocess.run(
        ["sh", "-c", f'{script}printf %s "$A"'], capture_output=True, text=True
    ).stdout
    values, warnings = read(tmp_path_factory.getbasetemp(), script.encode())
    assert (values["A"], warnings) == (expected, [])


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")))
def test_any_text_survives_single_quotes(tmp_path_factory, text):
    quoted = text.replace("\\", "\\\\").replace("'", "\\'")
    assert read(tmp_path_factory.getbasetemp(), f"A='{quoted}'\n".encode())[0] == {"A": text}
