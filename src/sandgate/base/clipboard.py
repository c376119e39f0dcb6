"""Reads an image from the user's clipboard, on macOS, Wayland, X11 and WSL."""

from __future__ import annotations

import base64
import os
import re
import shutil
from pathlib import Path

from sandgate.base import logs, process, system
from sandgate.base.errors import SandgateError

MAX_IMAGE = 32 * 1024**2
_TIMEOUT = 5
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n.{4}IHDR",
    "jpg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF.{4}WEBP",
}
_ON_WINDOWS = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing;"
    " $image = [Windows.Forms.Clipboard]::GetImage();"
    " if ($image) { $png = New-Object IO.MemoryStream;"
    " $image.Save($png, [Drawing.Imaging.ImageFormat]::Png);"
    " [Convert]::ToBase64String($png.ToArray()) }"
)


def kind_of_image(content: bytes) -> str | None:
    """The file name's ending for an image that models take. None for anything else."""
    found = (kind for kind, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL))
    return next(found, None)


def too_large() -> SandgateError:
    return SandgateError(f"that image is over {MAX_IMAGE >> 20} MB, so it was not copied in")


def _output_of(*argv: str) -> bytes:
    """Empty if the program is missing or fails, as these do when there is no image."""
    program = shutil.which(argv[0])
    if not program or not os.path.isabs(program):
        return b""
    try:
        result = process.run(
            [program, *argv[1:]],
            env=os.environ,
            cwd=Path("/"),
            limit=2 * MAX_IMAGE,
            timeout=_TIMEOUT,
        )
    except process.TooMuchOutput:
        raise too_large() from None
    except (OSError, SandgateError):
        return b""
    return b"" if result.code else result.out


def _from_linux_desktop() -> bytes:
    readers = {
        "WAYLAND_DISPLAY": ("wl-paste", "--no-newline", "--type"),
        "DISPLAY": ("xclip", "-selection", "clipboard", "-out", "-target"),
    }
    possible = [command for display, command in readers.items() if os.environ.get(display)]
    command = next((each for each in possible if shutil.which(each[0])), None)
    if possible and not command:
        package = "wl-clipboard" if possible[0][0] == "wl-paste" else "xclip"
        raise SandgateError(f"to paste an image, install {package} on this machine")
    if not command:
        return b""
    return _output_of(*command, "image/png") or _output_of(*command, "image/jpeg")


def image() -> bytes | None:
    content = b""
    with logs.ignoring(ValueError):
        if system.is_mac():  # It prints «data PNGf89504E47…».
            printed = _output_of("osascript", "-e", "the clipboard as «class PNGf»")
            content = bytes.fromhex(
                printed.decode().strip().removeprefix("«data PNGf").removesuffix("»")
            )
        elif system.is_wsl():
            options = ("-NoProfile", "-NonInteractive", "-STA", "-Command")
            content = base64.b64decode(_output_of("powershell.exe", *options, _ON_WINDOWS))
        else:
            content = _from_linux_desktop()
    if len(content) > MAX_IMAGE:
        raise too_large()
    return content if kind_of_image(content) else None


def path_from_windows(path: str) -> str:
    """WSL's path for one of Windows's, such as a file that was dragged in from Explorer."""
    return os.fsdecode(_output_of("wslpath", "-u", path)).removesuffix("\n")
