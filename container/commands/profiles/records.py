"""What the store holds, and what a project's volume has taken from it."""

from typing import NamedTuple

from profiles import volume
from profiles.fields import Login

IMPORTS = "imports"  # The store's folder for the imported files.
SHARED, TAKEN = "shared.json", ".sandgate-profile.json"
INHERITED = "inherited"  # The id of a login or an import that came from an undivided volume.


class Record(NamedTuple):
    login_id: str = ""  # New at each `sandgate login` and `logout`, but not at a renewal.
    login: Login = {}
    imports: dict[str, str] = {}  # For each file, the id of the `import` that brought it.
    # Only in a project's record: the entries of the login that the user made in that project.
    own_entries: list[str] = []

    @classmethod
    def read(cls, root: str, name: str) -> "Record":
        stored = volume.read_record(root, name)
        usual = cls._field_defaults
        return cls(**{k: v for k, v in stored.items() if k in usual and type(v) is type(usual[k])})

    def write(self, root: str, name: str) -> None:
        """The store's record is readable by everyone, since a sandbox may run as any user."""
        volume.write_record(root, name, self._asdict(), 0o644 if name == SHARED else 0o600)
