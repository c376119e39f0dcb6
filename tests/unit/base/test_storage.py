"""Records, and the locks around them."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct

from sandgate.base import locks, serialization, storage, system
from sandgate.base.errors import SandgateError
from sandgate.base.locks import Rank


class Note(Struct):
    text: str = ""
    place: Path | None = None


@given(st.binary().map(os.fsdecode))
def test_any_file_name_survives(name):
    note = Note(name, Path(name))
    assert serialization.decode(serialization.encode(note), Note) == note


def test_a_record_is_flushed_before_it_replaces_the_old_one(tmp_path, monkeypatch):
    file, seen = tmp_path / "note.json", []
    storage.write(file, Note("old"))
    monkeypatch.setattr(system, "is_mac", lambda: False)
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(storage.read(file, Note).text))
    with storage.edit(file, Note) as note:
        note.text = "new"
    assert seen == ["old"] and storage.read(file, Note) == Note("new")


def test_a_failed_write_leaves_the_old_record_and_nothing_else(tmp_path):
    file = tmp_path / "note.json"
    storage.write(file, Note("old"))
    with pytest.raises(TypeError):
        storage.write(file, Note(object()))
    assert list(tmp_path.iterdir()) == [file] and storage.read(file, Note) == Note("old")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"text": "no format"}', "damaged"),
        ('{"format": 1, "text": 5}', "damaged"),
        ('{"format": 2, "text": 5}', "reads up to 1"),
    ],
)
def test_a_bad_record_is_named(tmp_path, content, message):
    (tmp_path / "note.json").write_text(content)
    with pytest.raises(SandgateError, match=message) as caught:
        storage.read(tmp_path / "note.json", Note)
    assert "note.json" in caught.value.cause


def test_a_log_passes_over_a_line_that_was_cut_short(tmp_path):
    log = storage.RecordLog(tmp_path / "log", Note)
    log.append(Note("a"))
    with (tmp_path / "log").open("a") as file:
        file.write('{"te\n')
    log.append(Note("b"))
    assert [note.text for note in log.read()] == ["a", "b"]


def test_locks_are_taken_in_one_order(tmp_path):
    with locks.hold(tmp_path / "a", Rank.START), locks.hold(tmp_path / "b", Rank.WORKSPACE):
        assert locks.is_held(tmp_path / "b")
        with pytest.raises(AssertionError, match="START lock was asked for under the WORKSPACE"):
            locks.hold(tmp_path / "c", Rank.START).__enter__()
    with locks.hold(tmp_path / "c", Rank.START):
        assert not locks.is_held(tmp_path / "b")
