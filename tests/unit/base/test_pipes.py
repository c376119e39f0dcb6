"""Which pipes are taken out of git's way."""

import os

from sandgate.base.filetree import pipes


def test_only_a_pipe_that_git_would_read_goes_and_no_link_is_followed(tmp_path):
    tree, outside = tmp_path / "tree", tmp_path / "outside"
    for folder in (tree / "d", outside):
        folder.mkdir(parents=True)
        os.mkfifo(folder / ".gitignore")
    os.mkfifo(tree / "own-pipe")
    (tree / ".gitignore").write_text("kept")
    (tree / "link").symlink_to(outside)
    (tree / ".gitattributes").symlink_to(outside / ".gitignore")
    pipes.remove_all(str(tree))
    assert sorted(os.listdir(tree)) == [".gitattributes", ".gitignore", "d", "link", "own-pipe"]
    assert os.listdir(tree / "d") == [] and os.listdir(outside) == [".gitignore"]
