"""Writing into a tree that somebody else is saving to, and editing a tree without an index."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandgate.base.filetree.writing import Write, Writer
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.git.objects import TreeEntry


@pytest.fixture
def git(tmp_path):
    return HostGit(tmp_path / "tree/.git", tmp_path / "tree").initialise("sha1")


def blob(git, text):
    return git.text("hash-object", "-w", "--stdin", stdin=text.encode())


def writer(git):
    staging = git.git_dir / "staging"
    return Writer(
        git.using(GIT_INDEX_FILE=f"{staging}/index").attempt, str(git.work_tree), str(staging)
    )


def replace(git, path="f"):
    return writer(git).write([Write(path, blob(git, "old"), blob(git, "new"), "100644")])


@pytest.mark.parametrize("moment", ["never", "before", "just before the move", "just after it"])
def test_a_save_at_any_moment_is_not_overwritten(git, monkeypatch, moment):
    file, rename = git.work_tree / "f", os.rename
    file.write_text("saved" if moment == "before" else "old")

    def racing(*args, **options):
        if moment == "just before the move":
            file.write_text("saved")
        rename(*args, **options)
        if moment == "just after it":
            file.write_text("saved")

    monkeypatch.setattr(os, "rename", racing)
    expected = ([], "new") if moment == "never" else (["f"], "saved")
    assert (replace(git), file.read_text()) == expected


def test_a_file_that_a_crash_left_aside_is_put_back(git):
    (git.work_tree / "f").write_text("old")
    if not (child := os.fork()):
        os.link = lambda *_, **__: os._exit(0)
        replace(git)
    os.waitpid(child, 0)
    assert not (git.work_tree / "f").exists()
    writer(git).recover()
    assert (git.work_tree / "f").read_text() == "old"


def test_no_link_is_followed_and_one_bad_name_stops_nothing_else(git, tmp_path):
    (tmp_path / "f").write_text("old")
    (git.work_tree / "d").symlink_to(tmp_path)
    assert replace(git, "d/f") == ["d/f"] and (tmp_path / "f").read_text() == "old"
    names = ["a", "d/new", "n" * 300, "z"]
    assert (
        writer(git).write([Write(n, None, blob(git, "x"), "100644") for n in names]) == names[1:3]
    )
    assert (git.work_tree / "z").exists() and not (tmp_path / "new").exists()


PATHS = st.lists(st.sampled_from(["a", "b", "a.b"]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=60)
@given(st.sets(PATHS, max_size=6), st.dictionaries(PATHS, st.booleans(), max_size=5))
def test_editing_a_tree_gives_what_git_would_make_of_its_files(tmp_path_factory, before, edits):
    git = HostGit(tmp_path_factory.mktemp("objects")).initialise("sha1")
    old, new = (TreeEntry("100644", blob(git, text)) for text in ("old", "new"))

    def clashes(path, others):
        return any(other.startswith(f"{path}/") or path.startswith(f"{other}/") for other in others)

    def tree_of(files):
        git.run("read-tree", "--empty")
        git.run("update-index", "-z", "--index-info", stdin=objects.index_info(files, 40))
        return git.text("write-tree")

    files = {path: old for path in before if not clashes(path, before)}
    added = [path for path, is_added in edits.items() if is_added]
    arriving = {path: new for path in added if not clashes(path, added)}
    entries = dict.fromkeys(edits.keys() - added) | arriving
    expected = {p: old for p in files if p not in entries and not clashes(p, arriving)} | arriving
    edited = objects.edit_tree(git, tree_of(files), entries)
    assert edited == tree_of(expected)
    assert objects.entries_at(git, edited, [*before, *edits]) == expected
