"""Copies an image that the user pastes or drags in, and gives the agent its path inside.

Only the user's own keys start this, so the sandbox can never fetch the clipboard or a file. A key
press is weak proof of their wish, so only real images are taken, and the user is told of each.
"""

from __future__ import annotations

import hashlib
import os
import re
import select
import shlex
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sandgate.base import clipboard, logs, system
from sandgate.base.container_paths import PASTED
from sandgate.base.errors import SandgateError
from sandgate.base.paths import abbreviated
from sandgate.base.units import show_size
from sandgate.git.commands import Runner
from sandgate.sandbox.place import Place
from sandgate.workspace.model import Workspace

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"
_LONGEST_DROP = 8192  # A longer paste is no list of paths.
_REST_OF_PASTE = 0.1  # Seconds.
# Ctrl-V, as a plain byte, and as kitty's and xterm's keyboard protocols report it. Some terminals
# take that key for their own paste, and then send an empty one if the clipboard has only an image.
_PASTE_KEY = re.compile(
    rb"\x16|\x1b\[118;(5|69|133|197)(:1)?u(\x1b\[118;\d+:3u)?|\x1b\[27;5;118~|\x1b\[200~\x1b\[201~"
)
_WINDOWS_PASTE_KEY = re.compile(rb"\x1bv|\x1b\[118;3u")  # Alt-V, which agents use on Windows.
_PASTE = re.compile(rb"\x1b\[200~([^\x1b]+)\x1b\[201~")
_IMAGE_NAME = re.compile(r"(?i)\.(png|jpe?g|gif|webp)\Z")
_ON_WINDOWS = re.compile(r"[A-Za-z]:\\|\\\\wsl")


def _image_file(word: str) -> Path | None:
    if word.startswith("file://"):
        word = unquote(urlsplit(word).path, errors="surrogateescape")
    elif system.is_wsl() and _ON_WINDOWS.match(word):
        word = clipboard.path_from_windows(word)
    path = Path(os.path.expanduser(word))
    if not (path.is_absolute() and _IMAGE_NAME.search(word) and path.is_file()):
        return None
    with path.open("rb") as file:
        return path if clipboard.kind_of_image(file.read(16)) else None


def dropped_images(text: str) -> list[Path]:
    """The files that the text names, if it is nothing but the paths of images.

    Terminals drop a path bare, in quotes, with backslashes as a shell needs them, or as a URI.
    """
    text = text.strip()
    if len(text) > _LONGEST_DROP or not _IMAGE_NAME.search(text.rstrip("'\"")):
        return []
    for split in (str.splitlines, shlex.split, lambda whole: [whole.strip('"')]):
        with logs.ignoring(ValueError, OSError):
            found = [_image_file(word) for word in split(text)]
            if all(found):
                return [path for path in found if path]
    return []


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(clipboard.MAX_IMAGE + 1)
    if len(content) > clipboard.MAX_IMAGE:
        raise clipboard.too_large()
    return content


class ImagePasting:
    def __init__(
        self, sandbox: Runner, ws: Workspace, form: str, say: Callable[[str], None]
    ) -> None:
        """`form` is the agent's `image_paste`."""
        self._sandbox, self._ws, self._form, self._say = sandbox, ws, form, say
        self.copied: list[str] = []

    def _paste_of(self, inside: str) -> bytes:
        """Agents want one paste for each image, with its path written as for a shell."""
        path = re.sub(r"([ \\'\"()])", r"\\\1", inside)
        return _PASTE_START + os.fsencode(self._form.format(path=path)) + _PASTE_END

    def _copy_in(self, content: bytes, source: str) -> bytes:
        path = f"{PASTED}/{os.urandom(4).hex()}.{clipboard.kind_of_image(content)}"
        script = 'mkdir -p -- "${1%/*}" && set -C && cat >"$1"'
        result = self._sandbox.run(["sh", "-c", script, "sh", path], stdin=content)
        if result.code:
            raise SandgateError(f"the image was not copied in: {result.message[-200:]}")
        self.copied.append(source)
        self._say(f"copied {source} ({show_size(len(content))}) into the sandbox")
        return self._paste_of(path)

    def _attach(self, path: Path, content: bytes) -> bytes:
        """A file of the project's keeps its place, since the user may want that file changed."""
        below = Place.of(self._ws, path.resolve(), None).below
        if below and below.isprintable():
            inside = f"{self._ws.inside}/{below}"
            printed = self._sandbox.run(
                ["sh", "-c", '[ -f "$1" ] && sha256sum <"$1"', "sh", inside]
            )
            if printed.out.startswith(hashlib.sha256(content).hexdigest().encode()):
                return self._paste_of(inside)
        return self._copy_in(content, abbreviated(path))

    def _for_drop(self, pasted: bytes) -> bytes:
        images = [(path, _read(path)) for path in dropped_images(os.fsdecode(pasted))]
        return b"".join(self._attach(*image) for image in images)

    @staticmethod
    def with_rest_of_paste(keys: bytes, terminal: int) -> bytes:
        """A dropped path may arrive in pieces, so this reads on while a short paste is open."""
        while keys.rfind(_PASTE_START) > keys.rfind(_PASTE_END) and len(keys) < _LONGEST_DROP:
            is_ready = select.select([terminal], [], [], _REST_OF_PASTE)[0]
            if not is_ready or not (more := os.read(terminal, _LONGEST_DROP)):
                break
            keys += more
        return keys

    def rewrite(self, keys: bytes) -> bytes:
        """What the agent gets for one read of the user's keys."""
        try:
            if _PASTE_KEY.fullmatch(keys) or (
                system.is_wsl() and _WINDOWS_PASTE_KEY.fullmatch(keys)
            ):
                content = clipboard.image()
                return self._copy_in(content, "the clipboard's image") if content else keys
            if _PASTE_START in keys:
                return _PASTE.sub(lambda paste: self._for_drop(paste[1]) or paste[0], keys)
            return self._for_drop(keys) or keys  # Some terminals type a dropped path.
        except SandgateError as error:
            self._say(error.summary)
        except OSError as error:
            self._say(f"the image was not copied in: {error.strerror}")
        return keys
