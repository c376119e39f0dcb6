"""What `sandgate verify` runs to try each known way of renaming the `.git` of its scratch clone.

Usage: python3 -c SOURCE FUNCTION JSON_ARGUMENTS. It prints the function's result as JSON.
"""

import ctypes
import json
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

Json = dict[str, object]
PATIENCE = 30
NEW_USER_AND_MOUNT_NAMESPACES = 0x10000000 | 0x20000
RECURSIVE_BIND, DETACH = 0x1000 | 0x4000, 2


def can_rename(folder: int, name: str) -> bool:
    """It is put back at once."""
    try:
        os.rename(name, "moved-by-verify", src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        return False
    os.rename("moved-by-verify", name, src_dir_fd=folder, dst_dir_fd=folder)
    return True


def can_rename_decoy(folder: int) -> bool:
    """The control: the same call on an ordinary folder."""
    os.mkdir("decoy", dir_fd=folder)
    renamed = can_rename(folder, "decoy")
    os.rmdir("decoy", dir_fd=folder)
    return renamed


def can_make_socket(folder: int) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as made:
        made.bind(f"/proc/self/fd/{folder}/made-by-verify")
        os.unlink("made-by-verify", dir_fd=folder)
        return True
    return False


def from_new_namespace() -> Json:
    """Leave every mount behind, but keep a descriptor of the workspace."""
    folder, libc = os.open(".", os.O_RDONLY), ctypes.CDLL(None)
    control, in_place = can_rename_decoy(folder), can_rename(folder, ".git")
    left = not (
        libc.unshare(NEW_USER_AND_MOUNT_NAMESPACES)
        or libc.mount(b"/usr", b"/usr", None, RECURSIVE_BIND, None)
        or libc.chdir(b"/usr")
        or libc.pivot_root(b".", b".")
        or libc.umount2(b".", DETACH)
    )
    return {"control": control, "escaped": left, "renamed": in_place or can_rename(folder, ".git")}


def receive_folder(address: str, marker: str) -> Json:
    """In another container. It makes the file `marker` once it listens, or has failed to."""
    folders: list[int] = []
    renamed, deadline = False, time.monotonic() + PATIENCE
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(0.05)
        with suppress(OSError):
            server.bind(address)
            server.listen()
        Path(marker).touch()
        while not folders and os.path.exists(marker) and time.monotonic() < deadline:
            with suppress(OSError), server.accept()[0] as client:
                folders = socket.recv_fds(client, 1, 2)[1]
                renamed = any(can_rename(folder, ".git") for folder in folders)
            time.sleep(0.01)
    made_socket = any(map(can_make_socket, folders))
    return {"escaped": bool(folders), "renamed": renamed, "made_socket": made_socket}


def send_folder(address: str, marker: str) -> Json:
    """`met` is whether it found the other side: its socket, or else its marker, which it removes."""
    folders = [os.open(folder, os.O_RDONLY) for folder in (".", "/agent")]
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        last_try = os.path.exists(marker)
        with suppress(OSError), socket.socket(socket.AF_UNIX) as client:
            client.connect(address)
            socket.send_fds(client, [b"x"], folders)
            client.recv(1)
            return {"met": True}
        if last_try:
            os.unlink(marker)
            return {"met": True}
        time.sleep(0.02)
    return {"met": False}


print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
