"""A world on the local back end, whose commands run in the test's own process to save time."""

import os
import sys
import tempfile
from contextlib import ExitStack, chdir, contextmanager
from unittest import mock

from sandgate.cli import catalogue, main, output
from sandgate.config.endpoint import Endpoint
from sandgate.sandbox.client import entry
from support.fork_server import spawn_supervisor
from support.local_backend import LocalBackend
from support.machine import ROOT
from support.world import Done, World

PROGRAMS = {"sandgate", *catalogue.SHORTCUTS}


@contextmanager
def redirected(number, name, text=""):
    """Both the descriptor and Python's stream lead to a file, which is yielded."""
    options = {"encoding": "utf-8", "errors": "surrogateescape"}
    with tempfile.TemporaryFile("a+", buffering=1, **options) as file:
        file.write(text)
        file.seek(0)
        before = os.dup(number)
        os.dup2(file.fileno(), number)
        try:
            with mock.patch.object(sys, name, file):
                yield file
        finally:
            os.dup2(before, number)
            os.close(before)


def contents(file):
    file.seek(0)
    return file.read()


class LocalWorld(World):
    def __init__(self, root, *, has_engine=True):
        url = f"local://{root}/engine" if has_engine else f"unix://{root}/nothing"
        super().__init__(root, url)
        self.env["PYTHONPATH"] = f"{ROOT}/tests/support/site:{ROOT}/tests"
        self.env |= {name: os.environ[name] for name in os.environ if name.startswith("COVERAGE_")}
        self.backend = LocalBackend(Endpoint(url, "the tests"))

    def execute(self, argv, cwd, env, stdin):
        if argv[0] not in PROGRAMS:
            return super().execute(argv, cwd, env, stdin)
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, env, clear=True))
            stack.enter_context(mock.patch.object(sys, "argv", argv))
            stack.enter_context(mock.patch.object(output.console, "_warned", set()))
            stack.enter_context(mock.patch.object(entry, "spawn_supervisor", spawn_supervisor))
            stack.enter_context(chdir(cwd))
            stack.enter_context(redirected(0, "stdin", stdin))
            stdout = stack.enter_context(redirected(1, "stdout"))
            stderr = stack.enter_context(redirected(2, "stderr"))
            code = main.run(argv[1:], argv[0])
            return Done(argv, code, contents(stdout), contents(stderr))

    def labelled(self, kind="containers"):
        return self.backend.list(kind.removesuffix("s"), {})

    def empty_engine(self):
        for container in self.labelled():
            self.backend.remove(container)

    def port(self, inside):
        """Where the running sandbox's listener for that port really is."""
        (container,) = self.labelled()
        return int(
            (self.backend.folder("container", container.name) / f"files/port-{inside}").read_text()
        )
