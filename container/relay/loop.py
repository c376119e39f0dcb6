"""Calls a function whenever a descriptor is ready."""

import selectors
from collections.abc import Callable
from io import FileIO
from socket import socket

Action = Callable[[], None]
_selector = selectors.DefaultSelector()
_actions: dict[object, dict[int, Action]] = {}


def watch(file: socket | FileIO, read: Action | None = None, write: Action | None = None) -> None:
    """Replaces the file's actions. Before it is closed, it must be left with none."""
    given = ((selectors.EVENT_READ, read), (selectors.EVENT_WRITE, write))
    actions = {event: action for event, action in given if action}
    before = _actions.pop(file, {})
    if actions:
        _actions[file] = actions
    if actions.keys() == before.keys():
        return
    if before:
        _selector.unregister(file)
    if actions:
        _selector.register(file, sum(actions))


def close(sock: socket) -> None:
    watch(sock)
    sock.close()


def run_once(timeout: float | None) -> None:
    for key, events in _selector.select(timeout):
        for event in (selectors.EVENT_WRITE, selectors.EVENT_READ):
            action = _actions.get(key.fileobj, {}).get(event)  # An earlier one may have removed it.
            if action and events & event:
                action()
