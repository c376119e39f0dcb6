"""A keyring backend for machines that have no desktop session."""

from pathlib import Path

from keyring.backend import KeyringBackend


class File(KeyringBackend):
    priority = 1

    def set_password(self, service, username, password):
        (Path.home() / f"{service}-{username}").write_text(password)

    def get_password(self, service, username):
        return (Path.home() / f"{service}-{username}").read_text()

    def delete_password(self, service, username):
        (Path.home() / f"{service}-{username}").unlink()
