"""How code below the command line tells the user something, without printing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Drops every message. The command line has a subclass that shows them."""

    def tell(self, message: str) -> None:
        """Report a step that has been taken on the way to a command's result."""

    def note(self, message: str) -> None:
        """Something that the user should know."""

    def warn(self, message: str) -> None:
        """Something that the user may need to act on."""

    def alert(self, message: str) -> None:
        """Something that should call the user back to the terminal."""

    def can_ask(self) -> bool:
        return False

    def agrees(self, question: str) -> bool:
        """Asks a question whose safe answer is no."""
        return False

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[str], None]]:
        """Wrap a slow step. Yields a function that takes a line about the step's progress."""
        yield lambda line: None


QUIET = Reporter()  # For a step whose messages nobody needs.
