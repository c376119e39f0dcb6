"""Which of the user's keys copy an image in, on each system, with stand-ins for its programs."""

import base64
import os
import random
import subprocess
from types import SimpleNamespace

import pytest
from support.pictures import png

from sandgate.base import clipboard
from sandgate.base.process import Result
from sandgate.sandbox.client.pasting import ImagePasting

IMAGE = png(3, 2)


def pasted(text):
    return b"\x1b[200~" + os.fsencode(text) + b"\x1b[201~"


class Desk:
    """A user's machine, and a folder that stands for the sandbox."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.said = folder, []
        ws = SimpleNamespace(
            original=folder / "project", clone=folder / "clone", inside="/workspace/p"
        )
        self.pasting = ImagePasting(self, ws, "@{path} ", self.said.append)
        (folder / "bin").mkdir()
        monkeypatch.setenv("PATH", str(folder / "bin"))

    def run(self, argv, stdin=b""):
        argv = ["/bin/sh", *argv[1:-1], f"{self.folder}/inside{argv[-1]}"]
        done = subprocess.run(argv, input=stdin, env={"PATH": os.defpath}, capture_output=True)
        return Result(done.returncode, done.stdout, done.stderr)

    def program(self, name, arguments, output):
        """It prints `output` if its arguments match the pattern, and otherwise fails."""
        (self.folder / name).write_bytes(output)
        script = f'#!/bin/sh\ncase "$*" in {arguments}) exec /bin/cat {self.folder / name};; esac\nexit 1\n'
        (self.folder / "bin" / name).write_text(script)
        (self.folder / "bin" / name).chmod(0o755)

    def attached(self, keys):
        """The contents of the files that the agent is told of."""
        paths = self.pasting.rewrite(keys).decode().split("\x1b[200~@")[1:]
        return [(self.folder / f"inside{path.partition(' ')[0]}").read_bytes() for path in paths]


@pytest.fixture
def desk(tmp_path, monkeypatch, pretend):
    pretend("linux")
    return Desk(tmp_path, monkeypatch)


SYSTEMS = {
    "mac": ("osascript", "*PNGf*", lambda data: f"«data PNGf{data.hex().upper()}»\n".encode()),
    "wsl": ("powershell.exe", "*-STA*GetImage*", lambda data: base64.b64encode(data) + b"\r\n"),
    "WAYLAND_DISPLAY": ("wl-paste", "*--type\\ image/png", bytes),
    "DISPLAY": ("xclip", "*clipboard*image/png", bytes),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_paste_key_takes_an_image_from_the_clipboard_and_nothing_else(
    desk, pretend, monkeypatch, system
):
    name, arguments, printed = SYSTEMS[system]
    monkeypatch.setenv(system, ":0") if "DISPLAY" in system else pretend(system)
    desk.program(name, arguments, printed(b"a password"))
    assert desk.pasting.rewrite(b"\x16") == b"\x16" and not desk.said
    desk.program(name, arguments, printed(IMAGE))
    for keys in (b"\x16", b"\x1b[118;5u", b"\x1b[27;5;118~", pasted("")):
        assert desk.attached(keys) == [IMAGE]
    assert len(desk.said) == 4 and "copied the clipboard's image" in desk.said[0]
    assert desk.attached(b"\x1bv") == ([IMAGE] if system == "wsl" else [])
    for keys in (b"v", pasted("a\x16b"), b"\x1b[118;5:3u"):
        assert desk.pasting.rewrite(keys) == keys


def test_a_missing_program_or_a_huge_image_is_explained(desk, monkeypatch):
    assert desk.pasting.rewrite(b"\x16") == b"\x16" and not desk.said
    monkeypatch.setenv("DISPLAY", ":0")
    assert desk.pasting.rewrite(b"\x16") == b"\x16" and "install xclip" in desk.said.pop()
    monkeypatch.setattr(clipboard, "MAX_IMAGE", 40)
    desk.program("xclip", "*", IMAGE)
    assert desk.pasting.rewrite(b"\x16") == b"\x16" and "not copied in" in desk.said.pop()


def test_a_dragged_image_is_found_however_the_terminal_spells_it(desk, pretend):
    shot, other = desk.folder / "it's 10.00\u202fAM (é).PNG", desk.folder / "b.png"
    shot.write_bytes(IMAGE)
    other.write_bytes(second := png(1, 1))
    escaped = "".join(f"\\{c}" if c in " '()" else c for c in str(shot))
    quoted = "'" + str(shot).replace("'", "'\\''") + "' "
    for text in (str(shot), f"{escaped} ", quoted, f'"{shot}"', shot.as_uri() + "\r\n"):
        assert desk.attached(pasted(text)) == desk.attached(os.fsencode(text.strip())) == [IMAGE]
    assert desk.attached(b"\x1b[I" + pasted(f"{escaped} {other}")) == [IMAGE, second]
    assert shot.name in desk.said[0]
    pretend("wsl")
    desk.program("wslpath", "-u\\ C:?Users?a\\ b.png", f"{other}\n".encode())
    assert desk.attached(pasted('"C:\\Users\\a b.png"')) == [second]


def test_text_and_paths_that_are_no_image_pass_unchanged(desk):
    files = {"key.png": b"a private key", "notes.txt": IMAGE, "real.png": IMAGE}
    for name, content in files.items():
        (desk.folder / name).write_bytes(content)
    os.mkfifo(desk.folder / "pipe.png")
    names = ("key.png", "notes.txt", "pipe.png", "missing.png", "\0.png", "x" * 300 + ".png")
    real, chance = desk.folder / "real.png", random.Random(31)
    texts = [*(f"{desk.folder}/{name}" for name in names), f"look at {real}", "real.png", "'a.png"]
    texts += [f"{real} {desk.folder}/key.png", "file://[.png", "~nobody-at-all/a.png"]
    texts += [os.fsdecode(chance.randbytes(20)) + ".png" for _ in range(300)]
    for text in texts:
        assert desk.pasting.rewrite(pasted(text)) == pasted(text)
    assert not desk.said and not (desk.folder / "inside").exists()


def test_an_image_of_the_projects_keeps_its_place_if_the_sandbox_has_the_same(desk):
    own, inside = desk.folder / "project/a logo.png", desk.folder / "inside/workspace/p/a logo.png"
    for file in (own, inside):
        file.parent.mkdir(parents=True)
        file.write_bytes(IMAGE)
    assert desk.pasting.rewrite(pasted(own)) == pasted("@/workspace/p/a\\ logo.png ")
    assert not desk.said
    own.write_bytes(changed := png(1, 1))
    assert desk.attached(pasted(own)) == [changed]


def test_a_paste_that_comes_in_pieces_is_joined_and_an_unfinished_one_still_passes():
    terminal, typing = os.pipe()
    whole = pasted("/a.png")
    os.write(typing, whole[8:])
    assert ImagePasting.with_rest_of_paste(whole[:8], terminal) == whole
    assert ImagePasting.with_rest_of_paste(whole[:8], terminal) == whole[:8]
    os.close(terminal)
    os.close(typing)
