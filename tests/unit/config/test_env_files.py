"""Dotenv files, as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from sandgate.base.errors import SandgateError
from sandgate.config import env_files
from sandgate.config.load import LoadedSettings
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


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")))
def test_any_text_survives_single_quotes(tmp_path_factory, text):
    quoted = text.replace("\\", "\\\\").replace("'", "\\'")
    assert read(tmp_path_factory.getbasetemp(), f"A='{quoted}'\n".encode())[0] == {"A": text}
