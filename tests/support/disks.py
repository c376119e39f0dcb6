"""Small disks of other kinds than this machine's."""

import shutil
import subprocess

from support.world import require


class ExFat:
    """It ignores case, and has no links or modes."""

    def __init__(self, root):
        require(shutil.which("mount.exfat-fuse"), "exfat-fuse")
        self.path, file = root / "exfat", root / "exfat.img"
        self.path.mkdir()
        script = f"truncate -s 64M {file}; mkfs.exfat {file} >&2; losetup -f --show {file}"
        self.device = subprocess.check_output(["sh", "-ec", script], text=True).strip()
        subprocess.run(["mount.exfat-fuse", self.device, self.path], check=True)

    def close(self):
        subprocess.run(["umount", "-l", self.path], check=True)
        subprocess.run(["losetup", "-d", self.device], check=True)
