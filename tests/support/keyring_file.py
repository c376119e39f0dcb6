"""A keyring backend for machines that have no desktop session."""

import os
from pathlib import Path

from keyring.backend import KeyringBackend


class File(KeyringBackend):
    priority = 1

    def set_password(self, service, username, password):
        """As in a real keyring, a reader gets the old value or the new one."""
        draft = Path.home() / f"draft-{os.getpid()}"
        draft.write_text(password)
        draft.replace(Path.home() / f"{service}-{username}")

    def get_password(self, service, username):
        file = Path.home() / f"{service}-{username}"
        return file.read_text() if file.exists() else None

    def delete_password(self, service, username):
        (Path.home() / f"{service}-{username}").unlink()
