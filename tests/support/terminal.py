"""A real terminal, in a tmux server of its own."""

import os
import time


class Terminal:
    def __init__(self, world, shell="bash --norc", columns=100, rows=30):
        self.world, self.name = world, f"sandgate-test-{os.urandom(4).hex()}"
        self.tmux(
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            columns,
            "-y",
            rows,
            f"PS1='$ ' exec {shell}",
        )

    def tmux(self, *argv, **options):
        return self.world.run(
            "tmux", "-u", "-L", self.name, *argv, env={"SHELL": "/bin/sh"}, **options
        ).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.keys("-l", line)
        self.keys("Enter")

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait(self, *texts, seconds=60):
        deadline = time.monotonic() + seconds
        while not any(text in (screen := self.screen) for text in texts):
            assert time.monotonic() < deadline, f"{texts} never appeared:\n{screen}"
            time.sleep(0.1)
        return screen

    def close(self):
        self.tmux("kill-server", code=None)
