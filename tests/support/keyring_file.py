"""A keyring backend for machines that have no desktop session."""

from pathlib import Path

from keyring.backend import KeyringBackend


class File(KeyringBackend):
    priority = 1

    def set_password(self, service, username, password):
        (Path.home() / f"{service}-{username}").write_text(password)

    def get_password(self, service, username):
        file = Path.home() / f"{service}-{username}"
        return file.read_text() if file.exists() else None

    def delete_password(self, service, username):
        (Path.home() / f"{service}-{username}").unlink()
