"""Small real images, and a real X clipboard."""

import os
import shutil
import struct
import subprocess
import zlib

from support.world import require


def png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + os.urandom(3 * width) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


class Display:
    def __init__(self):
        require(shutil.which("Xvfb") and shutil.which("xclip"), "Xvfb and xclip")
        argv = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "8x8x8"]
        self.server = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
        self.env = {"DISPLAY": f":{self.server.stdout.readline().strip()}"}

    def copy(self, content, kind):
        argv = [shutil.which("xclip"), "-selection", "clipboard", "-target", kind]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(argv, input=content, env=self.env, check=True, **quiet)

    def close(self):
        self.server.terminate()  # xclip ends with it.
        self.server.communicate()
