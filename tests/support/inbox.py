"""A `notify` command that keeps what it is given."""

import json

from support.world import eventually


class Inbox:
    def __init__(self, world):
        self._file = world.root / "inbox"
        self._file.touch()
        world.configure(notify=["sh", "-c", f"cat >>{self._file}"])

    @property
    def messages(self):
        return [json.loads(line) for line in self._file.read_text().splitlines()]

    def wait_for(self, number):
        """Returns the names of all the events so far."""
        eventually(lambda: len(self.messages) >= number, 60)
        return [message["event"] for message in self.messages]
